"""Computes features from linked tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache

from autoflow.io.numbers import MISSING_MARKS
from autoflow.related.arrays import Cells, is_plain, spelled, spread
from autoflow.related.cells import CellReader
from autoflow.related.features import Age, Aggregate, Column
from autoflow.related.links import MAIN
from autoflow.related.ranges import Ranges, SortedRows
from autoflow.related.statistics import RangeStatistics
from autoflow.related.tables import LinkedTables
from autoflow.related.times import SECONDS_IN_A_DAY

# Sums depend in their last digits on the order of adding, which differs in SQL. So results keep
# this many digits, and count as zero if they are this small beside the values that they are of.
DIGITS = 12
NEGLIGIBLE = 1e-12
NEGLIGIBLE_TREND = 1e-8

# With so few rows the calls cost more than the work, so all columns and windows are done together.
_FEW_MAIN_ROWS, _FEW_CHILD_ROWS = 20, 100_000
_CACHED_CELLS = 20_000_000
_MOST_RANGES_AT_ONCE = 2_000_000
_LARGEST_EXPONENT = 60
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_LARGEST_EXPONENT + 1)])

_Sorted = tuple[SortedRows, np.ndarray | None]


class _Distinct(NamedTuple):
    """Stands for a column that is 1 in each key's first row of a value, and else 0."""

    column: Column


class _Batch(NamedTuple):
    """Aggregates of one table and one category column that are computed together.

    A slice is a value, a level and a window. It has a range of rows for each row of the owner.
    """

    table: str
    category: Column | None
    values: list[Any]
    # For each slice: its position in `values`, its level, and its window (infinite for none).
    value_of_slice: np.ndarray
    levels: list[str | None]
    windows: np.ndarray
    # For each statistic or user's function: the slices that need it, and where the results go.
    wanted: dict[Any, tuple[list[int], list[int]]]


