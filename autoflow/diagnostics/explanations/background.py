"""The background rows that an explanation compares a row with."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import numbers_of
from autoflow.diagnostics.drift.summary import OTHER_LEVEL, Levels, Summary
from autoflow.diagnostics.explanations.mixing import Predict, predict_swapped
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table

_MAX_ROWS = 512
_MIN_ROWS = 64
_MAX_CELLS = 200_000
_COARSE_BINS, _FINE_BINS = 8, 32
# The effects of this many columns are measured in the rows at these quantiles of the prediction.
_PROBED_COLUMNS = 30
_PROBE_QUANTILES = np.array([0.3, 0.6, 0.85, 0.95])
# How much more it counts to meet the base rate than to be typical in one column.
_BASE_RATE_WEIGHT = 3
_ROUNDS = 3


def drawn_rows(schema: Schema, summary: Summary) -> Table:
    """Make up rows in which each column has its training distribution, independently."""
    count = int(np.clip(_MAX_CELLS // max(1, len(summary.columns)), _MIN_ROWS, _MAX_ROWS))
    random, cells = np.random.default_rng(0), {}
    for name, column in summary.columns.items():
        shares = (random.permutation(count) + 0.5) / count
        values = column.quantile(np.maximum(shares - column.gaps, 0) / (1 - column.gaps or 1))
        cells[name] = np.where(shares < column.gaps, np.nan, values)
        if isinstance(column, Levels):
            _draw_rare_levels(cells[name], column, schema.codebooks[name].levels, random)
    # Levels are read like any table's. Numbers need no reading, and no text is made up.
    name_of = {profile.label: profile.name for profile in schema.profiles}
    levels = {
        at: cells[name_of[label]]
        for at, label in enumerate(schema.labels)
        if label in name_of and isinstance(summary.columns[name_of[label]], Levels)
    }
    frame = pd.DataFrame(levels, range(count)).reindex(columns=range(len(schema.labels)))
    labels = pd.Index(schema.labels, dtype=object, tupleize_cols=False)
    blocks = (
        block
        if block.levels
        else block._replace(values=np.column_stack([cells[c.name] for c in block.columns]))
        for block in schema.read(frame.set_axis(labels, axis=1)).blocks
    )
    return Table(tuple(blocks), count)


def _draw_rare_levels(
    cells: np.ndarray, column: Levels, known: list[str], random: np.random.Generator
) -> None:
    """Replace the placeholder for uncommon levels, which a model would take for an unseen one."""
    is_rare = cells == OTHER_LEVEL
    if is_rare.any() and (rare := sorted(set(known) - {"", *column.levels})):
        cells[is_rare] = [rare[position] for position in random.choice(len(rare), is_rare.sum())]


def representatives(
    predict: Predict, pool: Table, output: int, predicted: np.ndarray, base_rate: float, count: int
) -> np.ndarray:
    """Return the positions of `count` rows that stand for the whole pool.

    Their mean prediction is `base_rate`, and each column's mean effect on it is that of the pool.
    As many rows picked at random would miss both, and so would change which reason comes first.
    `predicted`, of shape (rows,), holds the pool's predictions for the `output`.
    """
    columns = numbers_of(pool).T
    associations = [_mean_in_bin(values, predicted) for values in columns]
    strongest = np.argsort([-effect.std() for effect in associations])[:_PROBED_COLUMNS]
    probes = predicted.argsort(kind="stable")[(_PROBE_QUANTILES * pool.rows).astype(int)]
    effects = list(associations)
    for column in strongest:
        # The prediction for each probe row, when its cell is replaced by one from each bin.
        bins, donors = _bins(columns[column], _FINE_BINS)
        rows = probes.repeat(len(donors))
        swapped = predict_swapped(
            predict, pool, rows, np.full(len(rows), column), np.tile(donors, len(probes))
        )
        effects.extend(swapped[:, output].reshape(len(probes), -1)[:, bins])
    offsets = [effect - effect.mean() for effect in effects]
    offsets.append(np.sqrt(_BASE_RATE_WEIGHT) * (predicted - base_rate))
    return _balanced_rows(np.column_stack(offsets), count)


def _balanced_rows(offsets: np.ndarray, count: int) -> np.ndarray:
    """Choose rows of `offsets` whose sum is near zero, by replacing one at a time."""
    squared_norms, chosen = np.square(offsets).sum(axis=1), np.arange(count)
    for place in list(range(count)) * _ROUNDS:
        others = np.delete(chosen, place)
        imbalance = squared_norms + offsets @ (2 * offsets[others].sum(axis=0))
        imbalance[others] = np.inf
        chosen[place] = imbalance.argmin()
    return chosen


def _mean_in_bin(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return for each row the mean prediction of the rows with a similar value."""
    bins = _bins(values, _COARSE_BINS)[0]
    return (np.bincount(bins, predicted) / np.bincount(bins))[bins]


def _bins(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's bin, and the row in the middle of each bin.

    Bins hold about equally many rows, but a column of few distinct values gets a bin for each.
    Missing values have their own.
    """
    order = np.argsort(values, kind="stable")
    ranks = values[order].searchsorted(values)
    if len(np.unique(ranks)) > 2 * count:
        ranks = np.where(np.isnan(values), count, ranks * count // len(values))
    _, bins, sizes = np.unique(ranks, return_inverse=True, return_counts=True)
    return bins, order[sizes.cumsum() - (sizes + 1) // 2]
