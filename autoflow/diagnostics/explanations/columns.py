"""Permutation importance of the user's columns."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.components.base.step import sample_rows
from autoflow.diagnostics.columns import labels_of
from autoflow.diagnostics.explanations.mixing import Predict, predict_swapped
from autoflow.ensemble.blend import Blend
from autoflow.manager.table import Table
from autoflow.model.validation_summary import score_of
from autoflow.task.metric import Metric

_MAX_ROWS = 2_000


def permutation_importance(
    predict: Predict,
    blend: Blend,
    table: Table,
    metric: Metric,
    repeats: int,
) -> pd.DataFrame:
    """Return the mean and the spread of the fall in the score when each column is shuffled."""
    rows, random = sample_rows(table.rows, _MAX_ROWS, 0), np.random.default_rng(0)
    unshuffled_score = score_of(predict(table.take(rows)), blend, metric, rows)
    repeated_rows, drops = np.tile(rows, repeats), np.zeros((len(table.columns), repeats))
    for at in range(len(table.columns)):
        donors = np.concatenate([random.permutation(rows) for _ in range(repeats)])
        predicted = predict_swapped(predict, table, repeated_rows, np.full(len(donors), at), donors)
        drops[at] = [
            unshuffled_score - score_of(p, blend, metric, rows)
            for p in np.split(predicted, repeats)
        ]
    found = pd.DataFrame(
        {"importance": drops.mean(axis=1), "std": drops.std(axis=1)}, labels_of(table)
    )
    return found.sort_values("importance", ascending=False, kind="stable")