class Aggregation:
    """Reads the cells of `tables` with each table's reader, and aggregates them."""

    def __init__(
        self, tables: LinkedTables, readers: Mapping[str, CellReader], in_dates: bool
    ) -> None:
        self.tables, self._readers = tables, readers
        self._time_unit = SECONDS_IN_A_DAY if in_dates else 1.0
        largest = max(map(tables.n_rows, tables.links), default=0)
        self._is_small = tables.n_rows(MAIN) <= _FEW_MAIN_ROWS and largest <= _FEW_CHILD_ROWS
        n_kept = math.inf if self._is_small else max(2, _CACHED_CELLS // max(1, largest))
        self._sorted: LRUCache[Any, _Sorted] = LRUCache(max(2, n_kept / 3))
        self._numbers: LRUCache[Any, np.ndarray] = LRUCache(n_kept)

    def aggregates(self, features: Sequence[Aggregate], owner: str = MAIN) -> np.ndarray:
        """The shape is (features, rows of `owner`)."""
        n_rows = self.tables.n_rows(owner)
        slices_at_once = None if self._is_small else max(1, _MOST_RANGES_AT_ONCE // max(1, n_rows))
        if self._is_small:
            self._compute_inner_aggregates(features)
        results = np.empty((len(features), n_rows))
        for batch in _batches(tuple(features), slices_at_once):
            statistics = self._statistics(batch)
            for statistic, (slices, positions) in batch.wanted.items():
                results[positions] = statistics.compute(statistic)[slices]
        return results

    def looked_up(self, column: Column) -> Cells:
        """The column's cells as they are, for each main row."""
        cells, rows = self.tables.column(*column), self.tables.looked_up(column.table, MAIN)
        assert rows is not None
        if (rows >= 0).all():
            return cells.take(rows)
        # As floats, long whole numbers would lose digits.
        cells = pd.array(cells) if is_plain(cells, "iub") else cells
        return pd.api.extensions.take(cells, rows, allow_fill=True)

    def age(self, feature: Age) -> np.ndarray:
        column = feature.column
        time = self._readers[column.table].dates[column.label]
        dates = time.read(self.tables.column(*column))
        dates = spread(dates, self.tables.looked_up(column.table, MAIN), np.nan)
        return (self.tables.cutoffs - dates) / SECONDS_IN_A_DAY

    def _compute_inner_aggregates(self, features: Sequence[Aggregate]) -> None:
        """All at once for each table, where they would else be computed one by one."""
        inner: dict[str, dict[Aggregate, None]] = {}
        for feature in features:
            if isinstance(feature.value, Aggregate):
                inner.setdefault(feature.table, {})[feature.value] = None
        for table, values in inner.items():
            for value, numbers in zip(values, self.aggregates(list(values), table)):
                self._numbers[table, value] = self._for_children(numbers, table, table, np.nan)

    def _statistics(self, batch: _Batch) -> _Statistics:
        children = self.tables.children(batch.table)
        rows, times = self._sorted_rows(batch.table, batch.category)
        cutoffs = None if children.times is None else self.tables.cutoffs
        # Slices of one window share the search for its start.
        windows = (batch.windows if self._is_small else batch.windows[:1])[:, None]
        keys = own_keys = children.owner_keys + np.zeros(windows.shape, int)
        if batch.category is not None:
            codes = self._readers[batch.category.table].categories[batch.category.label].codes
            offsets = np.array([codes[str(level)] for level in batch.levels]) * children.n_keys
            own_keys = keys + offsets[:, None]
        ranges = rows.ranges(own_keys, cutoffs, windows)
        # The columns are put end to end, so that one call serves them all.
        columns = [self._sorted_values(batch.table, value, rows) for value in batch.values]
        if len(columns) > 1:
            shifts = batch.value_of_slice[:, None] * len(rows.order)
            ranges = Ranges(ranges.start + shifts, ranges.stop + shifts)
            times = None if times is None else np.tile(times, len(columns))

        @cache
        def of_all_categories() -> RangeStatistics:
            every_row, all_times = self._sorted_rows(batch.table, None)
            all_ranges = every_row.ranges(keys, cutoffs, windows)
            return RangeStatistics(np.ones(len(every_row.order)), all_ranges, all_times)

        values = columns[0] if len(columns) == 1 else np.concatenate(columns)
        return _Statistics(values, ranges, times, of_all_categories, cutoffs, self._time_unit)

    def _sorted_rows(self, table: str, category: Column | None) -> _Sorted:
        if (table, category) not in self._sorted:
            self._sorted[table, category] = self._sort(table, category)
        return self._sorted[table, category]

    def _sort(self, table: str, category: Column | None) -> _Sorted:
        """The table's rows by level, key and time, and their times in that order."""
        children = self.tables.children(table)
        rows = children.rows
        if category is not None:
            reader = self._readers[category.table]
            codes = reader.codes(self.tables.column(*category), category.label)
            codes = self._for_children(codes, category.table, table, -1)
            rows = rows.by_category(codes.astype(np.int16), children.n_keys)
        return rows, None if children.times is None else children.times[rows.order]

    def _sorted_values(self, table: str, value: Any, rows: SortedRows) -> np.ndarray:
        if value is None:
            return np.ones(len(rows.order))
        if not isinstance(value, _Distinct):
            if (table, value) not in self._numbers:
                self._numbers[table, value] = self._read_numbers(table, value)
            return self._numbers[table, value][rows.order]
        positions, texts = spelled(self.tables.column(*value.column))
        distinct: dict[str, int] = dict.fromkeys(MISSING_MARKS, -1)
        codes = np.array([*(distinct.setdefault(text, len(distinct)) for text in texts), -1])
        codes = self._for_children(codes[positions], value.column.table, table, -1)[rows.order]
        is_repeat = pd.Index(rows.keys * (len(distinct) + 1) + codes + 1).duplicated()
        return (~is_repeat & (codes >= 0)).astype(float)

    def _read_numbers(self, table: str, value: Column | Aggregate) -> np.ndarray:
        """A value for each row of `self.tables.children(table)`."""
        if isinstance(value, Aggregate):
            return self._for_children(self.aggregates([value], table)[0], table, table, np.nan)
        numbers = self._readers[value.table].numbers(self.tables.column(*value), value.label)
        return self._for_children(numbers, value.table, table, np.nan)

    def _for_children(self, cells: np.ndarray, source: str, table: str, missing: float) -> Any:
        """Bring the cells of `source`, which is `table` or its lookup, to its joined rows."""
        cells = spread(cells, self.tables.looked_up(source, table), missing)
        return spread(cells, self.tables.children(table).positions, missing)


class _Statistics:
    """The statistics of `features.STATISTICS`, each of the shape (slices, rows of the owner)."""

    def __init__(
        self,
        values: np.ndarray,
        ranges: Ranges,
        times: np.ndarray | None,
        of_all_categories: Callable[[], RangeStatistics],
        cutoffs: Any,
        time_unit: float,
    ) -> None:
        self._values, self._own = values, RangeStatistics(values, ranges, times)
        self._all, self._cutoffs, self._time_unit = of_all_categories, cutoffs, time_unit

    def compute(self, statistic: Any) -> np.ndarray:
        own = self._own
        match statistic:
            case "count" | "first" | "last":
                return getattr(own, statistic)()
            case "min" | "max":
                return self._min if statistic == "min" else self._max
            case "sum" | "distinct":
                return np.where(self._cancels, 0.0, own.sum())
            case "mean":
                return np.where(self._cancels, 0.0, own.mean())
            case "std":
                std = own.std()
                return np.where(std <= NEGLIGIBLE * self._magnitude, 0.0, std)
            case "trend":
                slope = own.slope()
                change = np.abs(slope) * (own.last_time() - own.first_time())
                is_flat = change <= NEGLIGIBLE_TREND * self._magnitude
                return np.where(is_flat, 0.0, slope * self._time_unit)
            case "rate":
                return self.compute("sum") / self._age(self._all().first_time())
            case "share":
                counts = self._all().count()
                return own.count() / np.where(counts > 0, counts, np.nan)
            case "distinct times":
                return own.distinct_times()
            case "since first":
                return self._age(own.first_time())
            case "since last":
                return self._age(own.last_time())
            case "is last":
                return (own.last_time() == self._all().last_time()).astype(float)
        return own.apply(statistic)

    def _age(self, times: np.ndarray) -> np.ndarray:
        return (self._cutoffs - times) / self._time_unit

    @cached_property
    def _min(self) -> np.ndarray:
        return self._own.min()

    @cached_property
    def _max(self) -> np.ndarray:
        return self._own.max()

    @cached_property
    def _magnitude(self) -> np.ndarray:
        return np.maximum(-self._min, self._max)

    @cached_property
    def _cancels(self) -> Any:
        """Where positive and negative values add up to nothing but rounding error."""
        if not (self._values < 0).any():
            return False
        return np.abs(self._own.mean()) <= NEGLIGIBLE * self._magnitude


def rounded(values: np.ndarray) -> np.ndarray:
    """To `DIGITS` significant digits, with NaN for infinities."""
    magnitudes = np.abs(values)
    is_usual = (magnitudes > 0) & (magnitudes < np.inf)
    exponents = np.floor(np.log10(np.where(is_usual, magnitudes, 1.0))).astype(int)
    decimals = DIGITS - 1 - exponents
    up = _POWERS_OF_TEN[decimals.clip(0, _LARGEST_EXPONENT)]
    down = _POWERS_OF_TEN[(-decimals).clip(0, _LARGEST_EXPONENT)]
    return np.where(magnitudes < np.inf, np.rint(values * up / down) * down / up, np.nan)


@lru_cache(maxsize=64)
def _batches(features: tuple[Aggregate, ...], slices_at_once: int | None) -> list[_Batch]:
    """With `slices_at_once`, a batch has one value, one window and at most that many levels."""
    groups: dict[Any, dict[Any, dict[Any, list[tuple[Any, int]]]]] = {}
    for position, feature in enumerate(features):
        is_distinct = feature.statistic == "distinct" and not feature.function
        value = _Distinct(feature.value) if is_distinct else feature.value  # type: ignore[arg-type]
        parts = groups.setdefault((feature.table, feature.category), {})
        part = (repr(value), feature.window or 0) if slices_at_once else ()
        needs = parts.setdefault(part, {}).setdefault((value, feature.level, feature.window), [])
        needs.append((feature.function or feature.statistic, position))
    batches = []
    for (table, category), parts in groups.items():
        for _, slices in sorted(parts.items(), key=lambda part: part[0]):
            listed, size = list(slices.items()), slices_at_once or len(slices)
            for start in range(0, len(listed), size):
                batches.append(_batch(table, category, listed[start : start + size]))
    return batches


def _batch(table: str, category: Column | None, slices: Sequence[tuple[Any, Any]]) -> _Batch:
    values: dict[Any, int] = {}
    value_of_slice = [values.setdefault(value, len(values)) for (value, _, _), _ in slices]
    wanted: dict[Any, tuple[list[int], list[int]]] = {}
    for at, (_, needs) in enumerate(slices):
        for statistic, position in needs:
            wanted.setdefault(statistic, ([], []))
            wanted[statistic][0].append(at)
            wanted[statistic][1].append(position)
    levels = [level for (_, level, _), _ in slices]
    windows = np.array([window or np.inf for (_, _, window), _ in slices])
    return _Batch(table, category, list(values), np.array(value_of_slice), levels, windows, wanted)
