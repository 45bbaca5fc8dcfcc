"""The common metrics of predicted labels, under the names of scikit-learn's scorers."""

from __future__ import annotations

import numpy as np

from autoflow.task.target import Target
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE

LABEL_METRICS = frozenset(
    {"accuracy", "balanced_accuracy", "f1", "f1_macro", "precision", "recall"}
)


def label_scores(decided: np.ndarray, target: Target, positive: int | None) -> dict[str, float]:
    """`decided`, of shape (rows,), and `positive` are positions in the classes.

    With a positive class there are also "precision", "recall", "f1" and, given costs, "neg_cost".
    """
    y = target.values
    weights = np.ones(len(y)) if target.weights is None else target.weights
    true_counts = np.bincount(y, weights, target.n_classes)
    predicted_counts = np.bincount(decided, weights, target.n_classes)
    correct_counts = np.bincount(y, weights * (y == decided), target.n_classes)
    total = true_counts.sum()
    recall = ratio(correct_counts, true_counts)
    f1 = ratio(2 * correct_counts, true_counts + predicted_counts)
    scores = {
        "accuracy": float(correct_counts.sum() / total),
        "balanced_accuracy": float(recall[true_counts > 0].mean()),
        "f1_macro": float(f1[true_counts + predicted_counts > 0].mean()),
    }
    if positive is None:
        return scores
    if costs := target.task.costs:
        false_positives = (predicted_counts - correct_counts)[positive]
        false_negatives = (true_counts - correct_counts)[positive]
        cost = costs[FALSE_POSITIVE] * false_positives + costs[FALSE_NEGATIVE] * false_negatives
        scores["neg_cost"] = -float(cost / total)
    return scores | {
        "precision": float(ratio(correct_counts, predicted_counts)[positive]),
        "recall": float(recall[positive]),
        "f1": float(f1[positive]),
    }


def ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Divide, with zero where the whole is zero."""
    return parts / np.where(wholes > 0, wholes, 1)
