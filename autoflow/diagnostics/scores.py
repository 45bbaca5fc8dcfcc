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
    """Return the usual scores, with NaN for one that these rows do not define.

    `predicted` has the shape (rows, classes) or (rows, 1). `decided`, of shape (rows,), and
    `positive` are positions in the classes.
    """
    y = target.values
    weights = np.ones(len(y)) if target.weights is None else target.weights
    if not target.n_classes:
        return _regression_scores(predicted[:, 0], y, weights)
    predicted = predicted / predicted.sum(axis=1, keepdims=True)
    of_true_class = np.maximum(predicted[np.arange(len(y)), y], _EPSILON)
    log_loss = -float(np.average(np.log(of_true_class), weights=weights))
    true_counts = np.bincount(y, weights, target.n_classes)
    predicted_counts = np.bincount(decided, weights, target.n_classes)
    correct_counts = np.bincount(y, weights * (y == decided), target.n_classes)
    present = true_counts > 0
    f1 = _ratio(2 * correct_counts, true_counts + predicted_counts)
    of_labels = {
        "accuracy": float(correct_counts.sum() / true_counts.sum()),
        "balanced_accuracy": float(_ratio(correct_counts, true_counts)[present].mean()),
    }
    if positive is None:
        areas = [
            _ranking_scores(predicted[:, at], y == at, weights)[0] for at in np.flatnonzero(present)
        ]
        return {
            "neg_log_loss": -log_loss,
            **of_labels,
            "f1_macro": float(f1[true_counts + predicted_counts > 0].mean()),
            "roc_auc_ovr": float(np.mean(areas)),
        }
    area, average_precision = _ranking_scores(predicted[:, positive], y == positive, weights)
    of_costs = {}
    if costs := target.task.costs:
        false_positives, false_negatives = (
            (predicted_counts - correct_counts)[positive],
            (true_counts - correct_counts)[positive],
        )
        total = costs[FALSE_POSITIVE] * false_positives + costs[FALSE_NEGATIVE] * false_negatives
        of_costs["neg_cost"] = -float(total / true_counts.sum())
    return {
        **of_costs,
        "roc_auc": area,
        "average_precision": average_precision,
        "neg_log_loss": -log_loss,
        "neg_brier_score": -float(np.average(np.square(1 - of_true_class), weights=weights)),
        **of_labels,
        "precision": float(_ratio(correct_counts, predicted_counts)[positive]),
        "recall": float(_ratio(correct_counts, true_counts)[positive]),
        "f1": float(f1[positive]),
    }


def _regression_scores(
    predicted: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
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


def _ranking_scores(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the area under the ROC curve and the average precision, from one sort."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    positives, negatives = (
        np.bincount(ranks, weights * is_positive),
        np.bincount(ranks, weights * ~is_positive),
    )
    if not positives.any() or not negatives.any():
        return math.nan, math.nan
    true_positives = positives.cumsum()
    area = negatives @ (true_positives - positives / 2) / (positives.sum() * negatives.sum())
    return float(area), float(
        positives @ _ratio(true_positives, true_positives + negatives.cumsum()) / positives.sum()
    )


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, 1)
