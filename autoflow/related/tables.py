"""The related tables of some main rows, matched by key and cut at the cut-offs."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.frames import as_row, locate
from autoflow.manager.profiling import plain_number_batches
from autoflow.related import keys
from autoflow.related.arrays import Cells, cells_of, spread
from autoflow.related.keys import Match
from autoflow.related.links import MAIN, Link, column_of, describe, owner_of
from autoflow.related.ranges import SortedRows
from autoflow.related.times import TimeColumn, carries_zone

# Joining a table with a time to a parent whose key repeats may give at most this many rows.
MAX_JOINED_ROWS = 30_000_000
# Fewer keys than this may well all be new, so it is no surprise if none of them matches.
_FEW_KEYS = 20
_MANY_MAIN_ROWS = 100
_ALL = slice(None)


class _Visible(NamedTuple):
    """The rows of one table that some main row can see."""

    # Their positions in the table. The first rows, such as those of a log, need no copy.
    positions: np.ndarray | slice
    times: np.ndarray | None
    # For each key, the latest cut-off among the main rows that it belongs to.
    latest_cutoffs: np.ndarray | None
    # The parent's visible rows against them.
    match: Match

    def where(self, is_kept: np.ndarray) -> _Visible:
        count = np.count_nonzero(is_kept)
        rows = slice(count) if is_kept[:count].all() else np.flatnonzero(is_kept)
        return _Visible(
            self.among(rows),
            None if self.times is None else self.times[rows],
            self.latest_cutoffs,
            self.match._replace(children=self.match.children[rows]),
        )

    def among(self, rows: np.ndarray | slice) -> np.ndarray | slice:
        """The positions in the table of some of these rows."""
        return rows if isinstance(self.positions, slice) else self.positions[rows]


@dataclass(frozen=True, eq=False)
class Children:
    """The visible rows of a one-to-many table, sorted by the key of their owner and by time."""

    rows: SortedRows
    # `rows.order` points into these: each row's position among the visible rows, and its time.
    positions: np.ndarray | None
    times: np.ndarray | None
    # A key below `n_keys` for each visible row of the owner.
    owner_keys: np.ndarray
    n_keys: int


class LinkedTables:
    """Gives the rows that the main rows can see, and never any other.

    A row is visible if its key matches a visible row of its parent, and its time, if it has one,
    is before a cut-off of that key. Positions in this class count visible rows only.
    """

    def __init__(
        self,
        frames: Mapping[str, pd.DataFrame],
        links: Mapping[str, Link],
        cutoff: TimeColumn | None,
    ) -> None:
        """`frames` include the main table, and `links` come after their parents."""
        self.frames, self.links = frames, links
        self._columns: dict[tuple[str, Hashable], Cells] = {}
        self.cutoffs = None if cutoff is None else self._read_cutoffs(cutoff)
        self.cutoff = cutoff
        # Each main row is its own key.
        each = np.arange(len(frames[MAIN]))
        self._visible = {MAIN: _Visible(_ALL, None, self.cutoffs, Match(each, each, len(each)))}
        # The tables with rows whose keys all fail to match, each with the message that says so.
        self.unmatched: dict[str, str] = {}
        self._children: dict[str, Children] = {}
        self._looked_up: dict[tuple[str, str], np.ndarray] = {}
        for name in links:
            self._visible[name] = self._find_visible(name)

    def warn_of_unmatched_keys(self) -> None:
        for name, message in self.unmatched.items():
            if self._visible[name].match.n_keys >= _FEW_KEYS:
                warnings.warn(message, DataWarning, stacklevel=2)

    def n_rows(self, table: str) -> int:
        return len(self._visible[table].match.children)

    def keys(self, table: str) -> np.ndarray:
        """The code of each row's key to its parent."""
        return self._visible[table].match.children

    def is_shared(self, table: str) -> bool:
        """Whether a typical row of the table belongs to many main rows."""
        if self.links[table].is_lookup or owner_of(table, self.links) != MAIN:
            return False
        children = self.children(table)
        main_rows = np.bincount(children.owner_keys, minlength=children.n_keys)[children.rows.keys]
        return bool(main_rows.sum() > _MANY_MAIN_ROWS * len(main_rows))

    def column(
        self,
        table: str,
        label: Hashable,
        role: str = "one that the model reads",
        rows: np.ndarray | None = None,
    ) -> Cells:
        """The cells of all visible rows, or of some `rows` among them."""
        cells = self._cells(table, label, role)
        visible = self._visible[table]
        return _take(cells, visible.positions if rows is None else visible.among(rows))

    def plain_numbers(
        self, table: str, labels: Sequence[Hashable]
    ) -> Iterator[tuple[Hashable, np.ndarray]]:
        """Of these columns, those with a NumPy dtype of numbers, as floats of the visible rows."""
        frame, rows = self.frames[table], self._visible[table].positions
        found = {at: label for at, label in zip(locate(frame, labels), labels) if at is not None}
        for positions, numbers in plain_number_batches(frame, found):
            yield from zip((found[at] for at in positions.tolist()), numbers[rows].T)

    def looked_up_cells(self, table: str, labels: Sequence[Hashable]) -> list[Any]:
        """The first main row's cells in the lookup `table`, without a Series for each column."""
        frame, rows = self.frames[table], self.looked_up(table, MAIN)
        assert rows is not None
        columns = locate(frame, labels)
        if None in columns:
            self.column(table, labels[columns.index(None)])  # This raises, and names the column.
        if rows[0] < 0:
            return [None] * len(labels)
        row = as_row(frame if len(frame) == 1 else frame.iloc[self._visible[table].among(rows[:1])])
        assert row is not None
        return [row[1][at] for at in columns if at is not None]

    def _cells(self, table: str, label: Hashable, role: str) -> Cells:
        if (table, label) not in self._columns:
            self._columns[table, label] = cells_of(
                column_of(self.frames[table], label, table, role)
            )
        return self._columns[table, label]

    def looked_up(self, table: str, base: str) -> np.ndarray | None:
        """For each row of `base`, its row in the lookup `table`, or -1. None for itself."""
        if table == base:
            return None
        if (table, base) not in self._looked_up:
            match = self._visible[table].match
            row_of_key = np.full(match.n_keys, -1)
            row_of_key[match.children] = np.arange(len(match.children))
            parents = self.looked_up(self.links[table].parent, base)
            self._looked_up[table, base] = spread(row_of_key[match.parents], parents, -1)
        return self._looked_up[table, base]

    def children(self, table: str) -> Children:
        if table not in self._children:
            self._children[table] = self._joined(table, owner_of(table, self.links))
        return self._children[table]

    def _joined(self, table: str, owner: str) -> Children:
        """The rows of `table` under the keys of `owner`, which may be several hops above it."""
        visible, parent = self._visible[table], self.links[table].parent
        match = visible.match
        if self._is_one_row_each(parent, owner):
            owner_keys = spread(match.parents, self.looked_up(parent, owner), match.n_keys)
            rows = SortedRows.of(match.children, visible.times)
            return Children(rows, None, visible.times, owner_keys, match.n_keys + 1)
        above = self._joined(parent, owner)
        parents = above.rows.order
        own = SortedRows.of(match.children)
        ranges = own.ranges(spread(match.parents, above.positions, 0)[parents])
        if ranges.lengths.sum() > max(MAX_JOINED_ROWS, 2 * len(match.children)):
            raise ValueError(
                f"Related table {table!r}: many rows of {parent!r} share each of its keys, so "
                f"keeping the cut-off needs {ranges.lengths.sum():,} joined rows; the limit is "
                f"{MAX_JOINED_ROWS:,}. Link it to the main table, or pass fewer rows at a time."
            )
        positions = own.order[ranges.positions()]
        # A joined row is known once all the rows that it is made of are.
        known = [] if visible.times is None else [visible.times[positions]]
        if above.times is not None:
            known.append(np.repeat(above.times[parents], ranges.lengths))
        times = np.max(known, axis=0) if known else None
        rows = SortedRows.of(np.repeat(above.rows.keys, ranges.lengths), times)
        return Children(rows, positions, times, above.owner_keys, above.n_keys)

    def _is_one_row_each(self, table: str, owner: str) -> bool:
        if table == owner:
            return True
        link = self.links[table]
        return link.is_lookup and self._is_one_row_each(link.parent, owner)

    def _find_visible(self, name: str) -> _Visible:
        link, match = self.links[name], self._match(name)
        visible = _Visible(_ALL, None, None, match).where(match.children >= 0)
        if (parent := self._visible[link.parent]).latest_cutoffs is not None:
            latest = np.full(match.n_keys, -np.inf)
            np.maximum.at(latest, match.parents, parent.latest_cutoffs[parent.match.children])
            visible = visible._replace(latest_cutoffs=latest)
        if link.time is not None:
            times = self._read_times(name, link.time, visible.positions)
            visible = visible._replace(times=times).where(times < latest[visible.match.children])
        if link.is_lookup and np.bincount(visible.match.children, minlength=1).max() > 1:
            raise ValueError(
                f"Related table {name!r} had one row for each {_key_names(link)} at fit, but now "
                "has several. Drop the duplicates, or fit again."
            )
        return visible

    def _match(self, name: str) -> Match:
        link, frame = self.links[name], self.frames[name]
        role = f"the key of {name!r}"
        parents = [self.column(link.parent, key.parent_label, role) for key in link.keys]
        children = [self._cells(name, key.label, "its key") for key in link.keys]
        kinds = [
            keys.common_kind(parent, child) if key.kind == keys.TEXT else key.kind
            for key, parent, child in zip(link.keys, parents, children)
        ]
        match = keys.match(parents, children, kinds)
        if len(frame) and len(match.parents) and match.children.max() < 0:
            for key, *columns in zip(link.keys, parents, children, kinds):
                if cause := keys.why_no_match(*columns):
                    raise ValueError(f"Related table {name!r}: the key {key.label!r} {cause}")
            self.unmatched[name] = (
                f"Related table {name!r}: its key {_key_names(link)} matches nothing in "
                f"{describe(link.parent)}. It starts with {_first(children)}, and the parent's "
                f"with {_first(parents)}. Check that both are the same key, spelt alike."
            )
        return match

    def _read_cutoffs(self, cutoff: TimeColumn) -> np.ndarray:
        cells = self._cells(MAIN, cutoff.label, "the cut-off")
        times, self._cutoff_has_zone = cutoff.read(cells), carries_zone(cells, cutoff.style)
        if missing := int(np.isnan(times).sum()):
            raise ValueError(
                f"The cut-off {cutoff.label!r} is missing or unreadable in {missing:,} rows, so it "
                "is not known which related rows they may see. Fill it in."
            )
        return times

    def _read_times(self, name: str, time: TimeColumn, rows: np.ndarray | slice) -> np.ndarray:
        assert self.cutoff is not None
        cells = self._cells(name, time.label, "its time")
        own, main = carries_zone(cells, time.style), self._cutoff_has_zone
        if {own, main} == {True, False}:
            pair = f"its time {time.label!r}", f"the cut-off {self.cutoff.label!r}"
            with_zone, without = pair if own else pair[::-1]
            raise ValueError(
                f"Related table {name!r}: {with_zone} has a time zone and {without} has none, so "
                "they cannot be compared. Give both a zone, with .dt.tz_localize, or neither."
            )
        times = time.read(_take(cells, rows))
        if missing := int(np.isnan(times).sum()):
            warnings.warn(
                f"Related table {name!r}: {missing:,} rows have a missing or unreadable "
                f"{time.label!r}. They may be from after the cut-off, so they are left out.",
                DataWarning,
                stacklevel=2,
            )
        return times


def _take(cells: Cells, rows: np.ndarray | slice) -> Cells:
    if isinstance(rows, slice):
        return cells if rows.stop in (None, len(cells)) else cells[rows]
    return cells.take(rows)


def _key_names(link: Link) -> str:
    return " and ".join(repr(key.label) for key in link.keys)


def _first(columns: list[Cells]) -> str:
    return ", ".join(repr(pd.Series(column[:1]).tolist()[0]) for column in columns)
