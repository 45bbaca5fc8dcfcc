"""Holds a model to `max_predict_ms`."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from autoflow.ensemble.blend import Blend
from autoflow.exceptions import SearchWarning
from autoflow.manager.table import Table
from autoflow.model.model import Model

# For the second level, and for a machine that is busier later.
_MARGIN = 1.3


def within(model: Model, row: Table, seconds: float, asked: float) -> Model:
    """Give up fold models, which cost the least accuracy, and then the lightest members."""
    while (over := _MARGIN * _one_row_seconds(model, row) / max(seconds, 1e-9)) > 1:
        members = model.members
        most = max(len(member.folds) for member in members)
        if most > 2 or (len(members) == 1 and most == 2):
            most = max(int(most / over), min(2, most - 1))
            members = tuple(member._replace(folds=member.folds[:most]) for member in members)
        elif len(members) > 1:
            members = members[: max(1, int(len(members) / over))]
        else:
            warnings.warn(
                f"Even the quickest single model is too slow for max_predict_ms={1e3 * asked:g}. "
                "It is kept. Raise the limit, or offer quicker steps.",
                SearchWarning,
                stacklevel=2,
            )
            break
        weights = model.blend.weights[: len(members)]
        model = replace(model, members=members, blend=Blend(weights / weights.sum()))
    return model


def median_seconds(call: Callable[[], object], times: int = 7) -> float:
    marks = [time.perf_counter()]
    for _ in range(times):
        call()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks)))


def _one_row_seconds(model: Model, row: Table) -> float:
    return median_seconds(lambda: model.predict(row))
