"""How the error moves over time, for rows that have a date."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from autoflow.diagnostics.columns import columns_of
from autoflow.manager.table import DATE, Table
from autoflow.records import record
from autoflow.task.losses import LEAST_PROBABILITY
from autoflow.task.target import Target

_MOST_PERIODS = 24
_FEWEST_ROWS_OF_A_PERIOD = 20


@record("timeline")
@dataclass(frozen=True)
class Timeline:
    column: str
    # "date" for seconds since 1970, or "num".
    kind: str
    # For periods of about equally many rows: the mean time, and the log loss or absolute error.
    times: np.ndarray
    errors: np.ndarray


def timeline_of(
    predicted: np.ndarray, target: Target, table: Table, rows: np.ndarray
) -> Timeline | None:
    """Along the time column, or else the first date. The predictions are for `rows` of `table`."""
    named = target.task.time_column
    columns = [
        (profile, block.values[rows, at])
        for profile, block, at in columns_of(table)
        if (profile.name == named if named else block.kind == DATE)
    ]
    if not columns:
        return None
    (profile, times), y = columns[0], target.values
    if target.n_classes:
        errors = -np.log(np.maximum(predicted[np.arange(len(y)), y], LEAST_PROBABILITY))
    else:
        errors = np.abs(predicted[:, 0] - y)
    weights = np.ones(len(y)) if target.weights is None else target.weights
    kept = ~np.isnan(times) & (weights > 0)
    times, errors, weights = times[kept], errors[kept], weights[kept]
    count = min(_MOST_PERIODS, len(times) // _FEWEST_ROWS_OF_A_PERIOD)
    # Rows of one time share a rank, and so a period.
    ranks = np.sort(times).searchsorted(times)
    found, periods = np.unique(ranks * count // max(1, len(times)), return_inverse=True)
    if len(found) < 2:
        return None
    totals = np.bincount(periods, weights)
    means = (np.bincount(periods, weights * values) / totals for values in (times, errors))
    return Timeline(profile.name, profile.kind, *means)
