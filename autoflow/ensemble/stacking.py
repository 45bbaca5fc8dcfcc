"""Fits the ensemble's second level, and keeps it only if it lowers the held-out loss.

It is linear on purpose. Trees on the members' predictions gain a little more, but a split on a
prediction turns its last digit, which differs between machines, into a jump.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from autoflow.ensemble.objective import Objective, label_smoothing
from autoflow.ensemble.stack import Stack
from autoflow.task.losses import SquaredError
from autoflow.task.target import Target

_MIN_ROWS = 60
# A ridge penalty pulls towards the plain weighted mean, as strongly as this many rows would.
_PRIOR_ROWS = 8.0
_MIN_GAIN = 0.001


def fit_stack(
    mean: np.ndarray, members: Sequence[np.ndarray], objective: Objective
) -> Stack | None:
    """Return the second level with the lowest cross-validated loss, or None if the mean is best.

    `mean` and each of `members` are out-of-fold predictions, of shape (rows, classes) or (rows, 1).
    """
    target, task = objective.target, objective.target.task
    if len(mean) < _MIN_ROWS:
        return None
    base = np.average(target.as_matrix(), axis=0, weights=objective.weights)
    blank = Stack(np.empty(0), base, objective.scale)
    # A member's coefficient may be negative, which would turn a constraint round.
    is_linear = task.classes is not None or isinstance(task.loss, SquaredError)
    members = members if is_linear and len(members) > 1 and not task.monotonic else []
    inputs = np.array(
        np.broadcast_arrays(*blank.inputs(mean, members)), task.pick(np.float32, float)
    )
    target = replace(target, weights=objective.weights / objective.weights.mean())
    best_loss, best_inputs = objective.of(mean), None
    # The first two inputs alone calibrate the mean. With the others, the members are stacked.
    for candidate in [inputs[:2], inputs] if members else [inputs]:
        predicted = np.empty_like(mean)
        for train, held in target.parts():
            stack = _fitted(blank, candidate.take(train, axis=1), target.take(train))
            predicted[held] = _output(stack, candidate.take(held, axis=1))
        if (loss := objective.of(task.bounded(predicted))) < best_loss - _MIN_GAIN * abs(best_loss):
            best_loss, best_inputs = loss, candidate
    if best_inputs is None:
        return None
    stack = _fitted(blank, best_inputs, target)
    return stack if stack.reads_members or stack.coefficients[0] > 0 else None


def refit_stack(
    stack: Stack, mean: np.ndarray, members: Sequence[np.ndarray], target: Target
) -> Stack:
    """Return a second level of the same form, fitted on these rows."""
    inputs = np.broadcast_arrays(*stack.inputs(mean, members if stack.reads_members else []))
    weights = Objective(target).weights
    target = replace(target, weights=weights / weights.mean())
    return _fitted(stack, np.array(inputs, target.task.pick(np.float32, float)), target)


def _output(stack: Stack, inputs: np.ndarray) -> np.ndarray:
    return stack.output(np.tensordot(stack.coefficients.astype(inputs.dtype), inputs, 1))


def _fitted(blank: Stack, inputs: np.ndarray, target: Target) -> Stack:
    if target.classes is not None:
        fit = _logistic
    elif isinstance(target.task.loss, SquaredError):
        fit = _least_squares
    else:
        fit = _corrected
    return replace(blank, coefficients=fit(blank, inputs, target))


def _corrected(blank: Stack, inputs: np.ndarray, target: Target) -> np.ndarray:
    mean = blank.output(inputs[0])[:, 0]
    factor, shift = target.task.loss.correction(target.values, mean, target.weights)
    return np.array([factor, (shift + (factor - 1) * blank.base[0]) / blank.scale])


def _least_squares(blank: Stack, inputs: np.ndarray, target: Target) -> np.ndarray:
    start, flat = np.eye(len(inputs))[0], inputs[:, :, 0]
    errors = (target.values - blank.base) / blank.scale - flat[0]
    ridge = _PRIOR_ROWS * (np.mean(errors**2) + 1e-12) * np.eye(len(start))
    weighted = flat * target.weights
    return start + np.linalg.solve(weighted @ flat.T + ridge, weighted @ errors)


def _logistic(blank: Stack, inputs: np.ndarray, target: Target) -> np.ndarray:
    assert target.weights is not None
    start, flat = np.eye(len(inputs))[0], inputs.reshape(len(inputs), -1)
    truth, weights = target.as_matrix().astype(inputs.dtype), target.weights.astype(inputs.dtype)
    smoothing = label_smoothing(target)

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = _output(replace(blank, coefficients=coefficients), inputs)
        true, wrong = predicted[np.arange(len(truth)), target.values], predicted * (1 - truth)
        all_wrong = wrong.sum(axis=1) + 1e-12
        losses = -np.log(true + 1e-12) - smoothing * np.log(all_wrong)
        residuals = predicted - truth + smoothing * (predicted - wrong / all_wrong[:, None])
        change = coefficients - start
        value = float(weights @ losses.astype(float)) + _PRIOR_ROWS * change @ change / 2
        gradient = flat @ (residuals * weights[:, None]).ravel() + _PRIOR_ROWS * change
        return value / len(truth), gradient / len(truth)

    options = {"maxiter": 15, "maxfun": 20, "ftol": 1e-5}
    return optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
    ).x
