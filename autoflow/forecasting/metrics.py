"""Errors that are scaled by each series' own past, so that small and large series count alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.components.series.pasts import Pasts
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics
from autoflow.task.metric import Metric
from autoflow.task.target import Target

MASE, RMSSE = "mase", "rmsse"
_POWERS = {MASE: 1, RMSSE: 2}
# In a blend, a series whose RMSSE is so many times the usual one no longer counts by its square.
_OUTLYING = 3.0
_SCORERS = {MASE: "neg_mean_absolute_error", RMSSE: "neg_root_mean_squared_error"}


def scaled_error_named(metric: Any) -> str | None:
    """Return MASE or RMSSE if the argument `metric` asks for one of them."""
    if metric is None:
        return RMSSE
    name = metric.lower().removeprefix("neg_") if isinstance(metric, str) else None
    return name if name in _POWERS else None


def error_scales(rows: Pasts, name: str) -> np.ndarray:
    """Return each row's mean absolute (MASE) or squared (RMSSE) change over the main season.

    Only the past of its origin counts: weights that knew of a later peak would bias a mean. A past
    of under two cycles, or one that repeats exactly, gets its change over one period. One that has
    never changed gets NaN.
    """
    values, (start, stop) = rows.panel.values, rows.ranges

    def mean_change(lag: int) -> np.ndarray:
        changes = np.abs(values[lag:] - values[:-lag]) ** _POWERS[name]
        return RangeStatistics(changes, Ranges(start, np.maximum(stop - lag, start))).mean()

    seasonal, plain = mean_change(rows.panel.season), mean_change(1)
    has_two_cycles = rows.ranges.lengths >= 2 * rows.panel.season
    is_usable = has_two_cycles & (seasonal > 1e-9 * np.nan_to_num(plain))
    scales = np.where(is_usable, seasonal, plain)
    return np.where(scales > 0, scales, np.nan)[rows.origin]


def scaled_error(name: str, errors: np.ndarray, scales: np.ndarray, series: np.ndarray) -> float:
    """Return the MASE over all rows, or the mean of each series' RMSSE. Each array is by row."""
    scaled = np.abs(errors) ** _POWERS[name] / scales
    scaled, series = scaled[~np.isnan(scaled)], series[~np.isnan(scaled)]
    if not len(scaled):
        return np.nan
    if name == MASE:
        return float(scaled.mean())
    counts = np.bincount(series)
    return float(np.sqrt(np.bincount(series, scaled)[counts > 0] / counts[counts > 0]).mean())


class ScaledMetric(Metric):
    """The negative MASE or RMSSE. Its target's weights make the learners' loss the same."""

    def __init__(self, name: str, target: Target, frame: pd.DataFrame, scales: np.ndarray) -> None:
        super().__init__(_SCORERS[name], replace(target, weights=np.nan_to_num(1 / scales)), frame)
        self._error, self._scales, self.name = name, scales, f"neg_{name}"

    def strictly(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        series = self.target.validation.series
        assert series is not None
        errors = predicted[:, 0] - self.target.values[rows]
        return -scaled_error(self._error, errors, self._scales[rows], series[rows])

    def weights_for_blending(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return weights for these rows under which no one series decides a sum of squares."""
        target = self.target.take(rows)
        assert target.weights is not None
        if self._error == MASE:
            return target.weights
        squares = pd.Series((predicted[:, 0] - target.values) ** 2 * target.weights)
        own = np.sqrt(squares.groupby(target.validation.series).transform("mean").to_numpy())
        usual = np.median(own[own > 0]) if own.any() else 1
        return target.weights / np.maximum(own / (_OUTLYING * usual), 1)


def metric_for(metric: Any, target: Target, frame: pd.DataFrame, rows: Pasts) -> Metric:
    """Return the scaled error that `metric` names, or else the regressor's metric."""
    name = scaled_error_named(metric)
    if name is None:
        return Metric(metric, target, frame)
    scales = error_scales(rows, name)
    return ScaledMetric(
        name, target, frame, np.ones(len(rows)) if np.isnan(scales).all() else scales
    )
