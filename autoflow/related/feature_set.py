"""The features that a model makes from related tables, and how it makes them for new rows."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoflow.records import record
from autoflow.related.aggregation import Aggregation
from autoflow.related.batches import rounded
from autoflow.related.cells import CellReader
from autoflow.related.features import (
    STATISTICS,
    Age,
    Aggregate,
    Column,
    Feature,
    parts_of,
    tables_of,
)
from autoflow.related.links import MAIN, Link, Related, naming_table, path_to
from autoflow.related.tables import LinkedTables
from autoflow.related.times import TimeColumn
from hdl.errors import nearest


@record("related features")
@dataclass(frozen=True, eq=False)
class RelatedFeatures:
    """Holds definitions only, and no row of any table."""

    # Each table comes after its parent.
    links: dict[str, Link]
    readers: dict[str, CellReader]
    cutoff: TimeColumn | None
    features: dict[str, Feature]
    # The tables of which each row belonged to many main rows at fit, such as a city's weather.
    shared_tables: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, tables: LinkedTables, readers: dict[str, CellReader], features: dict[str, Feature]
    ) -> RelatedFeatures:
        shared = tuple(name for name in tables.links if tables.is_shared(name))
        return cls(dict(tables.links), readers, tables.cutoff, features, shared)

    @cached_property
    def needed_links(self) -> dict[str, Link]:
        """The tables that the features read, with those on the way to them."""
        read = {table for feature in self.features.values() for table in tables_of(feature)}
        needed = {table for name in read for table in path_to(name, self.links)}
        return {name: link for name, link in self.links.items() if name in needed}

    @property
    def in_dates(self) -> bool:
        return self.cutoff is None or self.cutoff.holds_dates

    def is_looked_up(self, table: str) -> bool:
        """Whether each main row has at most one row in the table."""
        return all(self.links[name].is_lookup for name in path_to(table, self.links))

    def changes_with_history(self, name: str) -> bool:
        """Whether the column is a feature that is bound to change as its table's history grows."""
        feature = self.features.get(name)
        return (
            isinstance(feature, Aggregate)
            and self.links[feature.table].time is not None
            and feature.window is None
            and feature.statistic not in ("mean", "last")
        )

    def keeping(self, names: Collection[str]) -> RelatedFeatures:
        kept = {name: feature for name, feature in self.features.items() if name in names}
        return replace(self, features=kept)

    def compute(self, main: pd.DataFrame, related: Any) -> pd.DataFrame:
        """The features of the rows of `main`, under its index."""
        return self.from_tables(self._linked(main, related))

    def compute_row(self, main: pd.DataFrame, related: Any) -> dict[str, Any]:
        """The features of a table of one row, without the cost of a DataFrame."""
        tables = self._linked(main, related)
        aggregation = Aggregation(tables, self.readers, self.in_dates)
        row = dict(zip(self._by_kind[0], self._aggregates(aggregation)[:, 0].tolist()))
        lookups: dict[str, dict[str, Hashable]] = {}
        for name, feature in self._by_kind[2].items():
            if isinstance(feature, Age):
                row[name] = aggregation.age(feature)[0]
            else:
                lookups.setdefault(feature.table, {})[name] = feature.label
        for table, labels in lookups.items():
            row.update(zip(labels, tables.looked_up_cells(table, list(labels.values()))))
        return row

    def from_tables(self, tables: LinkedTables) -> pd.DataFrame:
        aggregation = Aggregation(tables, self.readers, self.in_dates)
        aggregates = self._aggregates(aggregation)
        looked_up = {
            name: aggregation.age(f) if isinstance(f, Age) else aggregation.looked_up(f)
            for name, f in self._by_kind[2].items()
        }
        frame = pd.DataFrame(aggregates.T, columns=self._by_kind[0], copy=False)
        if looked_up:
            frame = pd.concat([pd.DataFrame(looked_up), frame], axis=1)
        frame.index = tables.frames[MAIN].index
        return frame

    def _linked(self, main: pd.DataFrame, related: Any) -> LinkedTables:
        tables = LinkedTables({MAIN: main} | self._frames(related), self.needed_links, self.cutoff)
        tables.warn_of_unmatched_keys()
        return tables

    def _aggregates(self, aggregation: Aggregation) -> np.ndarray:
        """The shape is (features, rows)."""
        values = aggregation.aggregates(self._by_kind[1])
        # A few features at a time, so that a large table is not copied.
        step = max(1, 100_000 // max(1, values.shape[1]))
        for start in range(0, len(values), step):
            values[start : start + step] = rounded(values[start : start + step])
        return values

    def check_saved(self) -> None:
        known = [MAIN]
        for name, link in self.links.items():
            if link.parent not in known or name in known or name not in self.readers:
                raise ValueError(f"related table {name!r} does not come after its parent.")
            if not link.keys or (link.time and not self.cutoff):
                raise ValueError(f"related table {name!r} lacks its key or its cut-off.")
            known.append(name)
        for name, feature in self.features.items():
            if not isinstance(feature, Feature) or not all(map(self._can_make, parts_of(feature))):
                raise ValueError(f"the feature {name!r} cannot be made from the related tables.")

    def _can_make(self, part: Feature) -> bool:
        if isinstance(part, Age):
            return part.column.label in self.readers[part.column.table].dates
        if part.table not in self.links:
            return False
        if isinstance(part, Column):
            return part.label in self.readers[part.table].profiles
        return part.statistic in STATISTICS or callable(part.function)

    @cached_property
    def _by_kind(self) -> tuple[list[str], list[Aggregate], dict[str, Column | Age]]:
        """The aggregates' names, the aggregates, and the features that are looked up."""
        aggregates = {name: f for name, f in self.features.items() if isinstance(f, Aggregate)}
        others = {name: f for name, f in self.features.items() if not isinstance(f, Aggregate)}
        return list(aggregates), list(aggregates.values()), others

    def _frames(self, related: Any) -> dict[str, pd.DataFrame]:
        if isinstance(related, Mapping):
            for name in related.keys() - self.links.keys():
                hint = nearest(name, self.links)
                raise ValueError(f"The model has no related table {name!r}. {hint}")
        check_tables_are_given(related, list(self.needed_links))
        frames = {}
        for name in self.needed_links:
            with naming_table(name):
                frames[name] = self._frame(name, related[name])
        return frames

    def _frame(self, name: str, table: Any) -> pd.DataFrame:
        schema, link = self.readers[name].schema, self.links[name]
        if isinstance(table, Related):
            _check_same_link(table, link)
            table = table.table
        # An empty list of records names no column.
        if (
            isinstance(table, list | pd.DataFrame)
            and not len(table)
            and not len(getattr(table, "columns", ()))
        ):
            return pd.DataFrame(np.empty((0, len(schema.labels))), columns=list(schema.labels))
        return schema.frame(table)


def check_tables_are_given(related: Any, needed: list[str]) -> None:
    example = "related={" + ", ".join(f"{name!r}: ..." for name in needed) + "}"
    if not isinstance(related, Mapping | None):
        raise ValueError(f"Pass a dict of tables, {example}; not a {type(related).__name__}.")
    if missing := [name for name in needed if (related or {}).get(name) is None]:
        raise ValueError(
            f"The model needs the related table {' and '.join(map(repr, missing))}, and keeps no "
            f"row of it. Pass {example}."
        )


def _check_same_link(given: Related, link: Link) -> None:
    keys = [(key.parent_label, key.label) for key in link.keys]
    time = link.time and link.time.label
    if (
        {(str(a), str(b)) for a, b in given._keys} != {(str(a), str(b)) for a, b in keys}
        or str(given.time or time) != str(time)
        or (given.to or link.parent) != link.parent
    ):
        raise ValueError(
            f"it was fitted with on={dict(keys)!r}, time={time!r} and to={link.parent!r}, which "
            "cannot change. Pass the table alone, with its columns under those names."
        )
