"""The nearest-neighbour learner."""

from __future__ import annotations

import numpy as np

from autoflow.components.component import DENSE, LEARNER, component, loguniform
from autoflow.components.learner import Effort, Learner, Range, Rows, relative_weights
from autoflow.components.step import sample_rows


@component(
    "knn",
    LEARNER,
    family=DENSE,
    space={"n_neighbors": loguniform(3, 100), "power": loguniform(0.3, 4.0)},
)
class Neighbours(Learner):
    """Averages the nearest of up to `max_rows` training rows, which it keeps."""

    n_neighbors: int = 15
    power: float = 1.5
    max_rows: int = 20_000

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        from sklearn.neighbors import NearestNeighbors

        train = train.take(sample_rows(len(train.X), self.max_rows, effort.seed))
        self.range_ = Range.of(train.X)
        # Equal rows become one, so that no tie decides which of them are neighbours.
        points, point_of = np.unique(self.range_(train.X), axis=0, return_inverse=True)
        weights = relative_weights(train.target)
        weights = np.ones(len(train.X)) if weights is None else weights
        weighted = (
            np.column_stack([train.target.as_matrix(), np.ones(len(weights))]) * weights[:, None]
        )
        self.sums_ = np.column_stack([np.bincount(point_of, column) for column in weighted.T])
        self.prior_ = weighted.mean(axis=0)
        count = min(self.n_neighbors + 1, len(points))
        self.index_ = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)

    def infer(self, X: np.ndarray) -> np.ndarray:
        distances, nearest = self.index_.kneighbors(self.range_(X))
        # A weight falls to zero at the last neighbour, so rounding cannot make a prediction jump.
        closeness = 1 - distances / np.maximum(distances[:, -1:], 1e-6)
        weights = np.maximum(closeness - 1e-5, 0) ** self.power
        sums = np.einsum("rn,rnc->rc", weights, self.sums_[nearest])
        sums += (0.01 * weights.sum(axis=1, keepdims=True) + 1e-4) * self.prior_
        return sums[:, :-1] / sums[:, -1:]
