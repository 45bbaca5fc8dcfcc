"""Estimates how long an outcome takes to be known, from how a series' targets overlap.

Suppose that each month's target is "no purchase in the next three months". Two rows of a customer
one month apart then share two of their three months, and rows three or more months apart share
none. So the squared difference between two targets rises in a straight line with the time between
them, and then stops rising. That corner is the gap. A target that merely drifts or follows the
seasons has a smooth curve, and no corner.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from autoflow.diagnostics.structure.series import Series
from autoflow.task.target import Target

_MOST_ROWS = 60_000
# The corner is looked for among the first few lags, and then among more.
_LAG_RANGES = (12, 48, 190)
_FEWEST_PAIRS = 100
# Under a rare class, the targets of this many pairs must differ at a lag.
_FEWEST_DIFFERING_PAIRS = 20
_FEWEST_ROWS_OF_A_PERIOD = 10
# These are shares of the curve's height at the corner.
_MOST_NOISE, _LEAST_HEIGHT_AFTER_CORNER = 0.5, 0.6
# This is a share of the curve's rise from the first lag to the corner.
_MOST_MISFIT = 0.25
# The corner's misfit may be this many times a smooth curve's. A sum over a window has a sharp
# corner, but a class that is cut from such a sum has a rounded one.
_MISFIT_RATIO_OF_NUMBERS, _MISFIT_RATIO_OF_CLASSES = 0.7, 1.5
# After the corner, the curve rises at most this share as steeply as before it.
_MOST_LATER_SLOPE = 0.45
# Where most series have ended, the few that are left flatten the curve by themselves.
_LEAST_PAIRS_AT_CORNER = 0.4
# One jump in a series makes a corner too, so the rows must span many windows of that length.
_FEWEST_WINDOWS = 25


class _Variogram(NamedTuple):
    """For each lag that has enough pairs of rows. All arrays have shape (lags,)."""

    lags: np.ndarray
    squared_differences: np.ndarray
    pairs: np.ndarray
    shortest_times: np.ndarray


def estimate_gap(series: Series, target: Target) -> float:
    """Return the shortest time between two rows whose outcomes do not overlap, or 0 if none do."""
    variogram = _variogram(series.head(_MOST_ROWS), target)
    lags, heights = variogram.lags, variogram.squared_differences
    misfit_ratio = target.task.pick(_MISFIT_RATIO_OF_CLASSES, _MISFIT_RATIO_OF_NUMBERS)
    for most in _LAG_RANGES:
        near = lags <= most
        corner = _corner(lags[near], heights[near], variogram.pairs[near], misfit_ratio)
        is_last_range = bool(near.all())
        if corner is not None and (is_last_range or lags[corner] <= most / 2):
            # A seasonal curve comes down again.
            stays_up = heights[corner:].min() >= _LEAST_HEIGHT_AFTER_CORNER * heights[corner]
            return float(variogram.shortest_times[corner]) if stays_up else 0.0
        if is_last_range:
            break
    return 0.0


def _variogram(series: Series, target: Target) -> _Variogram:
    y = target.values[series.rows]
    if target.n_classes:
        y = y == np.bincount(y).argmax()
    signal = pd.Series(y).rank(pct=True).to_numpy()
    periods = np.unique(series.times, return_inverse=True)[1]
    if len(signal) >= _FEWEST_ROWS_OF_A_PERIOD * (periods.max() + 1):
        # What all rows of a period share is season or trend.
        signal = signal - (np.bincount(periods, signal) / np.bincount(periods))[periods]
    clock, size = _clock(series, periods), _LAG_RANGES[-1] + 2
    squares, pairs, differing = np.zeros((3, size))
    shortest = np.full(size, np.inf)
    for offset in range(1, size - 1):
        earlier, later = series.pairs(offset)
        if not len(earlier):
            break
        lag = np.minimum(np.rint(clock[later] - clock[earlier]), size - 1).astype(int)
        squares += np.bincount(lag, np.square(signal[later] - signal[earlier]), size)
        pairs += np.bincount(lag, minlength=size)
        differing += np.bincount(lag, y[later] != y[earlier], size)
        np.minimum.at(shortest, lag, series.times[later] - series.times[earlier])
    is_known = (pairs >= _FEWEST_PAIRS) & (differing >= _FEWEST_DIFFERING_PAIRS)
    lags = 1 + np.flatnonzero(is_known[1:-1])
    return _Variogram(lags, squares[lags] / pairs[lags], pairs[lags], shortest[lags])


def _clock(series: Series, periods: np.ndarray) -> np.ndarray:
    """Return each row's time, in units of the usual step between two rows of a series."""
    earlier, later = series.pairs(1)
    steps = periods[later] - periods[earlier]
    if not steps.any() or np.median(steps[steps > 0]) == 1:
        # Months and working days are steps of unequal length.
        return periods
    return series.times / np.median((series.times[later] - series.times[earlier])[steps > 0])


def _corner(
    lags: np.ndarray, heights: np.ndarray, pairs: np.ndarray, misfit_ratio: float
) -> int | None:
    """Return the place in `lags` where a straight rise ends, unless a smooth curve fits better."""
    if len(lags) < 3:
        return None
    weights = np.sqrt(pairs / pairs.sum())

    def fit(shape: np.ndarray) -> tuple[np.ndarray, float]:
        """Fit noise, the shape and a steady drift. Return their three factors, and the misfit."""
        terms = np.column_stack([np.ones(len(lags)), shape, lags])
        return nnls(terms * weights[:, None], heights * weights)

    fits = {at: fit(np.minimum(lags, lags[at])) for at in range(1, len(lags) - 1)}
    corner = min(fits, key=lambda at: fits[at][1])
    (noise, slope, drift), misfit = fits[corner]
    smooth_misfit = min(fit(1 - np.exp(-lags / scale))[1] for scale in np.geomspace(0.3, 200, 40))
    rise = (slope + drift) * (lags[corner] - lags[0])
    is_corner = (
        noise <= _MOST_NOISE * heights[corner]
        and drift <= _MOST_LATER_SLOPE * (slope + drift)
        and pairs[corner] >= _LEAST_PAIRS_AT_CORNER * pairs[0]
        and pairs[corner] >= _FEWEST_WINDOWS * lags[corner]
        and misfit < min(_MOST_MISFIT * rise, misfit_ratio * smooth_misfit)
    )
    return corner if is_corner else None
