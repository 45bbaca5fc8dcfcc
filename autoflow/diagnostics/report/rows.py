"""What the report measures on rows that it is given."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.explanations.columns import MOST_ROWS, permutation_importance
from autoflow.diagnostics.explanations.mixing import Predict
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary, evidence_of
from autoflow.task.losses import LEAST_PROBABILITY
from autoflow.task.metric import Metric

_PREDICTIONS_FOR_IMPORTANCE = 50_000
_FEWEST_ROWS = 100
_REPEATS = 3
_FEWEST_TYPICAL_ROWS = 50


class NewRows(NamedTuple):
    table: Table
    # None if the rows came without their target.
    metric: Metric | None
    # None if the model has no summary.
    drift: pd.DataFrame | None

    @property
    def are_typical(self) -> bool:
        """Whether they can show what each column does. One that went missing would seem idle."""
        has_drifted = self.drift is not None and self.drift.drifted.any()
        return self.table.rows >= _FEWEST_TYPICAL_ROWS and not has_drifted


class Scored(NamedTuple):
    evidence: ValidationSummary
    importance: pd.DataFrame
    # The standard error of the log loss or the absolute error.
    doubt: float


def score_rows(model: Model, predict: Predict, table: Table, metric: Metric) -> Scored:
    rows, predicted = np.arange(table.rows), predict(table)
    y = metric.target.values[rows]
    if model.classes is None:
        errors = np.abs(predicted[:, 0] - y)
    else:
        errors = -np.log(np.maximum(predicted[rows, y], LEAST_PROBABILITY))
    affordable = _PREDICTIONS_FOR_IMPORTANCE // _REPEATS // max(1, len(table.columns))
    most_rows = int(np.clip(affordable, _FEWEST_ROWS, MOST_ROWS))
    most_columns = _PREDICTIONS_FOR_IMPORTANCE // _REPEATS // most_rows
    return Scored(
        evidence_of(predicted, model.blend, metric, table, rows),
        permutation_importance(
            predict, model.blend, table, metric, _REPEATS, most_rows, most_columns
        ),
        float(errors.std() / np.sqrt(len(rows))),
    )
