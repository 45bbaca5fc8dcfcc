"""Transforms of a regression target, which are undone at predict."""

from __future__ import annotations

import numpy as np

from autoflow.components.component import TARGET_STEP, Algorithm, component


@component("target.log", TARGET_STEP)
class LogTarget(Algorithm):
    """Learns the logarithm of the target, shifted first if it is not above zero."""

    def fit(self, y: np.ndarray) -> LogTarget:
        self.shift_ = 0.0 if y.min() > 0 else float(0.05 * y.std() or 1) - float(y.min())
        self.ceiling_ = float(self.transform(y).max()) + 1
        return self

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y + self.shift_, 1e-300))

    def inverse_transform(self, y: np.ndarray) -> np.ndarray:
        # A linear model far outside its rows would otherwise overflow.
        return np.exp(np.minimum(y, self.ceiling_)) - self.shift_


@component("target.standardize", TARGET_STEP)
class StandardTarget(Algorithm):
    """Learns the target at mean 0 and variance 1."""

    def fit(self, y: np.ndarray) -> StandardTarget:
        self.mean_, self.scale_ = float(y.mean()), float(y.std() or 1)
        return self

    def transform(self, y: np.ndarray) -> np.ndarray:
        return (y - self.mean_) / self.scale_

    def inverse_transform(self, y: np.ndarray) -> np.ndarray:
        return y * self.scale_ + self.mean_
