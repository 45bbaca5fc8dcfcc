"""Kernel ridge regression, with a metric that is learnt from the model's own gradients.

The metric follows Radhakrishnan et al., "Mechanism for feature learning in neural networks and
backpropagation-free machine learning models" (Science, 2024). scikit-learn's KernelRidge lacks both
that and the leave-one-out scores from which the probabilities are calibrated here.
"""

from __future__ import annotations

import math
import time

import numpy as np
from scipy import linalg

from autoflow import onnx
from autoflow.components.base.component import (
    DENSE,
    LEARNER,
    choice,
    component,
    loguniform,
    uniform,
)
from autoflow.components.base.distances import padded, squared_distances
from autoflow.components.base.learner import FitBudget, Learner, Range, Rows, relative_weights
from autoflow.components.learners.kernel.link import fit_link, linked
from autoflow.components.learners.kernel.tuning import MetricTuner

_METRIC_ROWS = 1_500
_CALIBRATION_ROWS = 1_200
_MAX_FULL_METRIC = 256
ROWS_PER_CENTER = 24
# The approximation works in double precision, so this many fewer centers cost about the same.
EXACT_ROWS_PER_CENTER = 5
_CELLS_AT_ONCE = 60_000
_MAX_METRIC_OUTPUTS = 32
_TIMED_ROWS = 800
_INITIAL_BANDWIDTH = 2.0
_MAX_MIXED_COLUMNS = 100
# Each step of the tuning looks for neighbours among so many cells.
_TUNED_CELLS, _CELLS_A_ROW = 600_000, 32
# Single precision halves the time to predict. Its error grows with the coefficients' norm, and at
# this many times the target's spread is 5e-5 of that.
_MAX_NORM_IN_SINGLE = 1_500


