"""The nearest-neighbour learner."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import DENSE, LEARNER, component, loguniform
from autoflow.components.base.distances import closeness, nearest
from autoflow.components.base.learner import FitBudget, Learner, Range, Rows, relative_weights
from autoflow.components.base.step import sample_rows

_CELLS_AT_ONCE = 250_000


@component(
    "knn",
    LEARNER,
    title="nearest neighbours",
    holds_rows="training rows, as encoded numbers, and their targets",
    family=DENSE,
    space={"n_neighbors": loguniform(3, 100), "power": loguniform(0.3, 4.0)},
)
class Neighbours(Learner):
    """Averages the nearest of up to `max_rows` training rows, which it keeps."""

    n_neighbors: int = 15
    power: float = 1.5
    max_rows: int = 20_000

    learnt = {
        "range_": "the bounds of its input",
        "origin_": "the mean of its input, which is subtracted",
        "points_": "the distinct training rows that it keeps",
        "sums_": "for each point: its rows' weighted targets, and then their weight",
        "prior_": "the same for the average row",
        "center_": "what is added to the result",
    }

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        self.__dict__.pop("_compiled", None)
        train = train.take(sample_rows(len(train.X), self.max_rows, budget.seed))
        self.range_ = Range.of(train.X, train.target.times)
        X = self.range_.for_training(train.X)
        self.origin_ = X.mean(axis=0)
        # Equal rows become one, so that no tie decides which of them are neighbours.
        points = (X - self.origin_).astype(np.float32)
        self.points_, point_of = np.unique(points, axis=0, return_inverse=True)
        weights = relative_weights(train.target)
        weights = np.ones(len(X)) if weights is None else weights
        self.center_ = train.target.task.loss.units(train.target.values)[0]
        Y = train.target.as_matrix() - self.center_
        weighted = np.column_stack([Y, np.ones(len(X))]) * weights[:, None]
        self.sums_ = np.column_stack([np.bincount(point_of.ravel(), v) for v in weighted.T])
        self.prior_ = weighted.mean(axis=0)

    def check_learnt(self) -> None:
        if hasattr(self, "points_") and len(self.points_) != len(self.sums_):
            raise ValueError("knn needs a row of sums for each point.")

    def infer(self, X: np.ndarray) -> np.ndarray:
        # ONNX Runtime picks the nearest several times as fast as NumPy.
        return onnx.in_batches(self._compiled, X, max(16, _CELLS_AT_ONCE // len(self.points_)))

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_compiled"}

    @cached_property
    def _compiled(self) -> onnx.Compiled:
        return onnx.Compiled(self._average)

    def _average(self, X: np.ndarray) -> np.ndarray:
        count = min(self.n_neighbors + 1, len(self.points_))
        distances, at = nearest(self.range_(X) - self.origin_, self.points_.astype(float), count)
        weights = closeness(distances) ** float(self.power)
        sums = (weights[:, :, None] * onnx.take(self.sums_, at)).sum(axis=1)
        sums = sums + (0.01 * weights.sum(axis=1, keepdims=True) + 1e-4) * self.prior_
        return sums[:, :-1] / sums[:, -1:] + self.center_
