"""Sends made-up rows through a model that was just read, so that a fault shows at once."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.outcome import Fitted
from autoflow.workflow.fitted import FoldModel

_MOST_ROWS = 256


def dry_run(fitted: Fitted) -> None:
    """Raise whatever predicting would raise."""
    model, workflow = fitted.model, fitted.best_workflow
    if not can_run_offline([workflow.model_, *(f for m in model.members for f in m.folds)]):
        return
    table = model.schema.read(rows_with_every_level(model.schema))
    check_prediction(model, model.predict(table), table)
    # The best workflow need not be a member, and may then use other features of related tables.
    rows = rows_with_every_level(workflow.schema_)
    if len(workflow.predict(rows)) != len(rows):
        raise ValueError("a prediction has the wrong shape")


def can_run_offline(folds: Iterable[FoldModel]) -> bool:
    """A step that is not portable reads a pretrained encoder, and loading fetches nothing."""
    return all(node.step.step.component.portable for fold in folds for node in fold.nodes)


def check_prediction(model: Model, predicted: np.ndarray, table: Table) -> None:
    """Raise unless the model's predictions for these rows give intervals or labels."""
    if predicted.shape != (table.rows, model.task.width):
        raise ValueError("a prediction has the wrong shape")
    if model.classes is None:
        model.interval_around(predicted, table, 0.5)
    else:
        model.classes.take(model.blend.decide(predicted))


def rows_with_every_level(schema: Schema) -> pd.DataFrame:
    """Make rows whose numbers are missing, and whose categories are missing, new or known."""
    levels = {
        profile.label: [None, "not seen before", *schema.codebooks[profile.name].levels]
        for profile in schema.profiles
        if profile.style is None
    }
    count = min(max(map(len, levels.values()), default=1), _MOST_ROWS)
    columns = (
        np.resize(np.array(levels[label][:count], object), count) if label in levels else np.nan
        for label in schema.labels
    )
    frame = pd.DataFrame(dict(enumerate(columns)), range(count))
    return frame.set_axis(pd.Index(schema.labels, dtype=object, tupleize_cols=False), axis=1)
