"""Statistics of a sorted column over many ranges at once.

Each result is computed from the values inside its own range alone. A difference of running sums
would be as fast, but one huge value would then blur every range after it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from autoflow.related.ranges import Ranges

# A long range is read as its two ends and the totals of the whole blocks between them.
_BLOCK_ROWS = 32
_LONG_RANGE_ROWS = 128
# Ranges that cover fewer rows than this in all, or overlap so little, are quicker read row by row.
_FEW_ROWS, _LITTLE_OVERLAP = 100_000, 3
_BATCH_ROWS = 200_000
# Ranges that are this long on average are quicker to slice one by one than to list row by row.
_ROWS_WORTH_A_CALL = 500


class RangeStatistics:
    """Each method returns one float for each range, and skips missing values.

    A range with no value has a count and a sum of 0, and NaN for all else. `values` and `times`
    have the shape (sorted rows,). The ranges may have any shape, and the results have the same.

    Examples
    --------
    >>> ranges = Ranges(np.array([0, 1, 3]), np.array([3, 2, 3]))
    >>> RangeStatistics(np.array([1.0, np.nan, 5.0]), ranges).mean()
    array([ 3., nan, nan])
    """

    def __init__(self, values: np.ndarray, ranges: Ranges, times: np.ndarray | None = None) -> None:
        missing = np.isnan(values)
        if missing.any():
            values, ranges = values[~missing], ranges.among(~missing)
            times = None if times is None else times[~missing]
        self._values, self._given_times, self._all_counts = values, times, ranges.lengths
        self._filled = self._all_counts > 0
        self._ranges = Ranges(ranges.start[self._filled], ranges.stop[self._filled])
        self._counts = self._ranges.lengths

    def count(self) -> np.ndarray:
        return self._all_counts.astype(float)

    def sum(self) -> np.ndarray:
        return self._for_all(self._sums, empty=0.0)

    def mean(self) -> np.ndarray:
        return self._for_all(self._sums / self._counts)

    def min(self) -> np.ndarray:
        return self._for_all(self._reducer.reduce(np.minimum, self._values))

    def max(self) -> np.ndarray:
        return self._for_all(self._reducer.reduce(np.maximum, self._values))

    def std(self) -> np.ndarray:
        """The sample standard deviation, as in pandas. It needs two values."""
        means = self._sums / self._counts
        squares = self._reducer.comoment(self._values, self._values, means, means)
        return self._for_all(np.sqrt(_ratio(squares, self._counts - 1)))

    def first(self) -> np.ndarray:
        """The earliest value. Of several at that time, the least, so row order does not count."""
        start, stop = self._ranges
        ends = self._time_changes
        tied = Ranges(start, np.minimum(stop, ends[ends.searchsorted(start, side="right")]))
        return self._for_all(_Reducer(tied).reduce(np.minimum, self._values))

    def last(self) -> np.ndarray:
        """The latest value. Of several at that time, the greatest."""
        start, stop = self._ranges
        starts = self._time_changes
        tied = Ranges(np.maximum(start, starts[starts.searchsorted(stop) - 1]), stop)
        return self._for_all(_Reducer(tied).reduce(np.maximum, self._values))

    def first_time(self) -> np.ndarray:
        return self._for_all(self._times[self._ranges.start])

    def last_time(self) -> np.ndarray:
        return self._for_all(self._times[self._ranges.stop - 1])

    def distinct_times(self) -> np.ndarray:
        start, stop = self._ranges
        changes = self._time_changes
        inside = changes.searchsorted(stop) - changes.searchsorted(start, side="right")
        return self._for_all(1 + inside, empty=0.0)

    def slope(self) -> np.ndarray:
        """The least-squares change of the value in one unit of time. It needs two times."""
        times, reducer = self._times, self._reducer
        mean_times = reducer.reduce(np.add, times) / self._counts
        covariation = reducer.comoment(times, self._values, mean_times, self._sums / self._counts)
        variation = reducer.comoment(times, times, mean_times, mean_times)
        has_two_times = times[self._ranges.start] < times[self._ranges.stop - 1]
        return self._for_all(_ratio(covariation, variation * has_two_times))

    def apply(self, function: Callable[[np.ndarray], float]) -> np.ndarray:
        """Call `function` on a copy of each range's values, unless the range has none."""
        bounds = zip(self._ranges.start.tolist(), self._ranges.stop.tolist())
        results = [function(self._values[start:stop].copy()) for start, stop in bounds]
        return self._for_all(np.array(results, float))

    @cached_property
    def _reducer(self) -> _Reducer:
        return _Reducer(self._ranges)

    @cached_property
    def _sums(self) -> np.ndarray:
        return self._reducer.reduce(np.add, self._values)

    @property
    def _times(self) -> np.ndarray:
        """With no times given, a row's time is its position."""
        if self._given_times is None:
            self._given_times = np.arange(len(self._values), dtype=float)
        return self._given_times

    @cached_property
    def _time_changes(self) -> np.ndarray:
        """The positions of the rows whose time differs from that of the row before, and the end."""
        return np.flatnonzero(np.concatenate([[True], self._times[1:] != self._times[:-1], [True]]))

    def _for_all(self, results: np.ndarray, empty: float = np.nan) -> np.ndarray:
        spread = np.full(self._filled.shape, empty)
        spread[self._filled] = results
        return spread


