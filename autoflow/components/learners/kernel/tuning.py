"""Tunes a kernel's metric and ridge by descent on the leave-one-out error.

Each step sees a few small neighbourhoods. Unlike a random sample they are as dense as the table,
so what suits them suits the whole. The marginal likelihood is a worse objective here.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from autoflow.components.base.distances import padded, squared_distances

_NEIGHBOURHOODS, _NEIGHBOURS = 32, 10
_INITIAL_RIDGE, _MIN_RIDGE, _MAX_RIDGE = 0.1, 2e-4, 10.0
# These are Adam's learning rates for the logarithms, and for the mixing matrix of ten columns.
_RATE, _MIXING_RATE = 0.3, 0.03
_BETA1, _BETA2 = 0.7, 0.95
# Penalties draw the metric toward equal scales and no mixing. They weaken as the table grows, up to
# `_MAX_PENALTY_ROWS`.
_SCALE_PENALTY, _MIXING_PENALTY, _MAX_PENALTY_ROWS = 0.5, 10.0, 2_000

# It maps squared distances to the kernel's values and -2 times their derivatives.
KernelFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class MetricTuner:
    """Runs Adam on the leave-one-out error of kernel ridge regression.

    `X`, of shape (rows, columns), is already under an initial metric. `Y`, of shape (rows,
    outputs), is centred.
    """

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    kernel: KernelFunction
    # Whether the metric may mix the columns, beside scaling them.
    mixes: bool

    def run(
        self, steps: int, deadline: float, random: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return the metric to apply after the initial one, and the ridge penalty.

        The metric is a factor for each column or, if `mixes`, a square matrix.
        """
        width = self.X.shape[1]
        # These are the log scales, the log ridge, and the mixing matrix minus the identity.
        parameters = np.zeros(width + 1 + (width**2 if self.mixes else 0))
        parameters[width] = math.log(_INITIAL_RIDGE)
        rates = np.full(len(parameters), _MIXING_RATE * math.sqrt(10 / width))
        rates[: width + 1] = _RATE
        mean, square, start = np.zeros_like(parameters), np.zeros_like(parameters), time.monotonic()
        for step_number in range(1, steps + 1):
            by_time = (time.monotonic() - start) / max(deadline - start, 1e-9)
            if (share_left := 1 - max((step_number - 1) / steps, by_time)) <= 0:
                break
            gradient = self.gradient(parameters, self._neighbourhoods(parameters, random))
            mean += (1 - _BETA1) * (gradient - mean)
            square += (1 - _BETA2) * (gradient**2 - square)
            step = (
                mean
                / (1 - _BETA1**step_number)
                / np.sqrt(square / (1 - _BETA2**step_number) + 1e-8)
            )
            parameters -= min(1, 2 * share_left) * rates * step
            parameters[width] = np.clip(
                parameters[width], math.log(_MIN_RIDGE), math.log(_MAX_RIDGE)
            )
        scales, ridge, mixing = self._unpack(parameters)
        return scales if mixing is None else scales[:, None] * mixing, ridge

    def gradient(self, parameters: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The gradient of len(rows) / 2 * log(squared leave-one-out error), plus the penalties."""
        scales, ridge, mixing = self._unpack(parameters)
        scaled, weights = self.X[rows] * scales, self.weights[rows]
        Z = scaled if mixing is None else scaled @ mixing
        matrix, derivatives = self.kernel(np.maximum(squared_distances(Z, padded(Z)), 1e-12))
        np.fill_diagonal(matrix, 1 + ridge / weights)
        in_matrix = _gradient_in_kernel_matrix(matrix, self.Y[rows], weights)
        pairs = in_matrix * derivatives
        in_Z = pairs @ Z - pairs.sum(axis=1, keepdims=True) * Z
        in_scales = (scaled * (in_Z if mixing is None else in_Z @ mixing.T)).sum(axis=0)
        share, logs = len(rows) / min(len(self.X), _MAX_PENALTY_ROWS), parameters[: len(scales)]
        parts = [
            in_scales + share * _SCALE_PENALTY * (logs - logs.mean()),
            [ridge * (np.diag(in_matrix) / weights).sum() / 2],
        ]
        if mixing is not None:
            penalty = share * _MIXING_PENALTY * parameters[len(scales) + 1 :]
            parts.append((scaled.T @ in_Z).ravel() + penalty)
        return np.concatenate(parts)

    def _unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, float, np.ndarray | None]:
        """Split the parameters into the columns' scales, the ridge and the mixing matrix."""
        width = self.X.shape[1]
        mixing = np.eye(width) + parameters[width + 1 :].reshape(width, -1) if self.mixes else None
        return np.exp(parameters[:width]), math.exp(parameters[width]), mixing

    def _neighbourhoods(self, parameters: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Pick a few rows at random, and return the positions of their nearest neighbours."""
        if len(self.X) <= _NEIGHBOURHOODS * _NEIGHBOURS:
            return np.arange(len(self.X))
        scales, _, mixing = self._unpack(parameters)
        Z = self.X * scales if mixing is None else self.X @ (scales[:, None] * mixing)
        squared = (Z * Z).sum(axis=1) - 2 * random.choice(Z, _NEIGHBOURHOODS) @ Z.T
        return np.unique(squared.argpartition(_NEIGHBOURS, axis=1)[:, :_NEIGHBOURS])


def _gradient_in_kernel_matrix(
    matrix: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The gradient of rows * log(squared leave-one-out error) in each entry of `matrix`."""
    factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]
    inverse = np.tril(linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
    inverse += np.tril(inverse, -1).T
    coefficients, diagonal = inverse @ Y, np.diag(inverse)
    errors = coefficients / diagonal[:, None]
    losses = weights * np.square(errors).sum(axis=1)
    through_coefficients = inverse @ (errors * (weights / diagonal)[:, None]) @ coefficients.T
    root = inverse * np.sqrt(2 * losses / diagonal)
    gradient = root @ root.T - through_coefficients - through_coefficients.T
    return gradient * (len(Y) / (losses.sum() + 1e-300))
