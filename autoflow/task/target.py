"""What is known of each row beside its features."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from autoflow.task.task import Task


@dataclass(frozen=True)
class Target:
    """`values` are positions in the task's classes, or the numbers themselves."""

    values: np.ndarray
    task: Task = field(default_factory=Task)
    weights: np.ndarray | None = None
    # With a time column: its numbers, which for dates are seconds.
    times: np.ndarray | None = None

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
        weights, times = (None if a is None else a[rows] for a in (self.weights, self.times))
        return replace(self, values=self.values[rows], weights=weights, times=times)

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

    def parts(self, count: int = 3) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rows to fit a small correction on, and rows to judge it on. Periods stay together."""
        rows = np.arange(len(self.values))
        part = rows % count
        if self.times is not None:
            part[np.argsort(self.times, kind="stable")] = rows * count // len(rows)
        return [(rows[part != at], rows[part == at]) for at in range(count)]
