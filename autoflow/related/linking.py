"""Reads the `related` argument of `fit`, and finds out how its tables are linked."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.frames import as_frame
from autoflow.related import keys
from autoflow.related.arrays import cells_of
from autoflow.related.cells import CellReader
from autoflow.related.links import MAIN, Key, Link, Related, column_of, naming_table, parents_first
from autoflow.related.tables import LinkedTables
from autoflow.related.times import TimeColumn
from autoflow.warning_filters import silenced


def link_tables(
    main: pd.DataFrame, related: Any, time_column: Hashable | None, time_kind: str | None = None
) -> tuple[LinkedTables, dict[str, CellReader]]:
    """Link the training tables, and learn how to read their cells. Any fault is raised here.

    `time_kind` is "date" or "num", if it is known which `time_column` holds.
    """
    cutoff = None
    if time_column is not None:
        # The main table's own reader warns of what is doubtful in it.
        with silenced():
            series = column_of(main, time_column, MAIN, "the cut-off")
            cutoff = TimeColumn.learn(series, time_kind)
    frames, links = {MAIN: main}, {}
    for name, table in parents_first(related).items():
        with naming_table(name):
            frames[name] = as_frame(table.table)
            if not len(frames[name]):
                raise ValueError("it has no rows. Leave it out, or pass the rows.")
        links[name] = _link(name, table, frames, cutoff)
    tables = LinkedTables(frames, links, cutoff)
    for name, link in links.items():
        if name in tables.unmatched:
            raise ValueError(tables.unmatched[name])
        if link.time and not tables.n_rows(name):
            raise ValueError(
                f"Related table {name!r}: no row has its {link.time.label!r} before the cut-off "
                f"{time_column!r}. Check that both are on the same clock."
            )
    readers = {name: CellReader.learn(tables, name) for name in links}
    for name, link in links.items():
        if cutoff and not link.time and not link.is_lookup and link.parent == MAIN:
            _warn_of_unused_dates(readers[name])
    return tables, readers


def _link(
    name: str, table: Related, frames: Mapping[str, pd.DataFrame], cutoff: TimeColumn | None
) -> Link:
    parent, frame = table.to or MAIN, frames[name]
    parents = [
        column_of(frames[parent], own, parent, f"the key of {name!r}") for own, _ in table._keys
    ]
    children = [column_of(frame, own, name, "its key") for _, own in table._keys]
    cells = list(map(cells_of, children))
    kinds = list(map(keys.common_kind, map(cells_of, parents), cells))
    key = tuple(Key(p.name, c.name, kind) for p, c, kind in zip(parents, children, kinds))
    if table.time is None:
        codes = keys.match(cells, cells, kinds).children
        is_unique = np.bincount(codes[codes >= 0], minlength=1).max() <= 1
        return Link(parent, key, None, bool(is_unique))
    if cutoff is None:
        raise ValueError(
            f"Related table {name!r} has time={table.time!r}, but fit has no time_column, so there "
            "is no cut-off. Pass the main table's column that says when each prediction is made."
        )
    series = column_of(frame, table.time, name, "its time")
    with naming_table(name):
        time = TimeColumn.learn(series)
    if time.holds_dates != cutoff.holds_dates:
        kinds = ["dates", "numbers"] if time.holds_dates else ["numbers", "dates"]
        raise ValueError(
            f"Related table {name!r}: its time {time.label!r} holds {kinds[0]}, but the cut-off "
            f"{cutoff.label!r} holds {kinds[1]}. Convert one of them."
        )
    if {time.day_and_month, cutoff.day_and_month} == {"dm", "md"}:
        # A wrong guess would move the cut-off by months, and let later rows in.
        for guessed, dates in ((cutoff, frames[MAIN][cutoff.label]), (time, series)):
            if guessed.reads_both_ways(dates):
                raise ValueError(
                    f"Related table {name!r}: its time {time.label!r} and the cut-off "
                    f"{cutoff.label!r} seem to differ in the order of day and month, but the dates "
                    f"of {guessed.label!r} can be read in two ways. Write them as YYYY-MM-DD, or "
                    "pass a datetime column."
                )
    return Link(parent, key, time, is_lookup=False)


def _warn_of_unused_dates(reader: CellReader) -> None:
    for label in list(reader.dates)[:1]:
        warnings.warn(
            f"Related table {reader.table!r} has dates in {label!r} but no `time`, so rows from "
            f"after the cut-off count too. If rows are added over time, pass time={label!r}.",
            DataWarning,
            stacklevel=2,
        )