class Kernel(Learner):
    """Kernel ridge regression under a metric that a subclass learns."""

    kernel: str = "laplace"
    max_rows: int = 6_000

    learnt = {
        "range_": "the bounds of its input",
        "origin_": "the mean of its input, which is subtracted",
        "axes_": "the metric: a factor for each column, or a matrix",
        "centers_": "the training rows that it keeps, under that metric",
        "coefficients_": "for each center, its weight in each score",
        "in_single_": "whether the kernel's values are computed in single precision",
        "mean_": "what is added to the scores",
        "calibration_": "for classes, the softness and power that make probabilities of scores",
    }

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        random = np.random.default_rng(budget.seed)
        most = ROWS_PER_CENTER * max(1, self.max_rows // EXACT_ROWS_PER_CENTER)
        train = train.take(random.permutation(len(train.X))[: max(most, self.max_rows)])
        self.range_, task = Range.of(train.X, train.target.times), train.target.task
        X, Y = self.range_.for_training(train.X), train.target.as_matrix()
        weights = relative_weights(train.target)
        weights = np.ones(len(X)) if weights is None else np.maximum(weights, 1e-6)
        self.origin_, self.mean_ = X.mean(axis=0), np.average(Y, axis=0, weights=weights)
        X, Y = X - self.origin_, Y - self.mean_
        metric_targets = Y[:, : task.n_outputs]
        if task.n_outputs > _MAX_METRIC_OUTPUTS:
            # Each output costs a pass, and a few random mixtures change in the same directions.
            metric_targets = metric_targets @ random.normal(
                size=(task.n_outputs, _MAX_METRIC_OUTPUTS)
            )
        self._fit_metric(X, metric_targets, weights, budget)
        Z = self._project(X)
        max_rows = min(self.max_rows, self._affordable_rows(Z, weights, budget))
        if len(Z) <= max_rows:
            self.centers_ = Z.astype(np.float32)
            self.coefficients_, left_out = self._solve_exactly(Z, Y, weights)
        else:
            self.centers_ = Z[: max(1, max_rows // EXACT_ROWS_PER_CENTER)].astype(np.float32)
            used = slice(ROWS_PER_CENTER * len(self.centers_))
            Z, Y, weights = Z[used], Y[used], weights[used]
            self.coefficients_, left_out = self._solve_on_centers(Z, Y, weights)
        norm = np.linalg.norm(self.coefficients_.astype(float))
        self.in_single_ = bool(norm < _MAX_NORM_IN_SINGLE * np.linalg.norm(Y.std(axis=0)))
        self.calibration_ = None
        if task.n_classes:
            last = slice(len(Z) - len(left_out), len(Z))
            labels = train.target.values[last]
            self.calibration_ = fit_link(left_out + self.mean_, labels, weights[last])

    def infer(self, X: np.ndarray) -> np.ndarray:
        centers = padded(self.centers_.astype(float))
        coefficients = self.coefficients_.astype(float, copy=False)
        precision = np.float32 if self.in_single_ else float
        scores = self.mean_ + onnx.in_batches(
            lambda Z: self._kernel(Z, centers, precision).astype(float, copy=False) @ coefficients,
            self._project(self.range_(X) - self.origin_),
            max(8, _CELLS_AT_ONCE // len(centers)),
        )
        return scores if self.calibration_ is None else linked(scores, *self.calibration_)

    def _fit_metric(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, budget: FitBudget
    ) -> None:
        """Set `axes_` and `_ridge`. The rows are centred, and in random order."""
        raise NotImplementedError

    def _affordable_rows(self, Z: np.ndarray, weights: np.ndarray, budget: FitBudget) -> int:
        """Estimate how many rows can be solved for by the deadline, by timing a small solve."""
        if math.isinf(budget.deadline) or len(Z) <= 2 * _TIMED_ROWS:
            return len(Z)
        started = time.monotonic()
        self._cholesky(Z[:_TIMED_ROWS], weights[:_TIMED_ROWS])
        now = time.monotonic()
        repeats = max(1, (budget.deadline - now) / 2 / max(now - started, 1e-6))
        # Filling the matrix takes the square of the rows, and factoring it their cube.
        return int(_TIMED_ROWS * repeats ** (1 / 2.4))

    def _project(self, X: np.ndarray) -> np.ndarray:
        return X * self.axes_ if self.axes_.ndim == 1 else X @ self.axes_

    def _set_axes(self, X: np.ndarray, axes: np.ndarray, bandwidth: float) -> None:
        """Set the metric, scaled so that `bandwidth` is in units of a typical row distance."""
        self.axes_ = axes
        spread = np.sqrt(2 * self._project(X[:_METRIC_ROWS]).var(axis=0).sum())
        self.axes_ = axes / (bandwidth * (spread or 1))

    def _kernel(self, Z: np.ndarray, centers: np.ndarray, precision: type = float) -> np.ndarray:
        squared = _squared_distances(Z, centers, precision)
        if self.kernel == "rbf":
            return np.exp(-2 * squared)
        if self.kernel == "laplace":
            return np.exp(-np.sqrt(squared))
        exponent = -2 * np.sqrt(squared)
        return (1 - exponent) * np.exp(exponent)

    def _kernel_and_derivative(self, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernel at these squared distances, and -2 times its derivative in them."""
        distances = np.sqrt(squared)
        if self.kernel == "laplace":
            values = np.exp(-distances)
            return values, values / np.where(distances <= 1e-6, np.inf, distances)
        if self.kernel == "rbf":
            values = np.exp(-2 * squared)
            return values, 4 * values
        decay = np.exp(-2 * distances)
        return (1 + 2 * distances) * decay, 4 * decay

    def _cholesky(self, Z: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of the kernel matrix of `Z` plus the ridge."""
        # Single precision halves the time, where the kernel or the ridge keeps the matrix stable.
        is_well_conditioned = (
            self._ridge > (1e-3 if self.kernel == "laplace" else 1e-2) and weights.max() < 10
        )
        matrix = np.empty((len(Z), len(Z)), np.float32 if is_well_conditioned else float)
        centers = padded(Z)
        for at in range(0, len(Z), 64):
            matrix[at : at + 64, at:] = self._kernel(
                Z[at : at + 64], centers[at:], matrix.dtype.type
            )
        np.fill_diagonal(matrix, 1 + self._ridge / weights)
        return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]

    def _solve_exactly(
        self, Z: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and leave-one-out predictions for the last rows."""
        factor = self._cholesky(Z, weights)
        coefficients = _cholesky_solve(factor, Y)
        # More digits than the factor has would only make the file larger.
        is_in_range = 1e-20 < np.abs(coefficients).max() < 1e30
        coefficients = coefficients.astype(factor.dtype if is_in_range else float)
        if Y.shape[1] == 1:
            return coefficients, Y[:0]
        # The last block of a Cholesky factor alone gives the last block of the inverse.
        last = slice(-_CALIBRATION_ROWS, None)
        inverse = linalg.lapack.dtrtri(np.tril(factor[last, last]).astype(float), lower=True)[0]
        return coefficients, Y[last] - coefficients[last] / (inverse**2).sum(axis=0)[:, None]

    def _solve_on_centers(
        self, Z: np.ndarray, Y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `_solve_exactly`, by the Nyström approximation, for more rows than centers."""
        count = len(self.centers_)
        centers = padded(Z[:count])
        normal = self._ridge * self._kernel(Z[:count], centers)
        moments = np.zeros((count, Y.shape[1]))
        roots = np.sqrt(weights)[:, None]
        for at in range(0, len(Z), 2_000):
            rows = slice(at, at + 2_000)
            block = self._kernel(Z[rows], centers) * roots[rows]
            normal += block.T @ block
            moments += block.T @ (Y[rows] * roots[rows])
        normal[np.diag_indices_from(normal)] *= 1 + 1e-10
        factor = linalg.cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)[0]
        coefficients = _cholesky_solve(factor, moments)
        last = slice(-_CALIBRATION_ROWS, None)
        block = self._kernel(Z[last], centers)
        whitened = linalg.solve_triangular(factor, (block * roots[last]).T, lower=True)
        unexplained = np.maximum(1 - (whitened**2).sum(axis=0), 1e-3)[:, None]
        return coefficients, Y[last] - (Y[last] - block @ coefficients) / unexplained


@component(
    "kernel",
    LEARNER,
    title="kernel ridge",
    holds_rows="training rows, as encoded numbers, and what it learnt of their targets",
    family=DENSE,
    space={
        "kernel": choice("laplace", "matern", "rbf"),
        "bandwidth": loguniform(0.3, 10.0),
        "alpha": loguniform(1e-4, 3.0),
        "metric_rounds": uniform(0, 4),
        "metric": choice("full", "diagonal", _when={"metric_rounds": [1, 2, 3, 4]}),
        "metric_power": uniform(0.15, 0.5, _when={"metric_rounds": [1, 2, 3, 4]}),
        "max_rows": choice(3_000, 6_000, 12_000),
    },
)
class KernelRidge(Kernel):
    """Kernel ridge regression, which learns how much each column counts in the distance.

    It keeps all training rows, or a sample of `max_rows` if there are more.
    """

    bandwidth: float = 2.0
    alpha: float = 0.03
    metric_rounds: int = 2
    metric: str = "full"
    metric_power: float = 0.35

    def _fit_metric(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, budget: FitBudget
    ) -> None:
        self._set_axes(X, np.ones(X.shape[1]), self.bandwidth)
        self._ridge, sample = self.alpha, slice(_METRIC_ROWS)
        stop_at = (2 * time.monotonic() + budget.deadline) / 3
        for _ in range(self.metric_rounds):
            if time.monotonic() < stop_at:
                self._update_metric(X[sample], Y[sample], weights[sample])

    def _update_metric(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> None:
        """Stretch the directions in which the fitted function changes most."""
        Z = self._project(X)
        coefficients = _cholesky_solve(self._cholesky(Z, weights), Y)
        derivatives = self._kernel_and_derivative(_squared_distances(Z, padded(Z)))[1]
        full = self.metric == "full" and X.shape[1] <= _MAX_FULL_METRIC
        outer = np.zeros((X.shape[1], X.shape[1]) if full else X.shape[1])
        for column in coefficients.T:
            gradients = self._project(
                derivatives @ (column[:, None] * Z) - (derivatives @ column)[:, None] * Z
            )
            outer += gradients.T @ gradients if full else (gradients**2).sum(axis=0)
        if not outer.any():
            return
        if full:
            eigenvalues, eigenvectors = linalg.eigh(outer)
            axes = eigenvectors * np.maximum(eigenvalues, 0) ** self.metric_power @ eigenvectors.T
        else:
            axes = outer**self.metric_power
        self._set_axes(X, axes, self.bandwidth)


@component(
    "tuned_kernel",
    LEARNER,
    title="self-tuning kernel ridge",
    holds_rows="training rows, as encoded numbers, and what it learnt of their targets",
    family=DENSE,
    cost_parameter=("steps", 1),
    space={
        "kernel": choice("laplace", "matern"),
        "metric": choice("diagonal", "full"),
        "steps": loguniform(12, 60),
        "max_rows": choice(3_000, 6_000, 12_000),
    },
)
class TunedKernel(Kernel):
    """Kernel ridge regression that tunes itself to its leave-one-out error.

    It tunes its penalty and each column's scale.
    """

    # "full" mixes the columns too, if there are at most 100.
    metric: str = "diagonal"
    steps: int = 40

    def check(self) -> None:
        if self.kernel not in ("laplace", "matern", "rbf"):
            raise ValueError(f'kernel is "laplace", "matern" or "rbf", not {self.kernel!r}.')
        if self.metric not in ("diagonal", "full"):
            raise ValueError(f'metric is "diagonal" or "full", not {self.metric!r}.')

    def _fit_metric(
        self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, budget: FitBudget
    ) -> None:
        # A column that no step has scaled would drown the others.
        self._set_axes(X, 1 / np.maximum(X.std(axis=0), 1), _INITIAL_BANDWIDTH)
        sample = slice(max(_METRIC_ROWS, _TUNED_CELLS // (X.shape[1] + _CELLS_A_ROW)))
        mixes = self.metric == "full" and X.shape[1] <= _MAX_MIXED_COLUMNS
        Y = Y[sample] / (np.abs(Y).max() or 1)
        tuner = MetricTuner(
            self._project(X[sample]), Y, weights[sample], self._kernel_and_derivative, mixes
        )
        stop_at = (time.monotonic() + budget.deadline) / 2
        axes, self._ridge = tuner.run(self.steps, stop_at, np.random.default_rng(budget.seed))
        self.axes_ = self.axes_[:, None] * axes if mixes else self.axes_ * axes


def _cholesky_solve(factor: np.ndarray, Y: np.ndarray) -> np.ndarray:
    scale = np.abs(Y).max() or 1
    solved = linalg.cho_solve((factor, True), (Y / scale).astype(factor.dtype), check_finite=False)
    return solved.astype(float) * scale


def _squared_distances(Z: np.ndarray, centers: np.ndarray, precision: type = float) -> np.ndarray:
    return np.maximum(squared_distances(Z, centers).astype(precision, copy=False), 1e-12)
