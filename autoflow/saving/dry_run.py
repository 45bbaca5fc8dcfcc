"""Sends made-up rows through a model that was just read, so that a fault shows at once."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.manager.schema import Schema
from autoflow.outcome import Fitted

_MOST_ROWS = 256


def dry_run(fitted: Fitted) -> None:
    """Raise whatever predicting would raise."""
    model, workflow = fitted.model, fitted.best_workflow
    folds = [workflow.model_, *(fold for member in model.members for fold in member.folds)]
    # Such a step reads a pretrained encoder, and loading fetches nothing.
    if not all(node.step.step.component.portable for fold in folds for node in fold.nodes):
        return
    rows = rows_with_every_level(model.schema)
    predicted = model.predict(table := model.schema.read(rows))
    if predicted.shape != (len(rows), model.task.width) or len(workflow.predict(rows)) != len(rows):
        raise ValueError("a prediction has the wrong shape")
    if model.classes is None:
        model.interval(table, 0.5, 1)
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
