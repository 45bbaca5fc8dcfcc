"""The usual metrics of each task, under the names of scikit-learn's scorers."""

from __future__ import annotations

import math

import numpy as np

from autoflow.task.label_scores import label_scores, ratio
from autoflow.task.target import Target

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
    of_labels = label_scores(decided, target, positive)
    if positive is None:
        present = np.flatnonzero(np.bincount(y, weights))
        areas = [_ranking_scores(predicted[:, at], y == at, weights)[0] for at in present]
        return {"neg_log_loss": -log_loss, **of_labels, "roc_auc_ovr": float(np.mean(areas))}
    area, average_precision = _ranking_scores(predicted[:, positive], y == positive, weights)
    del of_labels["f1_macro"]
    of_costs = {"neg_cost": of_labels.pop("neg_cost")} if target.task.costs else {}
    return {
        **of_costs,
        "roc_auc": area,
        "average_precision": average_precision,
        "neg_log_loss": -log_loss,
        "neg_brier_score": -float(np.average(np.square(1 - of_true_class), weights=weights)),
        **of_labels,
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
        positives @ ratio(true_positives, true_positives + negatives.cumsum()) / positives.sum()
    )
