"""Tables whose cells come from several rows, which is how a column's part is found."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from autoflow.manager.schema import Schema
from autoflow.manager.table import Table

Predict = Callable[[Table], np.ndarray]

_CELLS_AT_ONCE = 2_000_000


def mixed(table: Table, sources: np.ndarray) -> Table:
    """A table in which each cell comes from the row that `sources` names for it."""
    parts = np.split(sources, np.cumsum([len(block.columns) for block in table.blocks]), axis=1)
    blocks = (
        block._replace(values=np.take_along_axis(block.values, part, 0))
        for block, part in zip(table.blocks, parts)
    )
    return Table(tuple(blocks), len(sources))


def predict_swapped(
    predict: Predict, table: Table, rows: np.ndarray, columns: np.ndarray, donors: np.ndarray
) -> np.ndarray:
    """For each of `rows`, the prediction when its cell in one of `columns` is its donor's."""
    every = np.arange(len(table.columns))
    return np.vstack(
        [
            predict(
                mixed(table, np.where(every == columns[p, None], donors[p, None], rows[p, None]))
            )
            for p in slices(len(rows), len(every))
        ]
    )


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Parts of so many rows that are small enough to hold."""
    step = max(1, _CELLS_AT_ONCE // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))


def stacked(schema: Schema, top: Table, bottom: Table) -> Table:
    """The rows of two tables that the schema has read. Each numbered its unseen levels alone."""
    blocks = []
    for upper, lower in zip(top.blocks, bottom.blocks):
        values, levels = np.vstack([upper.values, lower.values]), []
        for at, (ours, theirs) in enumerate(zip(upper.levels, lower.levels)):
            known = len(schema.codebooks[upper.columns[at].name].levels)
            codes = values[top.rows :, at]
            codes[codes >= known] += len(ours) - known
            # A model of format 1 spells only the known levels that a table holds.
            spelled = np.where(ours[:known] == "", theirs[:known], ours[:known])
            levels.append(np.concatenate([spelled, ours[known:], theirs[known:]]))
        blocks.append(upper._replace(values=values, levels=tuple(levels)))
    return Table(tuple(blocks), top.rows + bottom.rows)
