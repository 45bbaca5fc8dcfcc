"""A child table sorted once by key and time, and each main row's range of rows in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

_MANY_ROWS = 10_000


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

    # None if the table is in order already, as one main row's own rows mostly are.
    _order: np.ndarray | None
    # For each sorted row, key * `_stride` + the rank of its time. One search finds both.
    _places: np.ndarray
    _sorted_times: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, times: np.ndarray | None = None) -> SortedRows:
        """`keys` are codes from 0. Rows with a negative key or a missing time are left out."""
        times = np.zeros(len(keys)) if times is None else times
        if not (is_kept := (keys >= 0) & ~np.isnan(times)).all():
            rows = np.flatnonzero(is_kept)
            kept = cls.of(keys[rows], times[rows])
            return replace(kept, _order=rows[kept.order])
        by_time = None if _is_sorted(times) else _stable_order(times)
        if by_time is not None:
            keys, times = keys[by_time], times[by_time]
        places = _with_positions(keys)
        if _is_sorted(keys):
            return cls(by_time, places, times)
        places.sort()
        ranks = places & (_stride(places) - 1)
        return cls(ranks if by_time is None else by_time[ranks], places, times)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def order(self) -> np.ndarray:
        """The table's row at each sorted position."""
        return np.arange(len(self)) if self._order is None else self._order

    def take(self, column: np.ndarray) -> np.ndarray:
        """The column in this order, which is what ranges point into. It may be no copy."""
        return column if self._order is None else column[self._order]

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
        return self.between(keys, *self.bounds(cutoffs, window))

    def bounds(
        self, cutoffs: np.ndarray | None, window: float | np.ndarray
    ) -> tuple[np.ndarray, Any]:
        """The ranks in time of the window's start and end. They also hold for `by_category`."""
        if cutoffs is None:
            return np.zeros(np.shape(window), int), self._stride
        cutoffs = np.where(np.isnan(cutoffs), -np.inf, cutoffs)
        return self._rank(cutoffs - window), self._rank(cutoffs)

    def between(self, keys: np.ndarray, start_ranks: np.ndarray, stop_ranks: Any) -> Ranges:
        """The rows of each key between two `bounds`."""
        first = keys.astype(np.int64) * self._stride
        start = self._places.searchsorted(first + start_ranks)
        stop = self._places.searchsorted(first + stop_ranks)
        return Ranges(start, stop if stop.shape == start.shape else stop + np.zeros_like(start))

    def by_category(self, categories: np.ndarray, n_keys: int) -> SortedRows:
        """The same rows under the key `category * n_keys + key`, without negative categories."""
        codes = self.take(categories)
        kept = np.flatnonzero(codes >= 0)
        kept = kept[np.argsort(codes[kept], kind="stable")]
        places = self._places[kept] + codes[kept].astype(np.int64) * (n_keys * self._stride)
        return replace(self, _order=self.order[kept], _places=places)

    def _rank(self, times: np.ndarray) -> np.ndarray:
        """How many rows of any key are earlier than each time."""
        if times.size < _MANY_ROWS:
            return self._sorted_times.searchsorted(times)
        # Searching in order stays within the processor's cache.
        order, ranks = times.argsort(axis=None), np.empty(times.size, np.intp)
        ranks[order] = self._sorted_times.searchsorted(times.ravel()[order])
        return ranks.reshape(times.shape)

    @property
    def _stride(self) -> int:
        return _stride(self._sorted_times)


def _stride(rows: np.ndarray) -> int:
    """A power of two above the number of rows."""
    return 1 << len(rows).bit_length()


def _with_positions(codes: np.ndarray) -> np.ndarray:
    """Each code * `_stride(codes)` + its position. Sorting these is a quick, stable `argsort`."""
    places = codes.astype(np.int64)
    places *= _stride(codes)
    places += np.arange(len(codes))
    return places


def _is_sorted(values: np.ndarray) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _stable_order(times: np.ndarray) -> np.ndarray:
    """Times are mostly whole numbers, which can be sorted several times faster."""
    if len(times) > _MANY_ROWS and (np.rint(times) == times).all():
        since_first = times - times.min()
        if since_first.max() < min(2**53, 2**62 // _stride(times)):
            return np.sort(_with_positions(since_first)) & (_stride(times) - 1)
    return np.argsort(times, kind="stable")
