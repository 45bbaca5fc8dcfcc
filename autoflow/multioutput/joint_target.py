"""All targets as one matrix, for the learners that fit them at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autoflow.task.target import Target
from autoflow.task.task import Task

_ROWS_FOR_COMPONENT = 5_000


@dataclass(frozen=True)
class JointTarget(Target):
    """`values` are the targets' first principal component.

    So whatever takes one target, such as a target encoder, can take this in place of them all.
    """

    # Of shape (rows, outputs), with NaN where a target is missing. A number or two classes take
    # one column. More classes take an indicator column each.
    matrix: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    # Of shape (outputs,): the position of the target that each column belongs to.
    owners: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    holds_classes: bool = False

    @classmethod
    def of(cls, targets: Sequence[Target], known: np.ndarray) -> JointTarget:
        """`known`, of shape (rows, targets), is true where a target has a value."""
        first = targets[0]
        owners = np.repeat(range(len(targets)), [target.n_outputs for target in targets])
        matrix = np.hstack([target.as_matrix()[:, -target.n_outputs :] for target in targets])
        task = first.task
        joint = cls(
            np.zeros(len(matrix)),
            Task(time_column=task.time_column, gap=task.gap, entity_column=task.entity_column),
            first.weights,
            first.validation,
            np.where(known[:, owners], matrix, np.nan),
            owners,
            first.classes is not None,
        )
        standard = joint.standardized(*joint.units())
        sample = standard[:: 1 + len(standard) // _ROWS_FOR_COMPONENT]
        axis = np.linalg.eigh(sample.T @ sample)[1][:, -1]
        return replace(joint, values=standard @ axis)

    def take(self, rows: np.ndarray) -> JointTarget:
        taken = super().take(rows)
        assert isinstance(taken, JointTarget)
        return replace(taken, matrix=self.matrix[rows])

    @property
    def known(self) -> np.ndarray:
        """Of shape (rows, outputs): whether the row has a value."""
        return ~np.isnan(self.matrix)

    def start_of(self, target: int) -> int:
        """Return the first of the matrix's columns that belong to the target at this position."""
        return int(np.searchsorted(self.owners, target))

    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's centre and scale, under which every target has a variance of 1."""
        weights = self.known * (1.0 if self.weights is None else self.weights[:, None])
        shares = weights / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
        filled = np.nan_to_num(self.matrix)
        center = (shares * filled).sum(axis=0)
        variances = np.bincount(self.owners, (shares * np.square(filled - center)).sum(axis=0))
        scale = np.sqrt(variances)[self.owners]
        # A constant target has only rounding errors for a variance.
        return center, np.where(scale > 1e-13 * np.abs(center), scale, 1.0)

    def standardized(self, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Return the matrix in these units, with zero where a value is missing."""
        return np.nan_to_num((self.matrix - center) / scale)