class _Reducer:
    """Reduces ranges that are not empty, each in a time that grows with the log of its length."""

    def __init__(self, ranges: Ranges) -> None:
        lengths = ranges.lengths
        self._blocks: _Reducer | None = None
        if (
            (covered := lengths.sum()) <= _FEW_ROWS
            or covered <= _LITTLE_OVERLAP * ranges.stop.max()
            or lengths.max() <= _LONG_RANGE_ROWS
        ):
            self._heads = _Segments(ranges)
            return
        self._long = np.flatnonzero(lengths > _LONG_RANGE_ROWS)
        first_block = ranges.start[self._long] // _BLOCK_ROWS + 1
        last_block = (ranges.stop[self._long] - 1) // _BLOCK_ROWS
        head_stop = ranges.stop.copy()
        head_stop[self._long] = first_block * _BLOCK_ROWS
        self._heads = _Segments(Ranges(ranges.start, head_stop))
        self._blocks = _Reducer(Ranges(first_block, last_block))
        self._tails = _Segments(Ranges(last_block * _BLOCK_ROWS, ranges.stop[self._long]))

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        results = self._heads.reduce(operation, values)
        if self._blocks:
            middles = self._blocks.reduce(operation, operation.reduce(_in_blocks(values), axis=1))
            rest = operation(middles, self._tails.reduce(operation, values))
            results[self._long] = operation(results[self._long], rest)
        return results

    def comoment(
        self, x: np.ndarray, y: np.ndarray, x_centers: np.ndarray, y_centers: np.ndarray
    ) -> np.ndarray:
        """Each range's sum of (x - its x center) * (y - its y center)."""
        results = self._heads.comoment(x, y, x_centers, y_centers)
        if self._blocks:
            centers = x_centers[self._long], y_centers[self._long]
            x_blocks, y_blocks = _in_blocks(x), _in_blocks(y)
            x_means, y_means = x_blocks.mean(axis=1), y_blocks.mean(axis=1)
            within = np.einsum("ij,ij->i", x_blocks - x_means[:, None], y_blocks - y_means[:, None])
            results[self._long] += (
                self._blocks.reduce(np.add, within)
                + _BLOCK_ROWS * self._blocks.comoment(x_means, y_means, *centers)
                + self._tails.comoment(x, y, *centers)
            )
        return results


class _Segments:
    """Reduces ranges that are not empty, row by row."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        # `reduceat` also reduces from each stop to the next start, unless that start is earlier.
        self._order = ranges.start.argsort()[::-1]
        self._bounds = np.empty(2 * len(self._order), np.intp)
        self._bounds[::2], self._bounds[1::2] = ranges.start[self._order], ranges.stop[self._order]
        self._end = self._bounds.max(initial=0)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        results = np.empty(len(self._order))
        # `reduceat` needs a value at each stop, and reads on to the last value that it is given.
        if self._end >= len(values):
            values = np.append(values, np.zeros(1, int))
        values = values[: self._end + 1]
        results[self._order] = operation.reduceat(values, self._bounds)[::2]
        return results

    def comoment(
        self, x: np.ndarray, y: np.ndarray, x_centers: np.ndarray, y_centers: np.ndarray
    ) -> np.ndarray:
        results = np.empty(len(self._order))
        if self._ranges.lengths.sum() > _ROWS_WORTH_A_CALL * len(results):
            for at, own in enumerate(map(slice, *self._ranges)):
                products = x[own] - x_centers[at]
                products *= products if y is x else y[own] - y_centers[at]
                results[at] = products.sum()
            return results
        for batch in self._ranges.batches(_BATCH_ROWS):
            ranges = Ranges(self._ranges.start[batch], self._ranges.stop[batch])
            rows, lengths = ranges.positions(), ranges.lengths
            products = x[rows] - np.repeat(x_centers[batch], lengths)
            products *= products if y is x else y[rows] - np.repeat(y_centers[batch], lengths)
            results[batch] = np.add.reduceat(products, np.cumsum(lengths) - lengths)
        return results


def _in_blocks(values: np.ndarray) -> np.ndarray:
    return values[: len(values) // _BLOCK_ROWS * _BLOCK_ROWS].reshape(-1, _BLOCK_ROWS)


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.nan)
