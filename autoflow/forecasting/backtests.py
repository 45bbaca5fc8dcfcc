"""Samples the rows that are trained on, and plans the backtests that score them.

Time is counted back from each series' own last value, since that is where its forecast starts.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from autoflow.components.base.step import sample_rows
from autoflow.forecasting.history import History
from autoflow.forecasting.rows import ForecastRows
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics
from autoflow.task.validation import Validation

# Every worker holds the series, and a sample of rows gains nothing from more periods than this.
MOST_SLOTS, _MOST_PERIODS = 6_000_000, 200_000
# The contexts of all training origins have at most this many cells.
_MOST_CONTEXT_CELLS = 8_000_000
_STEPS_AN_ORIGIN = 3
# A series' last origin is drawn exp(this) times as often as its first.
_RECENCY = 2.0
# A backtest trains on at most this share of the rows that the final fit gets.
_BACKTEST_SHARE = 0.45
_VALID_ROWS, _VALID_ORIGINS = 32_000, 3_000
# Backtests should score at least so many distinct periods, counted over all series.
_ENOUGH_PERIODS = 600
_FEWEST_ORIGINS, _MOST_ORIGINS = 3, 48
# Several folds are run where all rows are under this share of those that there is time for.
_CHEAP_SHARE, _CHEAP_FOLDS = 0.2, 3


@dataclass(frozen=True, eq=False)
class Backtests:
    """The sampled training rows, followed by the rows that the backtests score."""

    rows: ForecastRows
    validation: Validation
    # How many periods before its series' end each row's origin lies.
    origin_age: np.ndarray

    @property
    def refit_factor(self) -> float:
        """How many times as many rows a final fit has as the latest backtest."""
        return np.count_nonzero(~self.rows.pasts.is_backtest) / len(self.validation.backtests[0][0])


def plan_backtests(history: History, most_rows: int, folds: int | None, seed: int) -> Backtests:
    """Return about `most_rows` rows to train on, and `folds` backtests or as many as suit them."""
    random = np.random.default_rng(seed)
    history = _within_size(history, random)
    horizon, spans = history.layout.horizon, _observed_spans(history)
    if not len(spans.start):
        raise _too_short()
    stops, steps, ends = _training_rows(history, spans, most_rows, random)
    is_cheap = len(stops) < _CHEAP_SHARE * most_rows
    windows = _windows(spans, horizon, folds, is_cheap)
    scored = [_scored_rows(spans, horizon, window, len(windows), random) for window in windows]
    fold = np.repeat(np.arange(-1, len(scored)), [len(stops), *(len(rows[0]) for rows in scored)])
    stops, steps, ends = map(np.concatenate, zip((stops, steps, ends), *scored))
    kept = ~np.isnan(history.panel.values[stops + steps - 1])
    stops, steps, ends, fold = stops[kept], steps[kept], ends[kept], fold[kept]
    target_age = ends - stops - steps + 1
    splits = []
    for number, (oldest, _) in enumerate(windows):
        train = np.flatnonzero((fold < 0) & (target_age > oldest))
        train = train[sample_rows(len(train), int(_BACKTEST_SHARE * most_rows), seed)]
        if len(train) and (fold == number).any():
            splits.append((train, np.flatnonzero(fold == number)))
    if not splits:
        raise _too_short()
    rows = ForecastRows.at(history, stops, steps, fold >= 0)
    validation = Validation(-target_age.astype(float), series=rows.series, backtests=tuple(splits))
    return Backtests(rows, validation, ends - stops)


def _too_short() -> ValueError:
    return ValueError(
        "The series are too short to learn from and to test on. Most need at least 3 values."
    )


def _within_size(history: History, random: np.random.Generator) -> History:
    lengths = np.minimum(history.panel.histories.lengths, _MOST_PERIODS) + history.layout.horizon
    if len(history.panel.values) <= MOST_SLOTS:
        return history
    order = random.permutation(len(lengths))
    count = max(1, int(np.cumsum(lengths[order]).searchsorted(MOST_SLOTS)))
    return history.part(np.sort(order[:count]), _MOST_PERIODS)


def _observed_spans(history: History) -> Ranges:
    """Return the slots from the first value to the last, for each series that has changed.

    A constant series has nothing to teach, and no scale for its errors, unless all are constant.
    """
    panel = history.panel
    observed = np.flatnonzero(~np.isnan(panel.values))
    first, stop = (observed.searchsorted(bound) for bound in panel.histories)
    values = RangeStatistics(panel.values, panel.histories)
    is_used = values.max() > values.min()
    is_used = is_used if is_used.any() else stop - first > 1
    return Ranges(observed[first[is_used]], observed[stop[is_used] - 1] + 1)


def _training_rows(
    history: History, spans: Ranges, most_rows: int, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Return each row's slot after the origin, its step, and the slot after its series' end."""
    horizon = history.layout.horizon
    candidates = Ranges(spans.start + 1, spans.stop)
    stops = candidates.positions()
    ends, lengths = (np.repeat(v, candidates.lengths) for v in (spans.stop, spans.lengths))
    reach = np.minimum(ends - stops, horizon)
    # Each series counts alike, and so does each of an origin's steps.
    weights = np.exp(_RECENCY * (stops - ends) / lengths) * reach / lengths
    most = min(
        most_rows // min(_STEPS_AN_ORIGIN, horizon),
        _MOST_CONTEXT_CELLS // history.layout.context_length,
    )
    count = min(len(stops), max(most, 100))
    drawn = np.sort(
        np.argpartition(random.exponential(size=len(stops)) / weights, count - 1)[:count]
    )
    each = min(horizon, max(1, most_rows // count))
    # The steps are spread evenly over those that the origin can reach.
    shares = (np.arange(each) + random.random((count, 1))) / each
    steps = 1 + (shares * np.maximum(reach[drawn, None], each)).astype(int)
    origin, position = np.nonzero(steps <= reach[drawn, None])
    return stops[drawn][origin], steps[origin, position], ends[drawn][origin]


def _windows(
    spans: Ranges, horizon: int, folds: int | None, is_cheap: bool
) -> list[tuple[int, int]]:
    """Return the ages between which each backtest scores, the latest first."""
    length = float(np.median(spans.lengths))
    enough = _ENOUGH_PERIODS / len(spans.start)
    # A backtest that took more than a third of the history would say little of the final fit.
    shortest = max(1, int(min(horizon, length / 3)))
    if folds is None:
        folds = int(np.clip(length / 2 // shortest, 1, _CHEAP_FOLDS)) if is_cheap else 1
    wanted = max(np.clip(length / 8, horizon, 4 * horizon), enough / folds)
    size = int(min(wanted, length / 3, length / 2 / folds))
    if size < 1 < folds:
        raise ValueError(f"Series of {length:g} periods are too short for cv={folds}. Lower cv.")
    size = max(size, 1)
    return [((number + 1) * size, number * size) for number in range(folds)]


def _scored_rows(
    spans: Ranges, horizon: int, window: tuple[int, int], folds: int, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Return all steps within the window, from several origins that the series have in common."""
    oldest, newest = window
    size = oldest - newest
    most = int(np.clip(_VALID_ROWS / min(horizon, size), 60, _VALID_ORIGINS)) // folds + 1
    count = int(np.clip(most // len(spans.start), _FEWEST_ORIGINS, _MOST_ORIGINS))
    last = newest + min(horizon, math.ceil(size / 2))
    ages = np.unique(np.linspace(oldest, last, count).round().astype(int))
    series, position = np.nonzero(spans.lengths[:, None] > ages)
    drawn = np.sort(random.permutation(len(series))[:most])
    ends, ages = spans.stop[series[drawn]], ages[position[drawn]]
    origin, step = np.nonzero(np.arange(horizon) < (ages - newest)[:, None])
    return (ends - ages)[origin], step + 1, ends[origin]
