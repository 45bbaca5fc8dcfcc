"""How the error moves over time, for rows that have a date."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from autoflow.diagnostics.columns import columns_of
from autoflow.diagnostics.rates import weights_of
from autoflow.manager.table import DATE, Table
from autoflow.records import record
from autoflow.task.losses import LEAST_PROBABILITY
from autoflow.task.target import Target

_MOST_PERIODS = 24
_FEWEST_ROWS_OF_A_PERIOD = 20


@record("timeline")
@dataclass(frozen=True)
class Timeline:
    """A model's errors in consecutive periods of a column."""

    column: str
    # "date" for seconds since 1970, or "num".
    kind: str
    # For periods of about equally many rows: the mean time, and the log loss or absolute error.
    times: np.ndarray
    errors: np.ndarray
    # For each period: the mean target and prediction, or the positive class's rate and probability.
    observed: np.ndarray | None = None
    predicted: np.ndarray | None = None


def timeline_of(
    predicted: np.ndarray, target: Target, table: Table, rows: np.ndarray, positive: int | None
) -> Timeline | None:
    """Follow the time column, or else the first date. The predictions are for `rows` of `table`."""
    named = target.task.time_column
    columns = [
        (profile, block.values[rows, at])
        for profile, block, at in columns_of(table)
        if (profile.name == named if named else block.kind == DATE)
    ]
    if not columns:
        return None
    (profile, times), y = columns[0], target.values
    followed = [times, errors_of(predicted, target)]
    if target.n_classes <= 2:
        followed += [y == positive if target.n_classes else y, predicted[:, positive or 0]]
    weights = weights_of(target)
    kept = ~np.isnan(times) & (weights > 0)
    times, weights = times[kept], weights[kept]
    count = min(_MOST_PERIODS, len(times) // _FEWEST_ROWS_OF_A_PERIOD)
    # Rows of one time share a rank, and so a period.
    ranks = np.sort(times).searchsorted(times)
    found, periods = np.unique(ranks * count // max(1, len(times)), return_inverse=True)
    if len(found) < 2:
        return None
    totals = np.bincount(periods, weights)
    means = (np.bincount(periods, weights * values[kept]) / totals for values in followed)
    return Timeline(profile.name, profile.kind, *means)


def errors_of(predicted: np.ndarray, target: Target) -> np.ndarray:
    """Return each row's log loss, or for a number its absolute error."""
    if not target.n_classes:
        return np.abs(predicted[:, 0] - target.values)
    of_true_class = predicted[np.arange(len(predicted)), target.values]
    return -np.log(np.maximum(of_true_class, LEAST_PROBABILITY))
