"""What can be aggregated in a one-to-many table: its values, categories and windows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from autoflow.related.cells import CellReader, is_identifier
from autoflow.related.features import Aggregate, Column
from autoflow.related.links import owner_of
from autoflow.related.tables import LinkedTables
from autoflow.related.windows import derive_windows

# What is aggregated twice is kept small, since the outer aggregates multiply it.
_MOST_INNER_VALUES = 4
_MOST_INNER_LEVELS = 8


@dataclass(frozen=True, eq=False)
class ChildTable:
    """A one-to-many table, with the columns of its lookups and the aggregates of its children."""

    name: str
    values: list[Column | Aggregate]
    # Each category column's common levels, the commonest first.
    categories: dict[Column, list[str]]
    has_time: bool = False
    in_dates: bool = False
    # The windows that suit its times, the shortest first.
    windows: tuple[float, ...] = ()


def describe_child(
    name: str, tables: LinkedTables, readers: Mapping[str, CellReader]
) -> ChildTable:
    links = tables.links
    owned = [table for table in links if owner_of(table, links) == name]
    values: list[Column | Aggregate] = []
    categories = {}
    for table in [name, *(table for table in owned if links[table].is_lookup)]:
        reader = readers[table]
        keys = {
            key.parent_label for link in links.values() if link.parent == table for key in link.keys
        }
        for label, profile in reader.profiles.items():
            if profile.kind == "num" and label not in keys and not is_identifier(profile):
                values.append(Column(table, label))
            if label in reader.categories and profile.cardinality > 1:
                categories[Column(table, label)] = reader.categories[label].levels
    for table in owned:
        if not links[table].is_lookup:
            values += _inner_aggregates(describe_child(table, tables, readers))
    if (time := links[name].time) is None:
        return ChildTable(name, values, categories)
    children = tables.children(name)
    assert children.times is not None and tables.cutoffs is not None
    windows = derive_windows(
        children.rows, children.times, children.owner_keys, tables.cutoffs, time.holds_dates
    )
    return ChildTable(name, values, categories, True, time.holds_dates, windows)


def _inner_aggregates(child: ChildTable) -> Iterator[Aggregate]:
    yield Aggregate(child.name, "count")
    for value in child.values[:_MOST_INNER_VALUES]:
        yield from (Aggregate(child.name, statistic, value) for statistic in ("sum", "mean", "max"))
    for rank in range(_MOST_INNER_LEVELS):
        for category, levels in child.categories.items():
            if rank < len(levels):
                yield Aggregate(child.name, "count", category=category, level=levels[rank])
