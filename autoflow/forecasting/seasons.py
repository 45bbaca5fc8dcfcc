"""Finds the seasons of a set of series, in the calendar and in their values."""

from __future__ import annotations

import numpy as np

from autoflow.components.series import summaries
from autoflow.forecasting.frequency import CLOCK, DAY, DAY_MS, ELAPSED, Frequency
from autoflow.related.ranges import Ranges

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000
# A longer season is too long to be the main one, whose cycles every origin reads whole.
_LONGEST_MAIN = 1_440
# The values are searched for seasons up to this length, in a sample of so many values.
_LONGEST_FOUND, _SAMPLED_VALUES, _SAMPLED_LENGTH = 370, 30_000, 1_500
# The share of the variance of the changes that a season must explain: at least, and to outrank
# the calendar.
_WEAK, _STRONG = 0.03, 0.3


def find_seasons(frequency: Frequency, values: np.ndarray, histories: Ranges) -> tuple[int, ...]:
    """Return the lengths of at most two seasons, in periods. The main one is first."""
    longest = int(np.quantile(histories.lengths, 0.9))
    calendar = [season for season in _of_calendar(frequency) if season < longest]
    if len(calendar) > 2:
        # The shortest cycles matter only where a day is too long to be the main season.
        day = round(DAY_MS / frequency.milliseconds)
        main = day if day in calendar and day <= _LONGEST_MAIN else calendar[0]
        calendar = calendar[calendar.index(main) :]
    found, strength = _of_values(values, histories)
    if not frequency.is_dated:
        return found
    if strength > _STRONG and not any(_are_related(found[0], season) for season in calendar):
        calendar.insert(0, found[0])
    return tuple(calendar[:2])


def _are_related(first: int, second: int) -> bool:
    """Tell whether one season is about a whole number of the other, as a year is of weeks."""
    ratio = max(first, second) / min(first, second)
    return abs(ratio - round(ratio)) < 0.05


def _of_calendar(frequency: Frequency) -> list[int]:
    """Return the cycles of the clock and the calendar that hold several periods, shortest first."""
    week = frequency.weekdays.count("1") * DAY_MS
    cycles = [week, 52 * week if frequency.unit in (DAY, ELAPSED, CLOCK) else 365.25 * DAY_MS]
    if frequency.milliseconds < DAY_MS:
        short = [_MINUTE_MS, _HOUR_MS] if frequency.milliseconds <= 5 * _MINUTE_MS else []
        cycles = [*short, DAY_MS, week]
    lengths = [cycle / frequency.milliseconds for cycle in cycles]
    is_whole = [abs(length - round(length)) < 0.01 * length for length in lengths]
    seasons = [round(length) for length, whole in zip(lengths, is_whole) if whole and length > 1.5]
    # A minute of seconds is too short to stand beside its hour.
    return seasons[1:] if len(seasons) > 3 else seasons


def _of_values(values: np.ndarray, histories: Ranges) -> tuple[tuple[int, ...], float]:
    """Return the seasons whose phases best explain the changes, and the share that they explain."""
    length = int(min(np.quantile(histories.lengths, 0.9), _SAMPLED_LENGTH))
    if length < 8:
        return (), 0.0
    long_enough = np.flatnonzero(histories.lengths >= length / 2)
    some = long_enough[:: 1 + len(long_enough) * length // _SAMPLED_VALUES]
    slots = histories.stop[some, None] + np.arange(-length, 0)
    sample = np.where(slots >= histories.start[some, None], values[np.maximum(slots, 0)], np.nan)
    changes = np.diff(sample, axis=1)
    changes = changes - summaries.mean(changes)[:, None]
    spread = np.sqrt(summaries.mean(changes**2))
    # The changes of a straight line differ only by rounding.
    varies = spread > 1e-9 * summaries.mean(np.abs(sample))
    changes = changes[varies] / spread[varies, None]
    if not len(changes):
        return (), 0.0
    lengths = range(2, min(int(length / 2.4), _LONGEST_FOUND) + 1)
    shares = {season: _explained(changes, season) for season in lengths}
    best = max(shares, key=shares.__getitem__)
    if shares[best] < _WEAK:
        return (), 0.0
    # Each multiple of a season explains as much as the season itself.
    divisors = [season for season in shares if best % season == 0]
    main = next(season for season in divisors if shares[season] > 0.5 * shares[best])
    whole = next(season for season in divisors if shares[season] > 0.9 * shares[best])
    return tuple(dict.fromkeys((main, whole))), shares[best]


def _explained(changes: np.ndarray, season: int) -> float:
    """Return a lower bound of the share of variance that each series' phase means explain."""
    padded = np.pad(changes, ((0, 0), (-changes.shape[1] % season, 0)), constant_values=np.nan)
    cycles = padded.reshape(len(changes), -1, season)
    counts = (~np.isnan(cycles)).sum(axis=1)
    count, parameters = int(counts.sum()), int((counts > 0).sum())
    explained = float((np.nansum(cycles, axis=1) ** 2 / np.maximum(counts, 1)).sum())
    if count <= parameters:
        return 0.0
    unexplained = (count - explained) / (count - parameters)
    # It is the adjusted R squared, less four of its standard errors.
    return 1 - unexplained * (1 + 4 * np.sqrt(2 * parameters / count / (count - parameters)))
