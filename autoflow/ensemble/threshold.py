"""Chooses the decision rule: a threshold for two classes, and a scale for each of more."""

from __future__ import annotations

import numpy as np

from autoflow.task.decision import scales_at
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.task import Task


def choose_class_scales(
    probabilities: np.ndarray, metric: Metric, rows: np.ndarray
) -> np.ndarray | None:
    """Return the class scales for out-of-fold `probabilities` of the metric's `rows`.

    Costs set them. Otherwise they are tuned if the metric counts both kinds of wrong label. None
    predicts the likeliest class.
    """
    target = metric.target.take(rows)
    if target.task.costs is not None:
        return cost_scales(target.task)
    if not metric.counts_labels or metric.is_one_sided:
        return None
    candidates = _candidate_scales(probabilities, target)
    scores = [metric(probabilities * scales, rows) for scales in candidates]
    # A peak that its neighbours do not share is noise.
    padded = np.pad(np.nan_to_num(scores, nan=-1e300), 1, mode="edge")
    smoothed = np.convolve(padded, [0.2, 0.6, 0.2], "valid")
    best = int(smoothed.argmax())
    if smoothed[best] > metric(probabilities, rows):
        return candidates[best]
    return np.ones(target.n_classes)


def cost_scales(task: Task) -> np.ndarray | None:
    """Return the scales that give each row the label of least expected cost, if there are costs."""
    if task.cost_threshold is None:
        return None
    return scales_at(task.cost_threshold, task.n_classes, task.positive)


def _candidate_scales(probabilities: np.ndarray, target: Target) -> np.ndarray:
    """Return an array of shape (candidates, classes), in which neighbours are alike."""
    if target.n_classes > 2:
        counts = np.bincount(target.values, minlength=target.n_classes) + 1.0
        return counts ** -np.linspace(-0.25, 1.25, 7)[:, None]
    # Some thresholds flag about as many rows as the positive class has, however rare it is.
    positive = target.task.positive
    flagged_shares = np.clip(np.mean(target.values == positive) * np.geomspace(0.4, 4, 7), 0, 1)
    levels = [*np.linspace(0.02, 0.98, 13), *(1 - flagged_shares)]
    thresholds = [*np.quantile(probabilities[:, positive], levels), *np.linspace(0.1, 0.9, 17)]
    distinct = np.unique(np.clip(thresholds, 1e-6, 1 - 1e-6))
    return np.array([scales_at(threshold, 2, positive) for threshold in distinct])
