"""Made-up typical rows, drawn from the summary, for predictions to be compared with."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import numbers_of
from autoflow.diagnostics.drift.summary import Levels, Summary
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table

_MOST_ROWS = 512
_FEWEST_ROWS = 64
_MOST_CELLS = 200_000
_BINS = 8
# How much more it counts to meet the base rate than to be typical in one column.
_WEIGHT_OF_THE_BASE_RATE = 25
_ROUNDS = 3


def drawn_rows(schema: Schema, summary: Summary) -> Table:
    """Each column has its distribution from fit, and is independent of the others."""
    count = int(np.clip(_MOST_CELLS // max(1, len(summary.columns)), _FEWEST_ROWS, _MOST_ROWS))
    random, cells = np.random.default_rng(0), {}
    for name, column in summary.columns.items():
        lots = (random.permutation(count) + 0.5) / count
        values = column.quantile(np.maximum(lots - column.gaps, 0) / (1 - column.gaps or 1))
        cells[name] = np.where(lots < column.gaps, np.nan, values)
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


def representatives(
    drawn: Table, predicted: np.ndarray, base_rate: float, count: int
) -> np.ndarray:
    """A few of the rows, whose mean prediction is the base rate, and that together are typical in
    the columns that matter. As many picked at random would miss both by far."""
    effects = [_effect(values, predicted) for values in numbers_of(drawn).T]
    offsets = np.column_stack([_WEIGHT_OF_THE_BASE_RATE**0.5 * (predicted - base_rate), *effects])
    sizes, chosen = np.square(offsets).sum(axis=1), np.arange(count)
    for place in list(range(count)) * _ROUNDS:
        others = np.delete(chosen, place)
        misses = sizes + 2 * offsets @ offsets[others].sum(axis=0)
        misses[others] = np.inf
        chosen[place] = misses.argmin()
    return chosen


def _effect(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """For each row, how far above the mean the rows with a like value are predicted."""
    below = np.sort(values).searchsorted(values)
    bins = np.where(np.isnan(values), _BINS, below * _BINS // len(values))
    means = np.bincount(bins, predicted) / np.maximum(np.bincount(bins), 1)
    return means[bins] - predicted.mean()
