"""Tunes a kernel's metric and ridge by descent on the leave-one-out error.

Each step sees a few small neighbourhoods. Unlike a random sample they are as dense as the table,
so what suits them suits the whole. The marginal likelihood, in the error's place, did worse.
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
_FIRST_RIDGE, _LEAST_RIDGE, _MOST_RIDGE = 0.1, 2e-4, 10.0
# Adam's rates: for logarithms, and for the mixing matrix of ten columns.
_RATE, _RATE_OF_MIXING = 0.3, 0.03
_BETA1, _BETA2 = 0.7, 0.95
# The columns are drawn toward equal scales and no mixing, against up to so many rows.
_PULL, _PULL_OF_MIXING, _MOST_EVIDENCE = 0.5, 10.0, 2_000

# From squared distances: the kernel's values, and -2 times their slopes.
Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Tuning:
    """`X` is under the first metric, and `Y` is centred."""

    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    curve: Curve
    # Whether the metric may mix the columns, beside scaling them.
    mixes: bool

    def run(
        self, steps: int, deadline: float, random: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The further metric, as factors or as a matrix, and the ridge."""
        width = self.X.shape[1]
        # The scales' logarithms, the ridge's, and the mixing matrix less the identity.
        point = np.zeros(width + 1 + self.mixes * width**2)
        point[width] = math.log(_FIRST_RIDGE)
        rates = np.full(len(point), _RATE_OF_MIXING * math.sqrt(10 / width))
        rates[: width + 1] = _RATE
        mean, square, start = np.zeros_like(point), np.zeros_like(point), time.monotonic()
        for done in range(1, steps + 1):
            by_time = (time.monotonic() - start) / max(deadline - start, 1e-9)
            if (left := 1 - max((done - 1) / steps, by_time)) <= 0:
                break
            slope = self.slope(point, self._neighbourhoods(point, random))
            mean += (1 - _BETA1) * (slope - mean)
            square += (1 - _BETA2) * (slope**2 - square)
            step = mean / (1 - _BETA1**done) / np.sqrt(square / (1 - _BETA2**done) + 1e-8)
            point -= min(1, 2 * left) * rates * step
            point[width] = np.clip(point[width], math.log(_LEAST_RIDGE), math.log(_MOST_RIDGE))
        scales, ridge, mixing = self._parts(point)
        return scales if mixing is None else scales[:, None] * mixing, ridge

    def slope(self, point: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of half the rows' count times the logarithm of their squared error, and of the pull."""
        scales, ridge, mixing = self._parts(point)
        scaled, weights = self.X[rows] * scales, self.weights[rows]
        Z = scaled if mixing is None else scaled @ mixing
        matrix, slopes = self.curve(np.maximum(squared_distances(Z, padded(Z)), 1e-12))
        np.fill_diagonal(matrix, 1 + ridge / weights)
        in_matrix = _slope_in_matrix(matrix, self.Y[rows], weights)
        pairs = in_matrix * slopes
        in_Z = pairs @ Z - pairs.sum(axis=1, keepdims=True) * Z
        in_scales = (scaled * (in_Z if mixing is None else in_Z @ mixing.T)).sum(axis=0)
        share, logs = len(rows) / min(len(self.X), _MOST_EVIDENCE), point[: len(scales)]
        parts = [
            in_scales + share * _PULL * (logs - logs.mean()),
            [ridge * (np.diag(in_matrix) / weights).sum() / 2],
        ]
        if mixing is not None:
            pull = share * _PULL_OF_MIXING * point[len(scales) + 1 :]
            parts.append((scaled.T @ in_Z).ravel() + pull)
        return np.concatenate(parts)

    def _parts(self, point: np.ndarray) -> tuple[np.ndarray, float, np.ndarray | None]:
        width = self.X.shape[1]
        mixing = np.eye(width) + point[width + 1 :].reshape(width, -1) if self.mixes else None
        return np.exp(point[:width]), math.exp(point[width]), mixing

    def _neighbourhoods(self, point: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if len(self.X) <= _NEIGHBOURHOODS * _NEIGHBOURS:
            return np.arange(len(self.X))
        scales, _, mixing = self._parts(point)
        Z = self.X * scales if mixing is None else self.X @ (scales[:, None] * mixing)
        squared = (Z * Z).sum(axis=1) - 2 * random.choice(Z, _NEIGHBOURHOODS) @ Z.T
        return np.unique(squared.argpartition(_NEIGHBOURS, axis=1)[:, :_NEIGHBOURS])


def _slope_in_matrix(matrix: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the rows' count times the logarithm of their squared leave-one-out error."""
    factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)[0]
    inverse = np.tril(linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
    inverse += np.tril(inverse, -1).T
    coefficients, own = inverse @ Y, np.diag(inverse)
    errors = coefficients / own[:, None]
    losses = weights * np.square(errors).sum(axis=1)
    through_coefficients = inverse @ (errors * (weights / own)[:, None]) @ coefficients.T
    root = inverse * np.sqrt(2 * losses / own)
    slope = root @ root.T - through_coefficients - through_coefficients.T
    return slope * (len(Y) / (losses.sum() + 1e-300))
