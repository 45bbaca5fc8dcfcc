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

# The margin leaves time for the second level, and for a machine that is busier later.
_MARGIN = 1.3


def within(model: Model, row: Table, seconds: float, asked: float) -> Model:
    """Shrink the model until it predicts `row` within `seconds`. `asked` is the user's limit.

    Fold models go first, since that costs the least accuracy; then the members of lowest weight.
    """
    while (times_too_slow := _MARGIN * _one_row_seconds(model, row) / max(seconds, 1e-9)) > 1:
        members = model.members
        n_folds = max(len(member.folds) for member in members)
        if n_folds > 2 or (len(members) == 1 and n_folds == 2):
            n_folds = max(int(n_folds / times_too_slow), min(2, n_folds - 1))
            members = tuple(member._replace(folds=member.folds[:n_folds]) for member in members)
        elif len(members) > 1:
            members = members[: max(1, int(len(members) / times_too_slow))]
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
    timestamps = [time.perf_counter()]
    for _ in range(times):
        call()
        timestamps.append(time.perf_counter())
    return float(np.median(np.diff(timestamps)))


def _one_row_seconds(model: Model, row: Table) -> float:
    return median_seconds(lambda: model.predict(row))
