"""The loss on out-of-fold predictions by which an ensemble's members are chosen and weighted."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from autoflow.task.losses import LEAST_PROBABILITY, SquaredError
from autoflow.task.target import Target

# The score of a matrix of predictions for the target's rows. Higher is better.
Measure = Callable[[np.ndarray], float]
# Rows with no error among them do not show that there will be none. So labels are smoothed as if
# this many of all rows had another class, and certainty beyond that counts against a blend.
_ASSUMED_ERRORS = 0.3


def label_smoothing(target: Target) -> float:
    """Return the weight with which each row also counts as being of some other class."""
    return _ASSUMED_ERRORS / len(target.values)


class Objective:
    """Computes the task's loss for many candidate blends at once.

    If a regression metric corresponds to no known loss, `measure` is used in its place.
    """

    def __init__(self, target: Target, measure: Measure | None = None) -> None:
        self.target, self.measure = target, measure
        self.scale = float(target.values.std()) or 1.0
        weights = target.weights
        self.weights = np.ones(len(target.values)) if weights is None else weights + 1e-300

    def column(self, predicted: np.ndarray) -> np.ndarray:
        """Reduce predictions to shape (rows,): the true class's probability, or the scaled error.

        A weighted mean of such columns is the column of the weighted mean of the predictions.
        """
        y = self.target.values
        if self.target.classes is not None:
            return np.maximum(predicted[np.arange(len(y)), y], LEAST_PROBABILITY, dtype=np.float32)
        return np.clip((predicted[:, 0] - y) / self.scale, -1e6, 1e6).astype(np.float32)

    def __call__(self, columns: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """Return a loss for each of `columns`, of shape (candidates, rows).

        `counts` says how often each row is taken, for a bootstrap sample.
        """
        y, task = self.target.values, self.target.task
        weights = self.weights if counts is None else self.weights * counts
        shares = (weights / weights.sum()).astype(np.float32)
        if task.classes is not None:
            as_other_class = task.loss.per_row(y, np.maximum(1 - columns, LEAST_PROBABILITY))
            smoothing = label_smoothing(self.target) * (as_other_class @ shares)
            return task.loss.per_row(y, columns) @ shares + smoothing
        if isinstance(task.loss, SquaredError) and not self.measure:
            return np.sqrt(np.square(columns) @ shares)
        predictions = task.bounded(columns.astype(float) * self.scale + y)
        if self.measure:
            losses = [-self.measure(predicted[:, None]) for predicted in predictions]
            return np.nan_to_num(losses, nan=np.inf)
        return task.loss.per_row(y, predictions) @ shares

    def resamples(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield the `counts` of bootstrap samples. Rows that belong together get the same count."""
        units = self.target.validation.units(len(self.weights))
        while True:
            yield random.exponential(size=units.max() + 1)[units]

    def of(self, predicted: np.ndarray) -> float:
        """Return the loss of one matrix of predictions."""
        return float(self(self.column(predicted)[None])[0])
