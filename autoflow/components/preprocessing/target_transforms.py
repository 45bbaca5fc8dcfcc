"""Steps that transform the target for the learner, and are inverted at prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from autoflow.components.base.component import TARGET_STEP, Algorithm, Component, component
from autoflow.onnx import NoOnnxForm, Tensor
from autoflow.records import record
from autoflow.task.losses import Loss, SquaredError
from autoflow.task.target import Target


class TargetStep(Algorithm):
    component: ClassVar[Component]
    # Whether `restore` needs each row's time.
    reads_times: ClassVar[bool] = False

    def learn(self, target: Target) -> None:
        raise NotImplementedError

    def apply(self, target: Target) -> Target:
        """Return what the learner should learn: other values, other weights or another loss."""
        raise NotImplementedError

    def restore(self, predicted: np.ndarray, times: Any) -> np.ndarray:
        """Invert `apply` on predictions (rows, outputs), given their `times` (rows, 1)."""
        raise NotImplementedError


def with_values(target: Target, values: np.ndarray, loss: Loss | None = None) -> Target:
    """Replace the target's values by an increasing function of them.

    A quantile loss stays, since quantiles follow such a function. A loss for means, whose link may
    not suit the new values, becomes squared error.
    """
    own = target.task.loss
    loss = loss or (SquaredError() if own.is_mean else own)
    return replace(target, values=values, task=replace(target.task, loss=loss))


class _IncreasingMap(TargetStep):
    def fit(self, y: np.ndarray) -> _IncreasingMap:
        raise NotImplementedError

    def transform(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def inverse_transform(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def learn(self, target: Target) -> None:
        self.fit(target.values)

    def apply(self, target: Target) -> Target:
        return with_values(target, self.transform(target.values))

    def restore(self, predicted: np.ndarray, times: Any) -> np.ndarray:
        return self.inverse_transform(predicted)


@component("target.log", TARGET_STEP, title="learn the logarithm", keeps_order=True)
class LogTarget(_IncreasingMap):
    """Learns the logarithm of the target, shifted first if it is not above zero."""

    learnt = {
        "shift_": "what is added before the logarithm",
        "ceiling_": "the highest logarithm that is predicted",
    }

    def fit(self, y: np.ndarray) -> LogTarget:
        self.shift_ = 0.0 if y.min() > 0 else float(0.05 * y.std() or 1) - float(y.min())
        self.ceiling_ = float(self.transform(y).max()) + 1
        return self

    def transform(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(y + self.shift_, 1e-300))

    def inverse_transform(self, y: np.ndarray) -> np.ndarray:
        # A linear model far outside its rows would otherwise overflow.
        return np.exp(np.minimum(y, self.ceiling_)) - self.shift_


@component("target.standardize", TARGET_STEP, title="standardise the target", keeps_order=True)
class StandardTarget(_IncreasingMap):
    """Learns the target at mean 0 and variance 1."""

    learnt = {"mean_": "the target's mean", "scale_": "its standard deviation"}

    def fit(self, y: np.ndarray) -> StandardTarget:
        self.mean_, self.scale_ = float(y.mean()), float(y.std() or 1)
        return self

    def transform(self, y: np.ndarray) -> np.ndarray:
        return (y - self.mean_) / self.scale_

    def inverse_transform(self, y: np.ndarray) -> np.ndarray:
        return y * self.scale_ + self.mean_


@record("own target step")
@dataclass(eq=False)
class UserTargetStep:
    """A user's transformer of the target. It expects a table, and may keep no order."""

    estimator: Any

    reads_times = False

    def learn(self, target: Target) -> None:
        self.estimator.fit(target.values[:, None])

    def apply(self, target: Target) -> Target:
        values = np.ravel(self.estimator.transform(target.values[:, None]))
        return with_values(target, values, SquaredError())

    def restore(self, predicted: np.ndarray, times: Any) -> np.ndarray:
        if isinstance(predicted, Tensor):
            raise NoOnnxForm(f"{type(self.estimator).__name__} is a user's own step")
        return np.reshape(self.estimator.inverse_transform(predicted), (-1, 1))
