"""A second level over the members: calibration of their mean, or a linear stack of them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from autoflow.ensemble.loss import LEAST_PROBABILITY, Loss
from autoflow.task.target import Target

_FOLDS = 3
_LEAST_ROWS = 60
# As many rows' worth of belief that the weighted mean is right as it is.
_PRIOR_ROWS = 8.0
_LEAST_GAIN = 0.001


@dataclass(frozen=True)
class Stack:
    """Linear in log probabilities or numbers: the mean, the base rate, and perhaps each member."""

    coefficients: np.ndarray
    base: np.ndarray
    scale: float

    @property
    def reads_members(self) -> bool:
        return len(self.coefficients) > 2

    def __call__(self, mean: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
        return self.output(self.inputs(mean, members if self.reads_members else []))

    def inputs(self, mean: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
        if len(self.base) > 1:
            return np.log(
                np.stack([mean, np.broadcast_to(self.base, mean.shape), *members])
                + LEAST_PROBABILITY
            )
        return (
            np.stack([mean, np.full_like(mean, self.base[0] + self.scale), *members]) - self.base
        ) / self.scale

    def output(self, inputs: np.ndarray) -> np.ndarray:
        scores = np.tensordot(self.coefficients.astype(inputs.dtype), inputs, 1)
        if len(self.base) == 1:
            return scores * self.scale + self.base
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def fit_stack(mean: np.ndarray, members: Sequence[np.ndarray], loss: Loss) -> Stack | None:
    """The second level that wins on rows that it was not fitted on, if one does."""
    target, rows = loss.target, np.arange(len(mean))
    if len(rows) < _LEAST_ROWS:
        return None
    base = np.average(target.as_matrix(), axis=0, weights=loss.weights)
    blank = Stack(np.empty(0), base, loss.scale)
    inputs = blank.inputs(mean, members).astype(np.float32 if target.n_classes else float)
    target = replace(target, weights=loss.weights / loss.weights.mean())
    least, winner = loss.of(mean), None
    for seen in [inputs[:2], inputs][: 1 + (len(members) > 1)]:
        predicted = np.empty_like(mean)
        for fold in range(_FOLDS):
            train = rows[rows % _FOLDS != fold]
            stack = _fitted(blank, seen.take(train, axis=1), target.take(train))
            predicted[fold::_FOLDS] = stack.output(seen[:, fold::_FOLDS])
        if (found := loss.of(predicted)) < least - _LEAST_GAIN * abs(least):
            least, winner = found, seen
    return None if winner is None else _fitted(blank, winner, target)


def _fitted(blank: Stack, inputs: np.ndarray, target: Target) -> Stack:
    assert target.weights is not None
    start, flat = np.eye(len(inputs))[0], inputs.reshape(len(inputs), -1)
    truth, weights = (
        target.as_matrix().astype(inputs.dtype),
        target.weights[:, None].astype(inputs.dtype),
    )
    if not target.n_classes:
        errors = (truth[:, 0] - blank.base) / blank.scale - flat[0]
        ridge = _PRIOR_ROWS * (np.mean(errors**2) + 1e-12) * np.eye(len(start))
        change = np.linalg.solve(flat * weights.T @ flat.T + ridge, flat * weights.T @ errors)
        return replace(blank, coefficients=start + change)

    def loss_and_slope(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = replace(blank, coefficients=coefficients).output(inputs)
        true = predicted[np.arange(len(truth)), target.values]
        away = coefficients - start
        value = -float(target.weights @ np.log(true + 1e-12)) + _PRIOR_ROWS * away @ away / 2
        slope = flat @ ((predicted - truth) * weights).ravel() + _PRIOR_ROWS * away
        return value / len(truth), slope / len(truth)

    options = {"maxiter": 15, "maxfun": 20, "ftol": 1e-5}
    found = optimize.minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options)
    return replace(blank, coefficients=found.x)
