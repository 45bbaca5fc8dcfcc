"""Kernel ridge regression of all targets under one metric, which they all help to learn."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from autoflow.components.base.distances import padded
from autoflow.components.base.learner import FitBudget, Range, Rows, relative_weights
from autoflow.components.learners.kernel import ridge
from autoflow.multioutput.learners.base import joint_learner, joint_target_of, sigmoid, sketched

_LEARNT = (
    *("range_", "origin_", "axes_", "centers_", "coefficients_", "in_single_", "mean_"),
    *("calibration_", "slope_", "intercept_", "gives_probabilities_"),
)
# A row of this weight has no say, and the matrix still stays finite.
_NO_WEIGHT = 1e-9
# Up to this many rows, an eigendecomposition lets every output have a penalty of its own.
_MAX_SPECTRAL_ROWS = 1_200
_RIDGE_FACTORS = np.geomspace(0.01, 1_000, 21)
_MIN_RIDGE = 1e-6
# The time of a solve grows with this power of its rows. So few rows take no time to speak of.
_POWER_OF_ROWS, _MIN_EXACT_ROWS = 2.4, 500


class _Solution(NamedTuple):
    # Of shape (centers, outputs).
    coefficients: np.ndarray
    # Leave-one-out predictions for the last rows, or for all.
    left_out: np.ndarray


class _JointKernel(ridge.Kernel):
    """Its scores are in standard units. `slope_` and `intercept_` make them numbers or logits."""

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        order = np.random.default_rng(budget.seed).permutation(len(train.X))
        train = train.take(order[: self.max_rows * ridge.EXACT_ROWS_PER_CENTER])
        target = joint_target_of(train)
        self.range_ = Range.of(train.X, train.target.times)
        X = self.range_.for_training(train.X)
        self.origin_ = X.mean(axis=0)
        X -= self.origin_
        self.intercept_, self.slope_ = target.units()
        Y = target.standardized(self.intercept_, self.slope_)
        weights = relative_weights(target)
        weights = np.ones(len(X)) if weights is None else np.maximum(weights, 1e-6)
        self._fit_metric(X, sketched(Y, budget.seed), weights, budget)
        self.coefficients_, left_out = self._solve(
            self._project(X), Y, weights, target.known, budget
        )
        self.in_single_, self.mean_, self.calibration_ = False, np.zeros(Y.shape[1]), None
        self.gives_probabilities_ = target.holds_classes
        if target.holds_classes:
            last = slice(self._rows_used - len(left_out), self._rows_used)
            self._calibrate(left_out, target.matrix[last], weights[last])

    def infer(self, X: np.ndarray) -> np.ndarray:
        scores = super().infer(X) * self.slope_ + self.intercept_
        return sigmoid(scores) if self.gives_probabilities_ else scores

    def _solve(
        self,
        Z: np.ndarray,
        Y: np.ndarray,
        weights: np.ndarray,
        known: np.ndarray,
        budget: FitBudget,
    ) -> _Solution:
        """Solve once for each set of outputs that are known in the same rows."""
        outputs_by_rows: dict[bytes, list[int]] = {}
        for output, rows in enumerate(known.T):
            outputs_by_rows.setdefault(rows.tobytes(), []).append(output)
        affordable = min(self.max_rows, self._affordable_rows(Z, weights, budget))
        affordable = max(affordable / len(outputs_by_rows) ** (1 / _POWER_OF_ROWS), _MIN_EXACT_ROWS)
        is_exact = len(Z) <= affordable
        n_centers = len(Z) if is_exact else int(affordable) // ridge.EXACT_ROWS_PER_CENTER
        self.centers_ = Z[:n_centers].astype(np.float32)
        self._rows_used = min(len(Z), ridge.ROWS_PER_CENTER * n_centers)
        Z, Y, weights, known = (array[: self._rows_used] for array in (Z, Y, weights, known))
        if is_exact and known.all() and len(Z) <= _MAX_SPECTRAL_ROWS:
            return self._solve_spectrally(Z, Y, weights)
        solve = self._solve_exactly if is_exact else self._solve_on_centers
        solutions = [
            # Each output is given twice, since a lone one gets no leave-one-out predictions.
            solve(Z, Y[:, [*outputs, outputs[0]]], weights * (known[:, outputs[0]] + _NO_WEIGHT))
            for outputs in outputs_by_rows.values()
        ]
        order = np.argsort(np.concatenate(list(outputs_by_rows.values())))
        joined = (np.hstack([part[:, :-1] for part in parts]) for parts in zip(*solutions))
        return _Solution(*(matrix[:, order] for matrix in joined))

    def _solve_spectrally(self, Z: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> _Solution:
        """Give each output the penalty of highest marginal likelihood.

        What the targets have in common is less noisy than what sets them apart. So their principal
        components are tried as the outputs too, and kept if the leave-one-out error is lower.
        """
        roots = np.sqrt(weights)[:, None]
        spectrum, basis = linalg.eigh(roots * self._kernel(Z, padded(Z)) * roots.T, driver="evd")
        ridges = np.maximum(self._ridge * _RIDGE_FACTORS, _MIN_RIDGE)
        penalized = np.maximum(spectrum, 0) + ridges[:, None]
        log_determinants = np.log(penalized).sum(axis=1, keepdims=True)
        solutions = []
        for rotation in (np.eye(Y.shape[1]), np.linalg.eigh(Y.T @ Y)[1]):
            rotated = basis.T @ (roots * Y) @ rotation
            misfits = (1 / penalized) @ np.square(rotated) + 1e-300
            inverse = 1 / penalized[(len(Z) * np.log(misfits) + log_determinants).argmin(axis=0)].T
            coefficients = basis @ (rotated * inverse)
            errors = coefficients / (np.square(basis) @ inverse) / roots @ rotation.T
            solutions.append(_Solution(roots * coefficients @ rotation.T, Y - errors))
        return min(solutions, key=lambda own: np.square(roots * (Y - own.left_out)).sum())

    def _calibrate(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        """Fit a logistic curve to each output's leave-one-out scores, as in Platt scaling."""
        from sklearn.linear_model import LogisticRegression

        for at in range(scores.shape[1]):
            known = ~np.isnan(labels[:, at])
            # A perfect score of each class is added, since the rows may lack a rare one.
            perfect = (np.arange(2) - self.intercept_[at]) / self.slope_[at]
            curve = LogisticRegression(C=100, solver="newton-cholesky").fit(
                np.append(scores[known, at], perfect)[:, None],
                np.append(labels[known, at], [0, 1]),
                np.append(weights[known], [1, 1]),
            )
            self.slope_[at], self.intercept_[at] = curve.coef_.item(), curve.intercept_.item()


@joint_learner(*_LEARNT)
class JointKernelRidge(_JointKernel, ridge.KernelRidge):
    """`kernel` for all targets. `slope_` and `intercept_` make its scores numbers or logits."""


@joint_learner(*_LEARNT)
class JointTunedKernel(_JointKernel, ridge.TunedKernel):
    """`tuned_kernel` for all targets. `slope_` and `intercept_` are as in `joint kernel`."""
