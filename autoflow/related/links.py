"""How related tables hang together: what the user says of each, and what a model keeps of it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import pandas as pd

from autoflow.manager.frames import locate
from autoflow.manager.profile import BUILT_IN_GROUPS, GROUP_ALIASES
from autoflow.records import record
from autoflow.related.times import TimeColumn
from hdl.edges import SOURCE, TARGET
from hdl.errors import nearest

MAIN = "main"
_RESERVED_NAMES = frozenset({MAIN, SOURCE, TARGET, "extra", *BUILT_IN_GROUPS, *GROUP_ALIASES})


@dataclass(frozen=True, eq=False)
class Related:
    """A table that belongs to the main table, or to another related table.

    Parameters
    ----------
    table : table, or the path of a CSV, TSV, Parquet or xlsx file
    on : column name, list of names, or dict
        The key. A dict goes from the parent's column names to this table's.
    time : column name, optional
        When each row became known. A row counts only if its time is strictly before the main
        row's `time_column`.
    to : str, optional
        The name of its parent in `related`. By default, the main table.

    Examples
    --------
    >>> Related("orders.csv", on={"id": "customer_id"}, time="ordered_at")
    Related(on={'id': 'customer_id'}, time='ordered_at', to=None)
    """

    table: Any = field(repr=False)
    on: Any
    time: Any = None
    to: str | None = None

    def __post_init__(self) -> None:
        is_names = isinstance(self.on, Mapping | list | tuple | str | int)
        if not is_names or not self._keys or not all(map(_is_name, sum(self._keys, ()))):
            raise ValueError(
                "`on` is a column's name, a list of names, or a dict from the parent's names to "
                f"the table's own; not {self.on!r:.80}."
            )
        if self.time is not None and not _is_name(self.time):
            raise ValueError("`time` is the name of one of the table's columns, not its values.")
        if not isinstance(self.to, str | None):
            raise ValueError("`to` is the name that the parent has in `related`, not the table.")

    @property
    def _keys(self) -> list[tuple[Hashable, Hashable]]:
        """Each key column's name in the parent and in this table."""
        if isinstance(self.on, Mapping):
            return list(self.on.items())
        names = self.on if isinstance(self.on, list | tuple) else [self.on]
        return [(name, name) for name in names]


@record("table key")
@dataclass(frozen=True)
class Key:
    """One column of a key: its label on each side, and how the two are compared."""

    parent_label: Hashable
    label: Hashable
    # "number", "text" or "date".
    kind: str


@record("table link")
@dataclass(frozen=True)
class Link:
    """How one related table joins its parent."""

    parent: str
    keys: tuple[Key, ...]
    time: TimeColumn | None
    # Whether it has no time and at most one row for each key.
    is_lookup: bool


def path_to(name: str, links: Mapping[str, Link]) -> list[str]:
    """The related tables from the main table down to `name`."""
    return [] if name == MAIN else [*path_to(links[name].parent, links), name]


def owner_of(name: str, links: Mapping[str, Link]) -> str:
    """The table for whose rows the table `name` is looked up or aggregated.

    That is its nearest ancestor that is no lookup. A table with a time is always aggregated for the
    main rows, because only they have a cut-off.
    """
    if links[name].time:
        return MAIN
    ancestors = path_to(links[name].parent, links)
    return next((table for table in reversed(ancestors) if not links[table].is_lookup), MAIN)


def parents_first(related: Any) -> dict[str, Related]:
    """Check the `related` argument of `fit`, and put each table after its parent."""
    if not isinstance(related, Mapping):
        raise ValueError(
            "related is a dict from names to tables, such as "
            f"{{'orders': Related(orders, on='customer_id')}}; not a {type(related).__name__}."
        )
    for name, table in related.items():
        _check_name(name, related)
        if not isinstance(table, Related):
            raise ValueError(
                f"Related table {name!r}: fit needs its key. Pass Related(table, on='column')."
            )
        if table.to not in (None, MAIN, *related):
            raise ValueError(
                f"Related table {name!r}: to={table.to!r} names no table. "
                f"{nearest(table.to, related)} Leave `to` out for the main table."
            )
    parents = {name: [table.to or MAIN] for name, table in related.items()}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise ValueError(
            f"Related tables {' -> '.join(map(repr, error.args[1]))} form a cycle. Following `to` "
            "must lead to the main table, so leave it out for one of them."
        ) from None
    return {name: related[name] for name in order if name != MAIN}


def column_of(frame: pd.DataFrame, label: Hashable, table: str, role: str) -> pd.Series:
    """A column of the table called `table`. `role` says what it is needed as."""
    if label in frame.columns:
        return frame[label]
    position = locate(frame, [label])[0]
    if position is None:
        subject = "The main table" if table == MAIN else f"Related table {table!r}"
        raise ValueError(
            f"{subject} has no column {label!r}, which is {role}. {nearest(label, frame.columns)}"
        )
    return frame.iloc[:, position]


def describe(table: str) -> str:
    return "the main table" if table == MAIN else f"table {table!r}"


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    """Put the table's name in front of an error from the reader."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Related table {name!r}: {error}") from error


def _is_name(name: Any) -> bool:
    return name is not None and isinstance(name, Hashable)


def _check_name(name: Any, related: Mapping[Any, Any]) -> None:
    """A table's name is also a node in HDL and a table in SQL, where case does not count."""
    if not isinstance(name, str) or not name or name != name.strip() or "," in name or "->" in name:
        raise ValueError(
            f"Related table {name!r}: a name is a string with no comma, no '->' and no space at "
            "its ends. Rename it."
        )
    if name in _RESERVED_NAMES or name.lower() == MAIN:
        raise ValueError(
            f"Related table {name!r}: the workflow space has a node of that name. Rename it."
        )
    if sum(str(other).lower() == name.lower() for other in related) > 1:
        raise ValueError(f"Related table {name!r}: another name differs only in case. Rename one.")
