"""Scores stored predictions with any scikit-learn scorer."""

from __future__ import annotations

import inspect
import math
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from autoflow.exceptions import DataWarning
from autoflow.task.losses import LogLoss, Loss, SquaredError
from autoflow.task.recognition import loss_behind
from autoflow.task.scorers import (
    LOG_LOSS,
    OF_ONE_CLASS,
    RMSE,
    Numbers,
    Probabilities,
    positive_class,
    scorer_for,
)
from autoflow.task.target import Target

_PROBE_ROWS = 500


class Metric:
    """Higher is better. One that cannot score such a target is refused here, before any trial."""

    def __init__(
        self, metric: Any, target: Target, frame: pd.DataFrame, pos_label: Any = None
    ) -> None:
        metric = target.task.pick(LOG_LOSS, RMSE) if metric is None else metric
        self.target, self._frame = target, frame
        self._known = metric if isinstance(metric, str) else ""
        self.positive = positive_class(target.classes, pos_label)
        self._scorer = scorer_for(metric, self.positive)
        # A user's own scorer expects the user's own labels.
        self._labels = np.arange(target.n_classes) if self._known else target.classes
        self._reads_rows = not type(self._scorer).__module__.startswith("sklearn.")
        function = getattr(self._scorer, "_score_func", self._scorer)
        self._function = function
        self.name: str = self._known or getattr(function, "__name__", type(function).__name__)
        self.counts_labels = self._probe()

    @property
    def loss(self) -> Loss:
        """What learners should minimise to score well."""
        return self._recognised[0]

    @property
    def is_its_loss(self) -> bool:
        """Whether members may be blended by `loss`, without asking the scorer.

        Ranks and counts of labels move in steps, and weights that chase them overfit. So classes
        are always blended by log loss.
        """
        return self._recognised[1]

    def check_can_score(self, rows: np.ndarray) -> None:
        """`rows` are all that the folds validate on."""
        target = self.target.take(rows)
        lacks_a_class = target.n_classes and not np.ptp(target.values)
        if lacks_a_class and math.isnan(
            self(target.as_matrix() * 0.9 + 0.1 / target.n_classes, rows)
        ):
            raise ValueError(
                f"The rows that the folds validate on are all of one class, so {self.name} cannot "
                "score them. Choose other folds or another metric, or add rows."
            )

    def warn_of_unnamed_class(self) -> None:
        """For when `pos_label` is unset."""
        classes = self.target.classes
        if self._known not in OF_ONE_CLASS or classes is None or self.positive is None:
            return
        if classes.tolist() != [0, 1]:
            scored, other = (classes.tolist()[at] for at in (self.positive, 1 - self.positive))
            warnings.warn(
                f"The metric {self.name} scores the class {scored!r}. If {other!r} is the one to "
                f"find, pass pos_label={other!r}.",
                DataWarning,
                stacklevel=2,
            )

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
            won = float(rankdata(predicted[:, 1]) @ y - ones * (ones + 1) / 2)
            return won / (ones * (len(y) - ones))
        if self._known and self.counts_labels and self._takes_weights:
            return self._of_pairs(predicted.argmax(axis=1), target)
        return self._ask(self._stand_in(predicted), target, rows)

    def _of_pairs(self, decided: np.ndarray, target: Target) -> float:
        """One weighted row for each pair of true and predicted class scores as all rows do."""
        count = target.n_classes
        pairs, positions = np.unique(target.values * count + decided, return_inverse=True)
        few = Target(pairs // count, target.task, np.bincount(positions, target.weights))
        return self._ask(self._stand_in(np.eye(count)[pairs % count]), few, pairs[:0])

    def _stand_in(self, predicted: np.ndarray) -> Numbers | Probabilities:
        return self.target.task.pick(Probabilities, Numbers)(predicted, self._labels)

    def _ask(self, model: Numbers | Probabilities, target: Target, rows: np.ndarray) -> float:
        y = target.values if target.classes is None else np.asarray(self._labels)[target.values]
        options = {} if target.weights is None else {"sample_weight": target.weights}
        X = self._frame.iloc[rows] if self._reads_rows else None
        with warnings.catch_warnings(action="ignore"):
            return float(self._scorer(model, X, y, **options))

    @cached_property
    def _takes_weights(self) -> bool:
        return "sample_weight" in inspect.signature(self._function).parameters

    @cached_property
    def _recognised(self) -> tuple[Loss, bool]:
        if self.target.classes is not None:
            return LogLoss(), True
        if self._known == RMSE:
            return SquaredError(), True

        def score(y: np.ndarray, predicted: np.ndarray) -> float:
            rows = np.arange(len(y)) % len(self._frame)
            try:
                return self._ask(Numbers(predicted[:, None]), Target(y), rows)
            except Exception:  # a user's scorer may bear only its own table's numbers
                return math.nan

        with np.errstate(all="ignore"):
            is_own = not getattr(self._function, "__module__", "").startswith("sklearn.")
            return loss_behind(score, self.target.values, may_mask=is_own)

    def _probe(self) -> bool:
        """Score a near-perfect model, and tell whether the scorer asked only for labels."""
        y, task = self.target.values, self.target.task
        if self.loss.outside(y)[0].any():
            return False
        rows = np.union1d(self.target.firsts(), np.arange(0, len(y), 1 + len(y) // _PROBE_ROWS))
        perfect = self.target.take(rows).as_matrix()
        model = self._stand_in(task.pick(perfect + 0.1, np.maximum(perfect, self.loss.floor(y))))
        try:
            try:
                self._ask(model, self.target.take(rows), rows)
            except TypeError as error:
                if self.target.weights is None or "sample_weight" not in str(error):
                    raise
                self.target = replace(self.target, weights=None)
                self._ask(model, self.target.take(rows), rows)
                warnings.warn(
                    f"The metric {self.name} takes no sample_weight, so scores are not weighted.",
                    DataWarning,
                    stacklevel=2,
                )
        except Exception as error:
            raise self._refusal(error) from error
        return isinstance(model, Probabilities) and not model.was_asked_for_them

    def _refusal(self, error: Exception) -> ValueError:
        if self._reads_rows and not _takes_an_estimator(self._scorer):
            return ValueError(
                f"The metric {self.name} is no scorer. If it compares true and predicted values, "
                f"pass sklearn.metrics.make_scorer({self.name}), with greater_is_better=False if "
                "it is an error."
            )
        count = self.target.n_classes
        about = self.target.task.pick(f"a target of {count} classes", "a regression target")
        return ValueError(f"The metric {self.name} cannot score {about}: {error} Choose another.")


def _takes_an_estimator(function: Any) -> bool:
    """A scorer needs an estimator, X and y; a bare metric needs only two arguments."""
    parameters = inspect.signature(function).parameters.values()
    return sum(parameter.default is parameter.empty for parameter in parameters) >= 3
