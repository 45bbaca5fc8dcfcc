"""A child table sorted once by key and time, and each main row's range of rows in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

_MANY_SEARCHES = 10_000


class Ranges(NamedTuple):
    """For each main row, the sorted child rows from `start` up to, but not including, `stop`."""

    start: np.ndarray
    stop: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.stop - self.start

    def positions(self) -> np.ndarray:
        """The positions in all ranges, one range after another."""
        lengths = self.lengths
        offsets = np.cumsum(lengths) - lengths
        return np.repeat(self.start - offsets, lengths) + np.arange(lengths.sum())

    def among(self, kept: np.ndarray) -> Ranges:
        """The same ranges in `values[kept]`, where `kept` is a mask of the sorted rows."""
        kept_before = np.concatenate([[0], np.cumsum(kept)])
        return Ranges(kept_before[self.start], kept_before[self.stop])

    def batches(self, most_rows: int) -> Iterator[slice]:
        """Slices of the ranges that each cover about `most_rows` child rows."""
        ends = np.cumsum(self.lengths)
        first = 0
        while first < len(ends):
            last = int(ends.searchsorted(ends[first] + most_rows, side="right"))
            yield slice(first, last)
            first = last


@dataclass(frozen=True, eq=False)
class SortedRows:
    """The order of a table's rows by key and then by time.

    Examples
    --------
    >>> rows = SortedRows.of(keys=np.array([1, 0, 1]), times=np.array([9.0, 5.0, 2.0]))
    >>> rows.order
    array([1, 2, 0])
    >>> rows.ranges(keys=np.array([1]), cutoffs=np.array([9.0]))
    Ranges(start=array([1]), stop=array([2]))
    """

    # The table's row at each sorted position, so `column[order]` is what ranges point into.
    order: np.ndarray
    # For each sorted row, key * `_stride` + the rank of its time. One search finds both.
    _places: np.ndarray
    _sorted_times: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, times: np.ndarray | None = None) -> SortedRows:
        """`keys` are codes from 0. Rows with a negative key or a missing time are left out."""
        times = np.zeros(len(keys)) if times is None else times
        rows = np.flatnonzero((keys >= 0) & ~np.isnan(times))
        rows = rows[np.argsort(times[rows], kind="stable")]
        stride = len(rows) + 1
        places = keys[rows].astype(np.int64) * stride + np.arange(len(rows))
        places.sort()
        return cls(rows[places % stride], places, times[rows])

    @property
    def keys(self) -> np.ndarray:
        """Each sorted row's key."""
        return self._places // self._stride

    def ranges(
        self,
        keys: np.ndarray,
        cutoffs: np.ndarray | None = None,
        window: float | np.ndarray = np.inf,
    ) -> Ranges:
        """The rows of each key with `cutoff - window <= time < cutoff`. The arguments broadcast.

        With no `cutoffs`, all rows of the key. A negative key or a missing cut-off has no rows.
        """
        first = keys.astype(np.int64) * self._stride
        if cutoffs is None:
            bounds = first, first + self._stride
        else:
            cutoffs = np.where(np.isnan(cutoffs), -np.inf, cutoffs)
            bounds = first + self._rank(cutoffs - window), first + self._rank(cutoffs)
        start, stop = np.broadcast_arrays(*map(self._places.searchsorted, bounds))
        return Ranges(start, stop)

    def by_category(self, categories: np.ndarray, n_keys: int) -> SortedRows:
        """The same rows under the key `category * n_keys + key`, without negative categories."""
        codes = categories[self.order]
        kept = np.flatnonzero(codes >= 0)
        kept = kept[np.argsort(codes[kept], kind="stable")]
        places = self._places[kept] + codes[kept].astype(np.int64) * (n_keys * self._stride)
        return replace(self, order=self.order[kept], _places=places)

    def _rank(self, times: np.ndarray) -> np.ndarray:
        """How many rows of any key are earlier than each time."""
        if times.size < _MANY_SEARCHES:
            return self._sorted_times.searchsorted(times)
        # Searching in order stays within the processor's cache.
        order, ranks = times.argsort(axis=None), np.empty(times.size, np.intp)
        ranks[order] = self._sorted_times.searchsorted(times.ravel()[order])
        return ranks.reshape(times.shape)

    @property
    def _stride(self) -> int:
        return len(self._sorted_times) + 1
