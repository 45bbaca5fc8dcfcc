"""Reads the argument `metric`, and lets a scikit-learn scorer score finished predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hdl.errors import nearest

LOG_LOSS, RMSE = "neg_log_loss", "neg_root_mean_squared_error"
# The named metrics whose value depends on which of two classes is the positive one.
OF_POSITIVE_CLASS = frozenset(
    {"average_precision", "f1", "jaccard", "precision", "recall"}
    | {"positive_likelihood_ratio", "neg_negative_likelihood_ratio"}
)
# The functions that take the class 1 for the positive one, unless their `pos_label` names another.
OF_CLASS_ONE = (
    *(metrics.average_precision_score, metrics.f1_score, metrics.fbeta_score),
    *(metrics.jaccard_score, metrics.precision_score, metrics.recall_score),
)
_SHORT_NAMES = {
    "rmse": RMSE,
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "auc": "roc_auc",
}


class _StoredPredictions(BaseEstimator):
    """An estimator that answers a scorer with predictions that were made before."""

    def __init__(self, predicted: np.ndarray, classes: np.ndarray | None = None) -> None:
        self.predicted, self.classes = predicted, classes


class StoredNumbers(RegressorMixin, _StoredPredictions):
    def predict(self, X: Any) -> np.ndarray:
        return self.predicted[:, 0]


class StoredProbabilities(ClassifierMixin, _StoredPredictions):
    was_asked_for_probabilities = False

    @property
    def classes_(self) -> Any:
        return self.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predicted.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        self.was_asked_for_probabilities = True
        return self.predicted / self.predicted.sum(axis=1, keepdims=True)


def scorer_name(metric: str) -> str:
    """Return scikit-learn's name for a metric that is given by that name or by a short one."""
    name, names = _SHORT_NAMES.get(metric.lower(), metric), metrics.get_scorer_names()
    if name not in names:
        meant = f"neg_{name}" if f"neg_{name}" in names else name
        raise ValueError(f"Unknown metric {metric!r}. {nearest(meant, [*names, *_SHORT_NAMES])}")
    return name


def scorer_for(metric: Any) -> Any:
    """Return the scorer for the argument `metric`."""
    if isinstance(metric, str):
        return metrics.get_scorer(scorer_name(metric))
    if not callable(metric):
        raise ValueError(f"metric is a scikit-learn scorer or its name, not {metric!r}.")
    return metrics.check_scoring(scoring=metric)


def measures_distances(function: Any) -> bool:
    """Tell whether a metric function is one of scikit-learn's for regression, such as RMSE."""
    return getattr(function, "__module__", "") == metrics.mean_absolute_error.__module__
