"""Computes statistics of sorted columns in batches, and keeps of each result its sure digits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics

# Sums depend in their last digits on the order of adding, which differs in SQL. So results keep
# this many digits, and count as zero if they are this small beside the values that they are of.
DIGITS = 12
NEGLIGIBLE = 1e-12
NEGLIGIBLE_TREND = 1e-8

# Below this many values and ranges, the calls for a batch cost more than copying it.
_SMALL_BATCH_CELLS, _MERGED_CELLS = 10_000, 50_000
_LARGEST_EXPONENT = 60
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_LARGEST_EXPONENT + 1)])


class Batch(NamedTuple):
    """A sorted column, its ranges in the shape (spans, rows of the owner), and what is wanted."""

    values: np.ndarray
    times: np.ndarray
    ranges: Ranges
    # As in `plan.Wanted`.
    spans: np.ndarray
    statistics: np.ndarray
    positions: np.ndarray

    def compute(
        self, statistics: Sequence[Any], cutoffs: Any, time_unit: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield some of `positions` at a time, with their results."""
        values, times, ranges = self.values, self.times, self.ranges
        if not (is_present := ~np.isnan(values)).all():
            values, times, ranges = values[is_present], times[is_present], ranges.among(is_present)
        largest = max(-values.min(initial=0), values.max(initial=0))
        # Statistics of the same spans share their sums and extremes.
        by_spans: dict[bytes, list[tuple[Any, np.ndarray]]] = {}
        for code in set(self.statistics.tolist()):
            own = self.statistics == code
            by_spans.setdefault(self.spans[own].tobytes(), []).append((statistics[code], own))
        for wanted in by_spans.values():
            spans = self.spans[wanted[0][1]]
            of_spans = RangeStatistics(
                values, Ranges(ranges.start[spans], ranges.stop[spans]), times
            )
            shared = _Statistics(of_spans, largest, cutoffs, time_unit)
            for statistic, own in wanted:
                yield self.positions[own], shared.compute(statistic)


def merged(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Put small batches end to end. For one row, a few calls then serve all tables and columns."""
    waiting: list[Batch] = []
    cells = 0
    for batch in batches:
        size = len(batch.values) + batch.ranges.start.size
        if size > _SMALL_BATCH_CELLS:
            yield batch
            continue
        waiting.append(batch)
        cells += size
        if cells > _MERGED_CELLS:
            yield _end_to_end(waiting)
            waiting, cells = [], 0
    if waiting:
        yield _end_to_end(waiting)


def rounded(values: np.ndarray) -> np.ndarray:
    """To `DIGITS` significant digits, with NaN for infinities."""
    magnitudes = np.abs(values)
    is_usual = (magnitudes > 0) & (magnitudes < np.inf)
    exponents = np.floor(np.log10(np.where(is_usual, magnitudes, 1.0))).astype(int)
    decimals = DIGITS - 1 - exponents
    up = _POWERS_OF_TEN[decimals.clip(0, _LARGEST_EXPONENT)]
    down = _POWERS_OF_TEN[(-decimals).clip(0, _LARGEST_EXPONENT)]
    return np.where(magnitudes < np.inf, np.rint(values * up / down) * down / up, np.nan)


def _end_to_end(batches: Sequence[Batch]) -> Batch:
    values, times, ranges, spans, statistics, positions = zip(*batches)
    starts, stops = zip(*ranges)

    def shifts(earlier: Sequence[np.ndarray], shifted: Sequence[np.ndarray]) -> np.ndarray:
        return np.cumsum([0, *map(len, earlier[:-1])]).repeat(list(map(len, shifted)))

    first_rows = shifts(values, starts)[:, None]
    return Batch(
        np.concatenate(values),
        np.concatenate(times),
        Ranges(np.concatenate(starts) + first_rows, np.concatenate(stops) + first_rows),
        np.concatenate(spans) + shifts(starts, spans),
        np.concatenate(statistics),
        np.concatenate(positions),
    )


class _Statistics:
    """The statistics that a plan may name, each of the shape (spans, rows of the owner)."""

    def __init__(
        self, own: RangeStatistics, largest: float, cutoffs: Any, time_unit: float
    ) -> None:
        """`largest` is the greatest absolute value in the column."""
        self._own, self._largest = own, largest
        self._cutoffs, self._time_unit = cutoffs, time_unit

    def compute(self, statistic: Any) -> np.ndarray:
        own = self._own
        match statistic:
            case "count" | "first" | "last":
                return getattr(own, statistic)()
            case "min" | "max":
                return self._min if statistic == "min" else self._max
            case "sum":
                return np.where(self._cancels, 0.0, own.sum())
            case "mean":
                return np.where(self._cancels, 0.0, own.mean())
            case "std":
                std = own.std()
                return np.where(self._is_negligible(std, NEGLIGIBLE), 0.0, std)
            case "trend":
                slope = own.slope()
                change = np.abs(slope) * (own.last_time() - own.first_time())
                is_flat = self._is_negligible(change, NEGLIGIBLE_TREND)
                return np.where(is_flat, 0.0, slope * self._time_unit)
            case "distinct times":
                return own.distinct_times()
            case "since first":
                return (self._cutoffs - own.first_time()) / self._time_unit
            case "since last":
                return (self._cutoffs - own.last_time()) / self._time_unit
            case "last time":
                return own.last_time()
        return own.apply(statistic)

    @cached_property
    def _min(self) -> np.ndarray:
        return self._own.min()

    @cached_property
    def _max(self) -> np.ndarray:
        return self._own.max()

    @cached_property
    def _cancels(self) -> np.ndarray:
        """Where positive and negative values add up to nothing but rounding error."""
        return self._is_negligible(np.abs(self._own.mean()), NEGLIGIBLE)

    def _is_negligible(self, sizes: np.ndarray, share: float) -> np.ndarray:
        """Where `sizes` are at most this share of the largest value in their range."""
        # The column's largest value mostly settles it, and is far quicker to find.
        is_small = sizes <= share * self._largest
        if not sizes[is_small].any():
            return is_small
        return sizes <= share * np.maximum(-self._min, self._max)
