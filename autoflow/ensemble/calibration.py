"""Corrects a fitted model's probabilities on recent rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from autoflow.records import record
from autoflow.task.losses import LEAST_PROBABILITY
from autoflow.task.target import Target
from autoflow.task.task import softmax

# The prior's standard deviations around "no change". They let a few rows change little.
_SLOPE_DEVIATION = 0.5
_INTERCEPT_DEVIATION = 1.5
# A slope above zero keeps the rows' ranking, and with it the monotonic constraints.
_MIN_SLOPE = 0.05


@record("calibration")
@dataclass(frozen=True)
class Calibration:
    """One slope on the log probabilities, and an intercept for each class.

    For two classes this is Platt scaling. For more, it is temperature scaling with a bias.
    """

    slope: float
    intercepts: np.ndarray

    @classmethod
    def fit(cls, probabilities: np.ndarray, target: Target) -> Calibration:
        """Minimise the log loss of `probabilities`, which have the shape (rows, classes)."""
        from scipy.optimize import minimize

        logarithms = np.log(probabilities.astype(float) + LEAST_PROBABILITY)
        truth, rows = target.as_matrix(), np.arange(len(probabilities))
        weights = np.ones(len(rows)) if target.weights is None else target.weights
        # Unequal weights tell less than as many equal ones: they sum to the effective sample size.
        weights = weights * weights.sum() / np.square(weights).sum()
        unchanged = np.array([1.0] + [0.0] * target.n_classes)
        variances = np.square([_SLOPE_DEVIATION] + [_INTERCEPT_DEVIATION] * target.n_classes)

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            corrected = softmax(parameters[0] * logarithms + parameters[1:])
            change = parameters - unchanged
            loss = -weights @ np.log(corrected[rows, target.values] + 1e-300)
            residuals = (corrected - truth) * weights[:, None]
            gradient = np.append(np.sum(residuals * logarithms), residuals.sum(axis=0))
            return loss + np.sum(change**2 / variances) / 2, gradient + change / variances

        bounds = [(_MIN_SLOPE, None)] + [(None, None)] * target.n_classes
        best = minimize(loss_and_gradient, unchanged, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(best[0]), best[1:])

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.slope * np.log(probabilities + LEAST_PROBABILITY) + self.intercepts)

    def check_saved(self) -> None:
        if np.ndim(self.intercepts) != 1 or len(self.intercepts) < 2:
            raise ValueError("A calibration needs an intercept for each class.")
