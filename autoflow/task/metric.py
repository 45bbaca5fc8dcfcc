"""Scores stored predictions with any scikit-learn scorer."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from autoflow.task.target import Target
from hdl.errors import nearest

LOG_LOSS, RMSE = "neg_log_loss", "neg_root_mean_squared_error"
_SQUARED_ERRORS = (RMSE, "neg_mean_squared_error", "r2", "explained_variance")
_PROBE_ROWS = 500


class _Replay(BaseEstimator):
    """Stands in for a model, and answers a scorer with predictions that were made before."""

    def __init__(self, predicted: np.ndarray, classes: np.ndarray | None) -> None:
        self.predicted, self.classes = predicted, classes


class _ReplayRegressor(RegressorMixin, _Replay):
    def predict(self, X: Any) -> np.ndarray:
        return self.predicted[:, 0]


class _ReplayClassifier(ClassifierMixin, _Replay):
    gave_probabilities = False

    @property
    def classes_(self) -> Any:
        return self.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predicted.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        self.gave_probabilities = True
        return self.predicted / self.predicted.sum(axis=1, keepdims=True)


class Metric:
    """Higher is better. One that cannot score the target is refused here, before any trial."""

    def __init__(self, metric: Any, target: Target, frame: pd.DataFrame) -> None:
        metric = metric if metric is not None else LOG_LOSS if target.n_classes else RMSE
        self.target, self.frame, self.labels = target, frame, target.classes
        self.scorer = _scorer(metric)
        function = getattr(self.scorer, "_score_func", self.scorer)
        self.name = (
            metric
            if isinstance(metric, str)
            else getattr(function, "__name__", type(function).__name__)
        )
        self._known = metric if isinstance(metric, str) else ""
        if self._known and target.n_classes == 2 and 1 not in np.asarray(target.classes).tolist():
            # "f1" and its like look for the label 1. Here that is the second class.
            self.labels = np.arange(2)
        self.counts_labels = self._probe()

    @property
    def is_squared_error(self) -> bool:
        return self._known in _SQUARED_ERRORS

    def __call__(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """NaN where it is not defined, as on a fold that lacks a class."""
        try:
            return self.strictly(predicted, rows)
        except (ValueError, ZeroDivisionError):
            return math.nan

    def strictly(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        target, predicted = self.target.take(rows), np.asarray(predicted, float)
        y, weights = target.values, target.weights
        # The common metrics skip scikit-learn's checks, which cost more than a small fold's fit.
        if self._known == LOG_LOSS:
            true = np.maximum(predicted[np.arange(len(y)), y], np.finfo(float).eps)
            return float(np.average(np.log(true), weights=weights))
        if self._known == RMSE:
            return -math.sqrt(np.average((predicted[:, 0] - y) ** 2, weights=weights))
        if self._known == "roc_auc" and weights is None and 0 < (ones := int(y.sum())) < len(y):
            return float(rankdata(predicted[:, 1]) @ y - ones * (ones + 1) / 2) / (
                ones * (len(y) - ones)
            )
        return self._replayed(self._replay(predicted), rows)

    def _replay(self, predicted: np.ndarray) -> _Replay:
        return (_ReplayRegressor if self.labels is None else _ReplayClassifier)(
            predicted, self.labels
        )

    def _replayed(self, replay: _Replay, rows: np.ndarray) -> float:
        target = self.target.take(rows)
        y = target.values if self.labels is None else self.labels[target.values]
        options = {} if target.weights is None else {"sample_weight": target.weights}
        X = None if hasattr(self.scorer, "_score_func") else self.frame.iloc[rows]
        with warnings.catch_warnings(action="ignore"):
            return float(self.scorer(replay, X, y, **options))

    def _probe(self) -> bool:
        """Score a near-perfect model, and tell whether the scorer asked only for labels."""
        y, classes = self.target.values, self.target.n_classes
        rows = np.union1d(self.target.firsts(), np.arange(0, len(y), 1 + len(y) // _PROBE_ROWS))
        replay = self._replay(self.target.take(rows).as_matrix() + (0.1 if classes else 0))
        try:
            try:
                self._replayed(replay, rows)
            except TypeError as error:
                if self.target.weights is None or "sample_weight" not in str(error):
                    raise
                warnings.warn(
                    f"The metric {self.name} takes no sample_weight, so scores are not weighted.",
                    stacklevel=2,
                )
                self.target = replace(self.target, weights=None)
                self._replayed(replay, rows)
        except (ValueError, TypeError, AttributeError) as error:
            about = f"a target of {classes} classes" if classes else "a regression target"
            raise ValueError(
                f"The metric {self.name} cannot score {about}: {error} Choose another."
            ) from error
        return isinstance(replay, _ReplayClassifier) and not replay.gave_probabilities


def _scorer(metric: Any) -> Any:
    names = metrics.get_scorer_names()
    if isinstance(metric, str) and metric not in names:
        short = {
            "rmse": RMSE,
            "mse": "neg_mean_squared_error",
            "mae": "neg_mean_absolute_error",
            "auc": "roc_auc",
        }
        meant = short.get(metric.lower(), f"neg_{metric}" if f"neg_{metric}" in names else metric)
        raise ValueError(f"Unknown metric {metric!r}. {nearest(meant, names)}")
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(f"metric is a scikit-learn scorer or its name, not {metric!r}.")
    return metrics.check_scoring(scoring=metric)
