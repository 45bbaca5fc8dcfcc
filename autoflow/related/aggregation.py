"""Computes features from linked tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from autoflow.io.numbers import MISSING_MARKS
from autoflow.related.arrays import Cells, is_plain, spelled, spread
from autoflow.related.batches import Batch, merged
from autoflow.related.cells import CellReader
from autoflow.related.features import Age, Aggregate, Column
from autoflow.related.links import MAIN
from autoflow.related.plan import Distinct, Group, Plan, plan_of
from autoflow.related.ranges import SortedRows
from autoflow.related.tables import LinkedTables
from autoflow.related.times import SECONDS_IN_A_DAY

_CACHED_CELLS = 20_000_000
_MOST_RANGES_AT_ONCE = 1_000_000
# In such a table, a Series for each column costs more than one copy of them all.
_MANY_COLUMNS, _FEW_ROWS = 4, 10_000


class Aggregation:
    """Reads the cells of `tables` with each table's reader, and aggregates them."""

    def __init__(
        self, tables: LinkedTables, readers: Mapping[str, CellReader], in_dates: bool
    ) -> None:
        self.tables, self._readers = tables, readers
        self._time_unit = SECONDS_IN_A_DAY if in_dates else 1.0
        largest = max(map(tables.n_rows, tables.links), default=0)
        n_kept = max(2, _CACHED_CELLS // max(1, largest))
        self._numbers: LRUCache[Any, np.ndarray] = LRUCache(n_kept)
        self._spellings: LRUCache[Column, tuple[np.ndarray, list[str]]] = LRUCache(n_kept)

    def aggregates(self, features: Sequence[Aggregate], owner: str = MAIN) -> np.ndarray:
        """The shape is (features, rows of `owner`)."""
        n_rows = self.tables.n_rows(owner)
        most_spans = min(_MOST_RANGES_AT_ONCE // max(1, n_rows), len(features))
        plan = plan_of(tuple(features), max(1, most_spans))
        self._read_ahead(plan)
        results = np.empty((plan.n_results, n_rows))
        for batch in merged(self._batches(plan)):
            for at, own in batch.compute(plan.statistics, self.tables.cutoffs, self._time_unit):
                results[at] = own
        for statistic, (own, whole) in plan.relative.items():
            if statistic == "is last":
                results[own] = results[own] == results[whole]
            else:
                results[own] /= np.where(results[whole] > 0, results[whole], np.nan)
        return results[: len(features)]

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

    def _read_ahead(self, plan: Plan) -> None:
        """Read a table's values together, where the cache holds them and that saves calls."""
        if sum(map(len, plan.values.values())) > self._numbers.maxsize:
            return
        for (table, source), values in plan.values.items():
            if source is None:
                read: Any = zip(values, self.aggregates(values, table))
            elif len(values) >= _MANY_COLUMNS and len(self.tables.frames[source]) <= _FEW_ROWS:
                plain = self._readers[source].plain_labels
                labels = [value.label for value in values if value.label in plain]
                columns = self.tables.plain_numbers(source, labels)
                read = ((Column(source, label), numbers) for label, numbers in columns)
            else:
                continue
            for value, numbers in read:
                self._numbers[table, value] = self._for_children(numbers, source or table, table)

    def _batches(self, plan: Plan) -> Iterator[Batch]:
        """One for each value of each group."""
        bounds = {table: self._bounds(table, windows) for table, windows in plan.windows.items()}
        for group in plan.groups:
            children, rows = self.tables.children(group.table), self._sorted_rows(group)
            keys = children.owner_keys + np.arange(len(group.levels))[:, None] * children.n_keys
            starts, stops = bounds[group.table]
            ranges = rows.between(keys[group.level_of_span], starts[group.window_of_span], stops)
            if children.times is None:
                times = np.arange(len(rows), dtype=float)
            else:
                times = rows.take(children.times)
            for value, *wanted in group.wanted:
                yield Batch(self._sorted_values(group.table, value, rows), times, ranges, *wanted)

    def _bounds(self, table: str, windows: np.ndarray) -> tuple[np.ndarray, Any]:
        """The ranks in time at which each window starts, and at which all of them stop."""
        children = self.tables.children(table)
        cutoffs = None if children.times is None else self.tables.cutoffs
        return children.rows.bounds(cutoffs, windows[:, None])

    def _sorted_rows(self, group: Group) -> SortedRows:
        """The rows of the group's levels, by level, key and time."""
        children, category = self.tables.children(group.table), group.category
        if category is None:
            return children.rows
        codes = self._readers[category.table].categories[category.label].codes
        places = {codes[str(level)]: at for at, level in enumerate(group.levels)}
        positions, texts = self._spelled(category)
        # Only the spellings that the codebook lists match, as in the SQL.
        of_texts = [places.get(codes.get(text, -1), -1) for text in texts]
        levels = np.array([*of_texts, -1], np.int16)[positions]
        levels = self._for_children(levels, category.table, group.table, np.int16(-1))
        return children.rows.by_category(levels, children.n_keys)

    def _sorted_values(self, table: str, value: Any, rows: SortedRows) -> np.ndarray:
        if value is None:
            return np.ones(len(rows))
        if not isinstance(value, Distinct):
            if (numbers := self._numbers.get((table, value))) is None:
                numbers = self._numbers[table, value] = self._read_numbers(table, value)
            return rows.take(numbers)
        positions, texts = self._spelled(value.column)
        distinct: dict[str, int] = dict.fromkeys(MISSING_MARKS, -1)
        codes = np.array([*(distinct.setdefault(text, len(distinct)) for text in texts), -1])
        codes = rows.take(self._for_children(codes[positions], value.column.table, table, -1))
        is_repeat = pd.Index(rows.keys * (len(distinct) + 1) + codes + 1).duplicated()
        return (~is_repeat & (codes >= 0)).astype(float)

    def _spelled(self, column: Column) -> tuple[np.ndarray, list[str]]:
        if column not in self._spellings:
            self._spellings[column] = spelled(self.tables.column(*column))
        return self._spellings[column]

    def _read_numbers(self, table: str, value: Column | Aggregate) -> np.ndarray:
        """A value for each row of `self.tables.children(table)`."""
        if isinstance(value, Aggregate):
            return self._for_children(self.aggregates([value], table)[0], table, table)
        numbers = self._readers[value.table].numbers(self.tables.column(*value), value.label)
        return self._for_children(numbers, value.table, table)

    def _for_children(
        self, cells: np.ndarray, source: str, table: str, missing: Any = np.nan
    ) -> Any:
        """Bring the cells of `source`, which is `table` or its lookup, to its joined rows."""
        cells = spread(cells, self.tables.looked_up(source, table), missing)
        return spread(cells, self.tables.children(table).positions, missing)
