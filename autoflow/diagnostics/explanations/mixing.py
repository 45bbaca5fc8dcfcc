"""Builds rows from the cells of several rows, to measure what a single column does."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from autoflow.manager.schema import Schema
from autoflow.manager.table import Table

Predict = Callable[[Table], np.ndarray]

_CELLS_AT_ONCE = 2_000_000
_SCREENED_GROUPS, _SCREENED_ROWS = 100, 24


def mixed(table: Table, sources: np.ndarray) -> Table:
    """Take each cell from the row of `table` that `sources`, of shape (rows, columns), names."""
    parts = np.split(sources, np.cumsum([len(block.columns) for block in table.blocks]), axis=1)
    blocks = (
        block._replace(values=np.take_along_axis(block.values, part, 0))
        for block, part in zip(table.blocks, parts)
    )
    return Table(tuple(blocks), len(sources))


def predict_swapped(
    predict: Predict, table: Table, rows: np.ndarray, columns: np.ndarray, donors: np.ndarray
) -> np.ndarray:
    """Predict `rows[i]` with its cell in `columns[i]` taken from `donors[i]`, for every i."""
    positions, predictions = np.arange(len(table.columns)), []
    for part in slices(len(rows), len(positions)):
        is_swapped = positions == columns[part, None]
        sources = np.where(is_swapped, donors[part, None], rows[part, None])
        predictions.append(predict(mixed(table, sources)))
    return np.vstack(predictions)


def strongest_columns(predict: Predict, table: Table, most: int) -> np.ndarray:
    """Return the positions of at most `most` columns that move the predictions most.

    A wide table cannot afford predictions for each column. So groups of columns are swapped
    together, and each round keeps the third of the groups that changed the predictions most.
    """
    candidates, random = np.arange(len(table.columns)), np.random.default_rng(0)
    while len(candidates) > most:
        rows, donors = random.integers(table.rows, size=(2, _SCREENED_ROWS, 1))
        unchanged = predict(table.take(rows[:, 0]))
        groups = np.array_split(random.permutation(candidates), _SCREENED_GROUPS)
        changes = []
        for part in slices(len(groups), _SCREENED_ROWS * len(table.columns)):
            sources = [
                np.where(np.isin(np.arange(len(table.columns)), group), donors, rows)
                for group in groups[part]
            ]
            predicted = np.split(predict(mixed(table, np.vstack(sources))), len(sources))
            changes += [np.abs(each - unchanged).sum() for each in predicted]
        ranked = np.concatenate([groups[at] for at in np.argsort(changes, kind="stable")[::-1]])
        candidates = ranked[: max(most, len(ranked) // 3)]
    return np.sort(candidates)


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Split a table of this shape into runs of rows that fit in memory."""
    step = max(1, _CELLS_AT_ONCE // max(1, columns))
    return (slice(start, start + step) for start in range(0, rows, step))


def stacked(schema: Schema, top: Table, bottom: Table) -> Table:
    """Join the rows of two tables, each of which numbered its unseen levels by itself."""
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
