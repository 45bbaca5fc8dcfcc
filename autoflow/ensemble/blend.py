"""How the members' predictions become one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoflow.ensemble.calibration import Calibration
from autoflow.ensemble.stack import Stack
from autoflow.records import record
from autoflow.task import decision
from autoflow.task.task import softmax


@record("blend")
@dataclass(frozen=True)
class Blend:
    """A weighted mean of the members, its corrections, and the rule that turns it into labels."""

    weights: np.ndarray
    stack: Stack | None = None
    # The label is the class whose probability, times its scale, is highest.
    class_scales: np.ndarray | None = None
    # Whether the user set the threshold, which `refit` then keeps.
    is_set_by_hand: bool = False
    # Among two classes, the position of the one that the threshold is about.
    positive: int = 1
    # The correction that `calibrate` made. It comes last, before the threshold.
    calibration: Calibration | None = None

    def combine(self, members: Sequence[np.ndarray], shifts: Any = None) -> np.ndarray:
        """Combine the members' predictions, each of shape (rows, classes) or (rows, 1).

        `shifts`, of shape (rows, members), is what a gate adds to the logarithms of the weights.
        """
        if shifts is None:
            first, *others = (float(weight) * part for weight, part in zip(self.weights, members))
        else:
            weights = shifted(self.weights, shifts)
            first, *others = (weights[:, at : at + 1] * part for at, part in enumerate(members))
        mean = sum(others, first)
        combined = self.stack(mean, members) if self.stack else mean
        return self.calibration(combined) if self.calibration else combined

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's position in the classes."""
        return decision.decide(probabilities, self.class_scales, self.positive)

    @property
    def threshold(self) -> float | None:
        """The probability of the positive class above which it is predicted, if one is set."""
        if self.class_scales is None or len(self.class_scales) != 2:
            return None
        return decision.threshold_of(self.class_scales, 2, self.positive)

    def cutoff_for(self, position: int) -> float:
        """Return the probability from which the class at this position among two is predicted."""
        return decision.threshold_of(self.class_scales, 2, position)

    def describe(self) -> list[str]:
        """Name each stage in a few words, for pictures and the report."""
        lines = ["weighted mean"]
        if self.stack:
            lines.append(
                "corrected by a linear model" if self.stack.reads_members else "calibrated"
            )
        if self.calibration:
            lines.append("calibrated on recent rows")
        if self.class_scales is not None:
            threshold = self.threshold
            lines.append("tuned thresholds" if threshold is None else f"threshold {threshold:.3g}")
        return lines

    def check_saved(self) -> None:
        inputs = len(self.stack.coefficients) if self.stack else 2
        if self.positive not in (0, 1):
            raise ValueError("The positive class is not one of two.")
        if self.weights.ndim != 1 or inputs not in (2, 2 + len(self.weights)):
            raise ValueError("The blend's second level does not fit its weights.")


def shifted(weights: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return the weights for each row, of shape (rows, members), under a gate's shifts."""
    return softmax(shifts + np.log(weights))
