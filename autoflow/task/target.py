"""What is known of each row beside its features."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from autoflow.task.task import Task
from autoflow.task.validation import Split, Validation

_HOLDOUT_SHARE = 0.15


@dataclass(frozen=True)
class Target:
    """`values` are positions in the task's classes, or the numbers themselves."""

    values: np.ndarray
    task: Task = field(default_factory=Task)
    weights: np.ndarray | None = None
    validation: Validation = field(default_factory=Validation)

    @property
    def times(self) -> np.ndarray | None:
        """The time column's numbers, which for dates are seconds, if there is one."""
        return self.validation.times

    @property
    def classes(self) -> np.ndarray | None:
        return self.task.classes

    @property
    def n_classes(self) -> int:
        return self.task.n_classes

    @property
    def n_outputs(self) -> int:
        return self.task.n_outputs

    def take(self, rows: np.ndarray) -> Target:
        weights = None if self.weights is None else self.weights[rows]
        validation = self.validation.take(rows)
        return replace(self, values=self.values[rows], weights=weights, validation=validation)

    def firsts(self) -> np.ndarray:
        """The first row of each class, or just the first row."""
        return np.unique(self.values, return_index=True)[1] if self.n_classes else np.zeros(1, int)

    def as_matrix(self) -> np.ndarray:
        """What a perfect model would predict: a column for each class, or one of numbers."""
        return np.eye(self.n_classes)[self.values] if self.n_classes else self.values[:, None]

    def best_constant(self) -> np.ndarray:
        """The one row of predictions that suits all rows best."""
        if self.classes is None:
            return np.array([self.task.loss.best_constant(self.values, self.weights)])
        counts = np.bincount(self.values, self.weights, self.n_classes)
        return counts / (counts.sum() or 1)

    def parts(self, count: int = 3) -> list[Split]:
        """Return splits that hold out each row once, to fit and judge a small correction."""
        return self.validation.parts(len(self.values), count)

    def cluster_parts(self, count: int, seed: int) -> np.ndarray | None:
        """Return each row's part for cross-fitting an encoder, or None if any split will do.

        Groups stay whole, and so do some entities. In time order all entities do, since a row's
        neighbours in time would tell it more than the past can.
        """
        validation = self.validation
        if validation.clusters is None or len(np.unique(validation.clusters)) < 2:
            return None
        if validation.times is not None:
            validation = replace(validation, new_share=1.0)
        return validation.deal(self.values, count, np.random.default_rng(seed).spawn(1)[0])

    def holdout(self, seed: int, latest: bool = True) -> Split:
        """Return the rows to train on, with one of every class, and rows to stop early on.

        If the rows are too few to hold any out, both sides are all of them.
        """
        # A stream of its own: a simulated column that was drawn with the same seed would sort rows.
        random = np.random.default_rng(seed).spawn(1)[0]
        train, held = self.validation.holdout(len(self.values), _HOLDOUT_SHARE, random, latest)
        train[self.firsts()], held[self.firsts()] = True, False
        return np.flatnonzero(train), np.flatnonzero(held if held.any() else train)
