"""Shapley contributions, estimated from sampled permutations of the columns.

Each permutation leads from a background row to the explained row by replacing one cell at a time,
and credits each column with the change in the prediction, so its credits add up exactly. All rows
share the permutations, which makes a row's contributions the same alone and in any batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics.columns import numbers_of, shuffled_sample
from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.explanations.background import drawn_rows, representatives
from autoflow.diagnostics.explanations.mixing import Predict, mixed, slices, stacked
from autoflow.manager.table import Table
from autoflow.model.model import Model

_PREDICTIONS_PER_ROW = 1_500
_MIN_PERMUTATIONS, _MAX_PERMUTATIONS = 4, 128
# A background of up to this many rows is used whole, however few permutations are asked for.
_SMALL_BACKGROUND = 20
# The representatives of a larger background are chosen among this many of its rows and cells.
_MAX_POOL_ROWS, _MAX_POOL_CELLS = 5_000, 400_000
_PREDICTIONS_AT_ONCE = 16_000


class Contributions(NamedTuple):
    # Of shape (rows, len(columns)).
    values: np.ndarray
    # The positions of the explained columns in the table.
    columns: np.ndarray
    # For each row: where its contributions start, where they end, and which output that is.
    baselines: np.ndarray
    predictions: np.ndarray
    outputs: np.ndarray


class _Permutations(NamedTuple):
    # The background row of each, of shape (permutations,).
    starts: np.ndarray
    # The order in which each replaces the cells, of shape (permutations, columns).
    orders: np.ndarray


def contributions(
    model: Model,
    predict: Predict,
    summary: Summary | None,
    table: Table,
    background: Table | None,
    output: int | None,
    n_permutations: int | None,
    advance: Callable[[int], None],
) -> Contributions:
    """Explain the `output`, a position in the classes. None explains each row's predicted class.

    A classifier's time column is no reason for a decision. Each row is compared with background
    rows that are given its own time, so the time's effect is part of the row's baseline.
    """
    if background is not None:
        pool = background.take(
            np.sort(shuffled_sample(background, _MAX_POOL_ROWS, _MAX_POOL_CELLS))
        )
    else:
        # With no summary there is only a row of missing values, which are read as typical ones.
        pool = drawn_rows(model.schema, summary) if summary else model.blank_row()
    n_permutations = n_permutations or _affordable_permutations(summary, len(table.columns))
    n_pairs = math.ceil(n_permutations / 2)
    time_column = None if model.classes is None else model.task.time_column
    is_held = np.array([column.name == time_column for column in table.columns], bool)
    predicted, of_pool = predict(table), predict(pool)
    outputs = model.blend.decide(predicted) if output is None else np.full(table.rows, output)
    predictions = predicted[np.arange(table.rows), outputs]
    values, baselines = np.zeros((table.rows, len(table.columns))), np.zeros(table.rows)
    for explained in np.unique(outputs).tolist():
        # Two classes share their background rows, so that their contributions are opposite.
        guide = model.task.positive if model.task.n_classes == 2 else explained
        starts, scores = np.arange(pool.rows), of_pool[:, explained]
        if background is None and summary:
            base_rate, count = summary.base_rate[guide], min(n_pairs, pool.rows // 4)
            starts = representatives(predict, pool, guide, of_pool[:, guide], base_rate, count)
        elif pool.rows > max(_SMALL_BACKGROUND, 2 * n_pairs):
            base_rate, count = of_pool[:, guide].mean(), max(n_pairs, _SMALL_BACKGROUND // 2)
            starts = representatives(predict, pool, guide, of_pool[:, guide], base_rate, count)
        permutations = _sample_permutations(len(starts), n_pairs, is_held)
        rows = np.flatnonzero(outputs == explained)
        baselines[rows] = scores[starts].mean()
        n_batches = 1 + len(rows) * permutations.orders.size // _PREDICTIONS_AT_ONCE
        for batch in np.array_split(rows, min(n_batches, len(rows))):
            both = stacked(model.schema, pool.take(starts), table.take(batch))
            known = np.concatenate([scores[starts], predictions[batch]])
            values[batch] = _mean_credits(predict, explained, both, known, permutations)
            advance(len(batch))
    baselines += values[:, is_held].sum(axis=1)
    return Contributions(
        values[:, ~is_held], np.flatnonzero(~is_held), baselines, predictions, outputs
    )


def _affordable_permutations(summary: Summary | None, n_columns: int) -> int:
    # A cell that is the same in both rows costs no prediction.
    steps = sum(1 - c.agreement for c in summary.columns.values()) if summary else n_columns
    affordable = round(_PREDICTIONS_PER_ROW / max(1, steps))
    return int(np.clip(affordable, _MIN_PERMUTATIONS, _MAX_PERMUTATIONS))


def _sample_permutations(n_starts: int, n_pairs: int, is_held: np.ndarray) -> _Permutations:
    """Give each background row equally many orders, in all of which the held columns come first.

    Every order is also taken in reverse, which is exact for the interaction of two columns.
    """
    per_start = math.ceil(n_pairs / n_starts)
    free = np.tile(np.flatnonzero(~is_held), (n_starts * per_start, 1))
    forward = np.random.default_rng(0).permuted(free, axis=1)
    orders = np.vstack([forward, forward[:, ::-1]])
    held = np.tile(np.flatnonzero(is_held), (len(orders), 1))
    return _Permutations(np.tile(np.arange(n_starts), 2 * per_start), np.hstack([held, orders]))


def _mean_credits(
    predict: Predict, output: int, both: Table, known: np.ndarray, permutations: _Permutations
) -> np.ndarray:
    """Return each column's mean credit, as shape (explained rows, columns).

    `both` holds the background rows and then the explained ones, and `known` their predictions.
    """
    starts, orders = permutations
    n_background, (n_permutations, n_columns) = starts.max() + 1, orders.shape
    cells = np.nan_to_num(numbers_of(both), nan=np.inf)
    background_cells = np.take_along_axis(cells[starts], orders, axis=1)
    # The steps that change a cell, sorted by row, permutation and place in the permutation.
    row, permutation, place = np.nonzero(cells[n_background:, orders] != background_cells)
    row += n_background
    is_first_step = np.diff(row * n_permutations + permutation, prepend=-1) != 0
    # The last step arrives at the row itself, whose prediction is known.
    is_last_step = np.roll(is_first_step, -1)
    after, unknown = known[row], np.flatnonzero(~is_last_step)
    place_of_column = orders.argsort(axis=1)
    for part in slices(len(unknown), n_columns):
        steps = unknown[part]
        is_replaced = place_of_column[permutation[steps]] <= place[steps, None]
        sources = np.where(is_replaced, row[steps, None], starts[permutation[steps], None])
        after[steps] = predict(mixed(both, sources))[:, output]
    before = np.where(is_first_step, known[starts[permutation]], np.roll(after, 1))
    credits = np.zeros((both.rows, n_columns))
    np.add.at(credits, (row, orders[permutation, place]), after - before)
    return credits[n_background:] / n_permutations
