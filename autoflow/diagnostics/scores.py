"""The usual metrics of each task, under the names of scikit-learn's scorers."""

from __future__ import annotations

import math

import numpy as np

from autoflow.task.target import Target
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE

_EPSILON = float(np.finfo(float).eps)


def usual_scores(
    predicted: np.ndarray, decided: np.ndarray, target: Target, positive: int | None
) -> dict[str, float]:
    """NaN where one is not defined. `decided` and `positive` are positions in the classes."""
    y = target.values
    weights = np.ones(len(y)) if target.weights is None else target.weights
    if not target.n_classes:
        return _of_numbers(predicted[:, 0], y, weights)
    predicted = predicted / predicted.sum(axis=1, keepdims=True)
    own = np.maximum(predicted[np.arange(len(y)), y], _EPSILON)
    log_loss = -float(np.average(np.log(own), weights=weights))
    true, said, right = (
        np.bincount(labels, counted, target.n_classes)
        for labels, counted in ((y, weights), (decided, weights), (y, weights * (y == decided)))
    )
    present = true > 0
    f1 = _ratio(2 * right, true + said)
    of_labels = {
        "accuracy": float(right.sum() / true.sum()),
        "balanced_accuracy": float(_ratio(right, true)[present].mean()),
    }
    if positive is None:
        areas = [_ranking(predicted[:, at], y == at, weights)[0] for at in np.flatnonzero(present)]
        return {
            "neg_log_loss": -log_loss,
            **of_labels,
            "f1_macro": float(f1[true + said > 0].mean()),
            "roc_auc_ovr": float(np.mean(areas)),
        }
    area, average_precision = _ranking(predicted[:, positive], y == positive, weights)
    of_costs = {}
    if costs := target.task.costs:
        false_positives, false_negatives = (said - right)[positive], (true - right)[positive]
        total = costs[FALSE_POSITIVE] * false_positives + costs[FALSE_NEGATIVE] * false_negatives
        of_costs["neg_cost"] = -float(total / true.sum())
    return {
        **of_costs,
        "roc_auc": area,
        "average_precision": average_precision,
        "neg_log_loss": -log_loss,
        "neg_brier_score": -float(np.average(np.square(1 - own), weights=weights)),
        **of_labels,
        "precision": float(_ratio(right, said)[positive]),
        "recall": float(_ratio(right, true)[positive]),
        "f1": float(f1[positive]),
    }


def _of_numbers(predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    errors, variance = np.abs(predicted - y), mean(np.square(y - mean(y)))
    scores = {
        "neg_root_mean_squared_error": -math.sqrt(mean(errors**2)),
        "neg_mean_absolute_error": -mean(errors),
        "r2": 1 - mean(errors**2) / variance if variance else math.nan,
    }
    if (y > 0).all():
        scores["neg_mean_absolute_percentage_error"] = -mean(errors / y)
    return scores


def _ranking(scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision, from one sort."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    hits, misses = np.bincount(ranks, weights * wanted), np.bincount(ranks, weights * ~wanted)
    if not hits.any() or not misses.any():
        return math.nan, math.nan
    found = hits.cumsum()
    area = misses @ (found - hits / 2) / (hits.sum() * misses.sum())
    return float(area), float(hits @ _ratio(found, found + misses.cumsum()) / hits.sum())


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, 1)
