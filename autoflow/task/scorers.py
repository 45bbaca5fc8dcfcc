"""From the arguments `metric` and `pos_label` to a scikit-learn scorer of finished predictions."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from hdl.errors import nearest

LOG_LOSS, RMSE = "neg_log_loss", "neg_root_mean_squared_error"
# The named metrics that score one class: their function, and what they ask of a model.
OF_ONE_CLASS = {
    "average_precision": (metrics.average_precision_score, "predict_proba"),
    "f1": (metrics.f1_score, "predict"),
    "jaccard": (metrics.jaccard_score, "predict"),
    "precision": (metrics.precision_score, "predict"),
    "recall": (metrics.recall_score, "predict"),
}
_SHORT_NAMES = {
    "rmse": RMSE,
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "auc": "roc_auc",
}


class _StandIn(BaseEstimator):
    """Answers a scorer with predictions that were made before."""

    def __init__(self, predicted: np.ndarray, classes: np.ndarray | None = None) -> None:
        self.predicted, self.classes = predicted, classes


class Numbers(RegressorMixin, _StandIn):
    def predict(self, X: Any) -> np.ndarray:
        return self.predicted[:, 0]


class Probabilities(ClassifierMixin, _StandIn):
    was_asked_for_them = False

    @property
    def classes_(self) -> Any:
        return self.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predicted.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        self.was_asked_for_them = True
        return self.predicted / self.predicted.sum(axis=1, keepdims=True)


def scorer_for(metric: Any, positive: int | None) -> Any:
    """A named metric is given classes by their positions, of which `positive` is one."""
    if not isinstance(metric, str):
        if not callable(metric):
            raise ValueError(f"metric is a scikit-learn scorer or its name, not {metric!r}.")
        return metrics.check_scoring(scoring=metric)
    names = metrics.get_scorer_names()
    if metric not in names:
        negated = f"neg_{metric}" if f"neg_{metric}" in names else metric
        meant = _SHORT_NAMES.get(metric.lower(), negated)
        raise ValueError(f"Unknown metric {metric!r}. {nearest(meant, names)}")
    if metric in OF_ONE_CLASS and positive is not None:
        function, method = OF_ONE_CLASS[metric]
        return metrics.make_scorer(function, response_method=method, pos_label=positive)
    return metrics.get_scorer(metric)


def positive_class(classes: np.ndarray | None, pos_label: Any) -> int | None:
    """Its position among two classes. Unset, it is the label 1 or else the second class."""
    labels = [] if classes is None else classes.tolist()
    if pos_label is None:
        return None if len(labels) != 2 else labels.index(1) if 1 in labels else 1
    if len(labels) != 2:
        raise ValueError(
            f"pos_label needs two classes, and the target has {len(labels)}. Leave it unset."
        )
    if pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is no class. Choose one of {labels}.")
    return labels.index(pos_label)
