"""The loss that members are chosen by."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from autoflow.task.target import Target

# The score of a matrix of predictions for the target's rows. Higher is better.
Measure = Callable[[np.ndarray], float]
LEAST_PROBABILITY = 1e-6


class Loss:
    """Log loss or RMSE, or a regression's own `measure`.

    Ranks and counts of labels move in steps, and weights that chase them overfit. So classes are
    always blended by log loss.
    """

    def __init__(self, target: Target, measure: Measure | None = None) -> None:
        self.target, self.measure = target, measure
        self.scale = float(target.values.std()) or 1.0
        weights = target.weights
        self.weights = np.ones(len(target.values)) if weights is None else weights + 1e-300

    def column(self, predicted: np.ndarray) -> np.ndarray:
        """One number a row that blends as predictions do: the true class's share, or the error."""
        y = self.target.values
        if self.target.n_classes:
            return np.maximum(predicted[np.arange(len(y)), y], LEAST_PROBABILITY, dtype=np.float32)
        return np.clip((predicted[:, 0] - y) / self.scale, -1e6, 1e6).astype(np.float32)

    def __call__(self, columns: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """The loss of each of `columns`, with every row taken `counts` times."""
        if self.measure:
            predictions = columns.astype(float) * self.scale + self.target.values
            losses = [-self.measure(predicted[:, None]) for predicted in predictions]
            return np.nan_to_num(losses, nan=np.inf)
        weights = self.weights if counts is None else self.weights * counts
        shares = (weights / weights.sum()).astype(np.float32)
        if self.target.n_classes:
            return -(np.log(columns) @ shares)
        return np.sqrt(np.square(columns) @ shares)

    def of(self, predicted: np.ndarray) -> float:
        return float(self(self.column(predicted)[None])[0])
