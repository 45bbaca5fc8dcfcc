"""One value that says what is predicted and how it is judged."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from autoflow.records import record
from autoflow.task.losses import LogLoss, Loss, SquaredError

CLASSIFICATION = "classification"
REGRESSION = "regression"
# The keys of the argument `costs`.
FALSE_POSITIVE, FALSE_NEGATIVE = "false_positive", "false_negative"

A = TypeVar("A")
B = TypeVar("B")


@record("task")
@dataclass(frozen=True, eq=False)
class Task:
    """What is predicted and how it is judged. `building.build_task` makes one for a user's fit.

    A prediction is a matrix: a column of probabilities for each class, or one column of numbers.
    """

    classes: np.ndarray | None = None
    loss: Loss = field(default_factory=SquaredError)
    # No number is predicted below this.
    floor: float = -math.inf
    # Columns go by their names in the schema. With a time column, later rows are to be predicted.
    time_column: str | None = None
    # Whether the prediction rises (1) or falls (-1) with a column. For two classes it is the
    # probability of the second, which is what learners fit, whichever class is the positive one.
    monotonic: Mapping[str, int] = field(default_factory=dict)
    # The position of the positive class among two. Where it is unset, that is the second.
    pos_label_index: int | None = None
    # What a false positive and a false negative cost.
    costs: Mapping[str, float] | None = None
    # How long an outcome takes to be known, in the time column's units: seconds for dates.
    gap: float = 0.0
    # The column that names a repeated entity, such as a customer, if one was noticed.
    entity_column: str | None = None

    @classmethod
    def of_classes(cls, classes: np.ndarray) -> Task:
        return cls(classes, LogLoss())

    @property
    def kind(self) -> str:
        return self.pick(CLASSIFICATION, REGRESSION)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def positive(self) -> int:
        """The position of the class that thresholds, constraints and explanations are about."""
        return 1 if self.pos_label_index is None else self.pos_label_index

    @property
    def pos_label(self) -> Any:
        """The label of the positive class, or None unless there are two classes."""
        if self.classes is None or self.n_classes != 2:
            return None
        return self.classes.tolist()[self.positive]

    @property
    def monotonic_cst(self) -> dict[str, int]:
        """The constraints as the user states them: for two classes, about the positive one."""
        direction = 1 if self.positive == 1 else -1
        return {name: direction * sign for name, sign in self.monotonic.items()}

    @property
    def cost_threshold(self) -> float | None:
        """The probability above which flagging a row costs less than passing it, under `costs`."""
        if self.costs is None:
            return None
        return self.costs[FALSE_POSITIVE] / sum(self.costs.values())

    @property
    def n_outputs(self) -> int:
        """How many functions a learner must fit: two classes need only one."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def width(self) -> int:
        """The number of columns of a prediction."""
        return self.n_classes or 1

    def pick(self, for_classes: A, for_numbers: B) -> A | B:
        """Return the first argument for classification, and the second for regression."""
        return for_numbers if self.classes is None else for_classes

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        """Turn raw scores, of shape (rows, n_outputs) or (rows, n_classes), into predictions."""
        if self.classes is None:
            return self.loss.from_scores(scores)
        if scores.shape[1] == 1:
            scores = scores * np.array([0.0, 1.0])
        return softmax(scores)

    @property
    def lowest_target(self) -> float:
        """The lowest possible true value. A count may be zero, though its predictions are not."""
        refuses_zero = self.loss.outside(np.arange(2.0))[0][0]
        return self.floor if refuses_zero else min(self.floor, 0.0)

    def bounded(self, predicted: np.ndarray) -> np.ndarray:
        return np.maximum(predicted, self.floor) if math.isfinite(self.floor) else predicted

    def objective(self, library: str) -> dict[str, Any]:
        """Return the parameters that make "lightgbm", "xgboost" or "catboost" learn this task."""
        if self.classes is None:
            return self.loss.objective(library)
        count = self.n_classes
        objectives: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
            "lightgbm": ({"objective": "binary"}, {"objective": "multiclass", "num_class": count}),
            "xgboost": (
                {"objective": "binary:logistic"},
                {"objective": "multi:softprob", "num_class": count},
            ),
            "catboost": ({"loss_function": "Logloss"}, {"loss_function": "MultiClass"}),
        }
        binary, multiclass = objectives[library]
        return multiclass if count > 2 else binary

    def check_saved(self) -> None:
        if self.pos_label_index not in (None, 0, 1):
            raise ValueError("The positive class is not one of two.")


def softmax(scores: np.ndarray) -> np.ndarray:
    """Return the softmax of each row. SciPy's cannot be traced into an ONNX graph."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
