"""Shapley contributions, by walks from a background row to the row that is explained.

A walk takes over the row's cells one by one, and credits each column with the change in the
prediction. So the credits of every walk add up exactly. All rows take the same walks, which makes a
row's contributions the same alone and in any batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autoflow.components.base.step import sample_rows
from autoflow.diagnostics.columns import numbers_of
from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.explanations.background import drawn_rows, representatives
from autoflow.diagnostics.explanations.mixing import Predict, mixed, slices, stacked
from autoflow.manager.table import Table
from autoflow.model.model import Model

_PREDICTIONS_FOR_A_ROW = 300
_FEWEST_WALKS, _MOST_WALKS = 4, 64
_MOST_GIVEN_ROWS = 20
_PREDICTIONS_AT_ONCE = 16_000


class Contributions(NamedTuple):
    # Rows by the table's columns.
    values: np.ndarray
    # For each row: where its contributions start, where they end, and which output that is.
    baselines: np.ndarray
    predictions: np.ndarray
    outputs: np.ndarray


class _Walks(NamedTuple):
    # For each walk, its background row and the order of the columns.
    starts: np.ndarray
    orders: np.ndarray


def contributions(
    model: Model,
    predict: Predict,
    summary: Summary | None,
    table: Table,
    background: Table | None,
    output: int | None,
    walks: int | None,
    advance: Callable[[int], None],
) -> Contributions:
    """`output` is a position in the classes; None takes each row's predicted class."""
    if background is not None:
        pool = background.take(sample_rows(background.rows, _MOST_GIVEN_ROWS, 0))
    else:
        # With no summary there is only the row of gaps, which are read as typical values.
        pool = drawn_rows(model.schema, summary) if summary else model.blank_row()
    walks = walks or _affordable_walks(summary, len(table.columns))
    predicted, of_pool = predict(table), predict(pool)
    outputs = model.blend.decide(predicted) if output is None else np.full(table.rows, output)
    predictions = predicted[np.arange(table.rows), outputs]
    values, baselines = np.zeros((table.rows, len(table.columns))), np.zeros(table.rows)
    for at in np.unique(outputs):
        starts = np.arange(pool.rows)
        if background is None and summary:
            count = min(-(-walks // 2), pool.rows // 4)
            starts = representatives(pool, of_pool[:, at], summary.base_rate[at], count)
        plan = _plan(len(starts), walks, len(table.columns))
        rows, begin = np.flatnonzero(outputs == at), of_pool[starts, at]
        baselines[rows] = begin.mean()
        for part in np.array_split(rows, 1 + len(rows) * plan.orders.size // _PREDICTIONS_AT_ONCE):
            if len(part):
                both = stacked(model.schema, pool.take(starts), table.take(part))
                ends = np.concatenate([begin, predictions[part]])
                values[part] = _walk(predict, int(at), both, ends, plan)
                advance(len(part))
    return Contributions(values, baselines, predictions, outputs)


def _affordable_walks(summary: Summary | None, columns: int) -> int:
    """A cell that is the same in both rows costs no prediction."""
    steps = sum(1 - c.agreement for c in summary.columns.values()) if summary else columns
    pairs = round(_PREDICTIONS_FOR_A_ROW / max(1, steps) / 2)
    return int(np.clip(2 * pairs, _FEWEST_WALKS, _MOST_WALKS))


def _plan(starts: int, walks: int, columns: int) -> _Walks:
    """Every order is walked backwards too, which is exact for what two columns do together."""
    each, random = -(-walks // (2 * starts)), np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(columns), (starts * each, 1)), axis=1)
    return _Walks(np.tile(np.arange(starts), 2 * each), np.vstack([orders, orders[:, ::-1]]))


def _walk(predict: Predict, output: int, both: Table, ends: np.ndarray, plan: _Walks) -> np.ndarray:
    """`both` holds the background rows and then the others; `ends` has the prediction of each."""
    first, (walks, columns) = plan.starts.max() + 1, plan.orders.shape
    cells = np.nan_to_num(numbers_of(both), nan=np.inf)
    theirs = np.take_along_axis(cells[plan.starts], plan.orders, axis=1)
    # The steps that change a cell, sorted by row, walk and place in the walk.
    row, walk, place = np.nonzero(cells[first:, plan.orders] != theirs)
    row += first
    is_first = np.diff(row * walks + walk, prepend=-1) != 0
    # The last step of a walk arrives at the row itself.
    after, midway = ends[row], np.flatnonzero(~np.roll(is_first, -1))
    places = plan.orders.argsort(axis=1)
    for part in slices(len(midway), columns):
        steps = midway[part, None]
        taken = places[walk[steps[:, 0]]] <= place[steps]
        sources = np.where(taken, row[steps], plan.starts[walk[steps]])
        after[steps[:, 0]] = predict(mixed(both, sources))[:, output]
    before = np.where(is_first, ends[plan.starts[walk]], np.roll(after, 1))
    credits = np.zeros((both.rows, columns))
    np.add.at(credits, (row, plan.orders[walk, place]), after - before)
    return credits[first:] / walks
