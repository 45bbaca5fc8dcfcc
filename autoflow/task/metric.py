"""Scores stored predictions with any scikit-learn scorer."""

from __future__ import annotations

import inspect
import math
import re
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import precision_score

from autoflow.exceptions import DataWarning
from autoflow.task.building import positive_class
from autoflow.task.label_scores import LABEL_METRICS, label_scores
from autoflow.task.losses import LogLoss, Loss, SquaredError
from autoflow.task.recognition import loss_behind
from autoflow.task.scorers import (
    LOG_LOSS,
    OF_CLASS_ONE,
    OF_POSITIVE_CLASS,
    RMSE,
    StoredNumbers,
    StoredProbabilities,
    measures_distances,
    scorer_for,
    scorer_name,
)
from autoflow.task.target import Target
from autoflow.warning_filters import silenced

_PROBE_ROWS = 500


class Metric:
    """Scores predictions for rows of a target, and higher is better.

    Predictions have the shape (rows, classes), or (rows, 1) for numbers. A metric that cannot score
    such a target is refused here, before any trial.
    """

    def __init__(
        self, metric: Any, target: Target, frame: pd.DataFrame, pos_label: Any = None
    ) -> None:
        metric = target.task.pick(LOG_LOSS, RMSE) if metric is None else metric
        self.target, self._frame = target, frame
        self.positive = positive_class(target.classes, pos_label)
        self._scorer = scorer_for(metric)
        self._scorer_name = scorer_name(metric) if isinstance(metric, str) else ""
        self._reads_rows = not type(self._scorer).__module__.startswith("sklearn.")
        self._function = getattr(self._scorer, "_score_func", self._scorer)
        function_name = getattr(self._function, "__name__", type(self._function).__name__)
        self.name: str = self._scorer_name or function_name
        # A user's scorer expects the user's labels, and RMSE on classes measures how far apart
        # they are. All other metrics are given the classes' positions, which are quicker to score.
        self._takes_positive_class = self._scorer_name in OF_POSITIVE_CLASS or (
            self._leaves_positive_class_open(pos_label)
        )
        is_by_position = self._scorer_name or self._takes_positive_class
        self._needs_labels = not is_by_position or measures_distances(self._function)
        # Whether it scores predicted labels, as F1 does, and not probabilities or numbers.
        self.counts_labels = self._probe()

    @property
    def depends_on_positive_class(self) -> bool:
        return self._takes_positive_class and self.positive is not None

    @property
    def counts_labels_quickly(self) -> bool:
        """Whether it is one of the metrics of labels that are computed without scikit-learn."""
        return self.counts_labels and self._scorer_name in LABEL_METRICS

    @cached_property
    def is_one_sided(self) -> bool:
        """Whether it rewards a threshold that flags nearly every row or nearly none.

        Recall does, and so does precision: each counts only one of the two kinds of mistake.
        """
        if self.target.n_classes != 2 or not self.counts_labels or self._reads_rows:
            return False
        if self._function is precision_score:
            return self._scorer_name != "precision_micro"
        y = np.arange(20) % 2
        target = Target(y, self.target.task)
        # In each, only one row of a class is found, and the other class is found whole.
        lopsided = np.where(np.arange(20) == 0, 0, 1), np.where(np.arange(20) == 1, 1, 0)
        try:
            perfect, *scores = (
                self._ask(np.eye(2)[said], target, y[:0]) for said in (y, *lopsided)
            )
        except Exception:  # A user's scorer may work only on its own table's rows.
            return False
        return math.isnan(perfect) or max(scores) >= perfect

    @property
    def loss(self) -> Loss:
        """The loss that learners should minimise to score well."""
        return self._recognised[0]

    @property
    def is_its_loss(self) -> bool:
        """Whether members may be blended by `loss`, without asking the scorer.

        Ranks and counts of labels move in steps, and weights that chase them overfit. So classes
        are always blended by log loss.
        """
        return self._recognised[1]

    def check_can_score(self, rows: np.ndarray) -> None:
        """Refuse folds that cannot be scored. `rows` are all the rows that they validate on."""
        target = self.target.take(rows)
        lacks_a_class = target.n_classes and not np.ptp(target.values)
        if lacks_a_class and math.isnan(
            self(target.as_matrix() * 0.9 + 0.1 / target.n_classes, rows)
        ):
            raise ValueError(
                f"The rows that the folds validate on are all of one class, so {self.name} cannot "
                "score them. Choose other folds or another metric, or add rows."
            )

    def __call__(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """Score predictions for these rows. It is NaN where undefined, as on a one-class fold."""
        try:
            return self.strictly(predicted, rows)
        except (ValueError, ZeroDivisionError):
            return math.nan

    def strictly(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """Score predictions for these rows, and let the scorer's errors through."""
        target, predicted = self.target.take(rows), np.asarray(predicted, float)
        y, weights = target.values, target.weights
        # The common metrics skip scikit-learn's checks, which cost more than a small fold's fit.
        if self._scorer_name == LOG_LOSS:
            of_true_class = np.maximum(predicted[np.arange(len(y)), y], np.finfo(float).eps)
            return float(np.average(np.log(of_true_class), weights=weights))
        if self._scorer_name == RMSE and target.classes is None:
            return -math.sqrt(np.average((predicted[:, 0] - y) ** 2, weights=weights))
        if self._scorer_name == "roc_auc" and weights is None and 0 < y.sum() < len(y):
            n_positive = int(y.sum())
            pairs_won = float(rankdata(predicted[:, 1]) @ y - n_positive * (n_positive + 1) / 2)
            return pairs_won / (n_positive * (len(y) - n_positive))
        if self.counts_labels_quickly and (len(y) if weights is None else weights.any()):
            return label_scores(predicted.argmax(axis=1), target, self.positive)[self.name]
        if self.counts_labels and not self._needs_labels and self._takes_weights:
            return self._score_confusion(predicted.argmax(axis=1), target)
        return self._ask(predicted, target, rows)

    def _leaves_positive_class_open(self, pos_label: Any) -> bool:
        """Tell whether it is a scorer such as `make_scorer(fbeta_score, beta=2)`, naming no class.

        Such a scorer takes the class 1, so that stays where there is one and no `pos_label`.
        """
        classes = self.target.classes
        if self._scorer_name or classes is None or len(classes) != 2:
            return False
        is_open = self._function in OF_CLASS_ONE and not re.search("labels?=", repr(self._scorer))
        return is_open and (pos_label is not None or 1 not in classes.tolist())

    def _score_confusion(self, decided: np.ndarray, target: Target) -> float:
        """Score one weighted row for each cell of the confusion matrix, in place of all rows."""
        n_classes = target.n_classes
        cells, cell_of_row = np.unique(target.values * n_classes + decided, return_inverse=True)
        true, predicted = np.divmod(cells, n_classes)
        condensed = Target(true, target.task, np.bincount(cell_of_row, target.weights))
        return self._ask(np.eye(n_classes)[predicted], condensed, cells[:0])

    def _ask(self, predicted: np.ndarray, target: Target, rows: np.ndarray) -> float:
        return self._call_scorer(*self._scorer_inputs(predicted, target), target.weights, rows)

    def _scorer_inputs(self, predicted: np.ndarray, target: Target) -> tuple[Any, np.ndarray]:
        """Return the estimator and the true values that the scorer is given."""
        y, classes = target.values, target.classes
        if classes is None:
            return StoredNumbers(predicted), y
        if self._needs_labels:
            return StoredProbabilities(predicted, classes), classes[y]
        if self.positive == 0 and self.depends_on_positive_class:
            # Named scorers take the class 1 for the positive one.
            predicted, y = predicted[:, ::-1], 1 - y
        return StoredProbabilities(predicted, np.arange(len(classes))), y

    def _call_scorer(
        self, model: Any, y: np.ndarray, weights: np.ndarray | None, rows: np.ndarray
    ) -> float:
        options = {} if weights is None else {"sample_weight": weights}
        X = self._frame.iloc[rows] if self._reads_rows else None
        with silenced():
            return float(self._scorer(model, X, y, **options))

    @cached_property
    def _takes_weights(self) -> bool:
        return "sample_weight" in inspect.signature(self._function).parameters

    @cached_property
    def _recognised(self) -> tuple[Loss, bool]:
        if self.target.classes is not None:
            return LogLoss(), True
        if self._scorer_name == RMSE:
            return SquaredError(), True

        def score(y: np.ndarray, predicted: np.ndarray) -> float:
            rows = np.arange(len(y)) % len(self._frame)
            try:
                return self._ask(predicted[:, None], Target(y), rows)
            except Exception:  # A user's scorer may work only on its own table's numbers.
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
        sample = self.target.take(rows)
        perfect = sample.as_matrix()
        predicted = task.pick(perfect + 0.1, np.maximum(perfect, self.loss.floor(y)))
        model, true = self._scorer_inputs(predicted, sample)
        try:
            try:
                self._call_scorer(model, true, sample.weights, rows)
            except TypeError as error:
                if self.target.weights is None or "sample_weight" not in str(error):
                    raise
                self.target = replace(self.target, weights=None)
                self._call_scorer(model, true, None, rows)
                warnings.warn(
                    f"The metric {self.name} takes no sample_weight, so scores are not weighted.",
                    DataWarning,
                    stacklevel=2,
                )
        except Exception as error:
            raise self._refusal(error) from error
        return isinstance(model, StoredProbabilities) and not model.was_asked_for_probabilities

    def _refusal(self, error: Exception) -> ValueError:
        if self._reads_rows and not _takes_an_estimator(self._scorer):
            return ValueError(
                f"The metric {self.name} is no scorer. If it compares true and predicted values, "
                f"pass sklearn.metrics.make_scorer({self.name}), with greater_is_better=False if "
                "it is an error."
            )
        count = self.target.n_classes
        if count and measures_distances(self._function) and self._has_word_labels():
            return ValueError(
                f"The metric {self.name} measures how far apart numbers are, and the classes are "
                "not numbers. Choose a metric for classes, or give the labels as numbers."
            )
        about = self.target.task.pick(f"a target of {count} classes", "a regression target")
        return ValueError(f"The metric {self.name} cannot score {about}: {error} Choose another.")

    def _has_word_labels(self) -> bool:
        classes = self.target.classes
        return classes is not None and any(isinstance(label, str) for label in classes.tolist())


def _takes_an_estimator(function: Any) -> bool:
    """A scorer needs an estimator, X and y; a bare metric needs only two arguments."""
    parameters = inspect.signature(function).parameters.values()
    return sum(parameter.default is parameter.empty for parameter in parameters) >= 3
