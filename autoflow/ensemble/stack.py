"""A second level over the members: calibration of their mean, or a linear stack of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoflow.records import record
from autoflow.task.losses import LEAST_PROBABILITY
from autoflow.task.task import softmax


@record("stack")
@dataclass(frozen=True)
class Stack:
    """A linear model of the members' mean, a constant and, if it `reads_members`, each member.

    For classes it is linear in the log probabilities, and `base` holds the classes' shares. For
    numbers, `base` and `scale` are the target's mean and standard deviation.
    """

    coefficients: np.ndarray
    base: np.ndarray
    scale: float

    @property
    def reads_members(self) -> bool:
        return len(self.coefficients) > 2

    def __call__(self, mean: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
        inputs = self.inputs(mean, members if self.reads_members else [])
        first, *others = (float(c) * part for c, part in zip(self.coefficients, inputs))
        return self.output(sum(others, first))

    def inputs(self, mean: np.ndarray, members: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the input of each coefficient. The second is a constant, and has only one row."""
        if len(self.base) > 1:
            return [np.log(part + LEAST_PROBABILITY) for part in (mean, self.base, *members)]
        mean, *members = ((part - self.base) / self.scale for part in (mean, *members))
        return [mean, np.ones(1), *members]

    def output(self, scores: np.ndarray) -> np.ndarray:
        if len(self.base) > 1:
            return softmax(scores)
        return scores * self.scale + self.base
