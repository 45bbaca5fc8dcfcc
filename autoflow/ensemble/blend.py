"""How the members' predictions become one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoflow.ensemble.stack import Stack


@dataclass(frozen=True)
class Blend:
    weights: np.ndarray
    stack: Stack | None = None
    class_scales: np.ndarray | None = None

    def combine(self, members: Sequence[np.ndarray]) -> np.ndarray:
        mean = np.tensordot(self.weights, np.asarray(members), 1)
        return self.stack(mean, members) if self.stack else mean

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's position in the classes."""
        scales = 1 if self.class_scales is None else self.class_scales
        return (probabilities * scales).argmax(axis=1)

    @property
    def threshold(self) -> float | None:
        """The probability of the second of two classes above which it is predicted, if tuned."""
        scales = self.class_scales
        return float(scales[0] / scales.sum()) if scales is not None and len(scales) == 2 else None

    def describe(self) -> list[str]:
        lines = ["weighted mean"]
        if self.stack:
            lines.append("linear stack" if self.stack.reads_members else "calibrated")
        if self.class_scales is not None:
            lines.append(
                f"threshold {self.threshold:.3g}" if self.threshold else "tuned class thresholds"
            )
        return lines
