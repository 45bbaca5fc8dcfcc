"""The ensemble's predictions for validated rows, from choices that did not see those rows.

Weights, a second level and a threshold that were chosen on some rows look better there than they
are. So the rows are split into parts, and each part gets the choices that the others lead to.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autoflow.ensemble.blend import Blend
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import select_quickly
from autoflow.ensemble.stacking import refit_stack
from autoflow.ensemble.threshold import choose_class_scales
from autoflow.task.metric import Metric

_PARTS = 5
_LEAST_ROWS = 4 * _PARTS


def cross_fit(
    blend: Blend,
    predictions: Sequence[np.ndarray],
    shifts: np.ndarray | None,
    metric: Metric,
    rows: np.ndarray,
    most_members: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return predictions of shape (rows, outputs), and each row's class as it would be decided.

    `predictions` are out of fold, for the metric's `rows`: first those of the members of `blend`,
    and then those of the trials that they were chosen among. `shifts` are the gate's, out of fold.
    """
    target, count = metric.target.take(rows), len(blend.weights)
    task, members = target.task, predictions[:count]
    predicted = task.bounded(blend.combine(members, shifts))
    if len(rows) < _LEAST_ROWS:
        return predicted, blend.decide(predicted)
    all_shifts = np.zeros((len(rows), len(predictions)))
    all_shifts[:, :count] = 0 if shifts is None else shifts
    predicted, decided = np.empty_like(predicted), np.zeros(len(rows), np.int64)
    for train, held in target.parts(_PARTS):
        weights = _weights([p[train] for p in predictions], metric, rows[train], most_members)
        used = np.flatnonzero(weights)
        used_shifts = None if shifts is None else all_shifts[:, used]
        combined = Blend(weights[used]).combine(
            [predictions[at] for at in used.tolist()], used_shifts
        )
        if blend.stack:
            known = [member[train] for member in members]
            stack = refit_stack(blend.stack, combined[train], known, target.take(train))
            combined = stack(combined, members)
        predicted[held] = task.bounded(combined[held])
    # Tuning a threshold asks the scorer dozens of times, so it is done for two halves only.
    for train, held in target.parts(2):
        scales = choose_class_scales(predicted[train], metric, rows[train])
        decided[held] = replace(blend, class_scales=scales).decide(predicted[held])
    return predicted, decided


def _weights(
    predictions: Sequence[np.ndarray], metric: Metric, rows: np.ndarray, most: int
) -> np.ndarray:
    if most == 1:
        scores = np.nan_to_num([metric(p, rows) for p in predictions], nan=-np.inf)
        return np.eye(len(predictions))[scores.argmax()]
    measure = None if metric.is_its_loss else lambda predicted: metric(predicted, rows)
    objective = Objective(metric.target.take(rows), measure)
    return select_quickly(np.array([objective.column(p) for p in predictions]), objective, most)
