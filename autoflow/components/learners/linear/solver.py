"""Minimises a convex loss of linear scores, with a ridge penalty, by L-BFGS.

SciPy's L-BFGS-B works in double precision, and pays two products with the table for each step of
its line search. Here a step along a line costs no product, since the scores are linear in it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MEMORY = 8
_LINE_STEPS = 25
# A step is taken once the slope along its line lies between these shares of the slope at its start.
_MAX_SLOPE_RATIO, _MIN_SLOPE_RATIO = 0.5, -0.2


@dataclass(frozen=True)
class LinearProblem:
    """A penalised linear model to be fitted. Weights have the shape (inputs, outputs)."""

    # These compute X @ weights, and X.T @ a matrix of shape (rows, outputs).
    scores: Callable[[np.ndarray], np.ndarray]
    transposed_product: Callable[[np.ndarray], np.ndarray]
    # It maps the scores to the gradient of the loss in them.
    loss_gradient: Callable[[np.ndarray], np.ndarray]
    # Each has the shape (inputs, 1): the L2 penalty, an estimate of the Hessian's diagonal, and the
    # sign that the weight must have (0 for any).
    penalty: np.ndarray
    curvature: np.ndarray
    signs: np.ndarray

    def solve(
        self, weights: np.ndarray, rounds: int, tolerance: float, is_spent: Callable[[], bool]
    ) -> np.ndarray:
        """Descend from `weights` until the gradient has fallen to `tolerance` of its first norm.

        Weights with a required sign are handled by an active set: those held at zero take no step.
        """
        history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        scores = self.scores(weights)
        gradient = self.transposed_product(self.loss_gradient(scores)) + self.penalty * weights
        bounded = np.flatnonzero(self.signs)
        signs, threshold = self.signs[bounded], tolerance**2 * self._squared_norm(gradient)
        active = bounded[:0]
        for _ in range(rounds):
            at_zero = weights[bounded] == 0
            before, active = active, bounded[(at_zero & (gradient[bounded] * signs > 0))[:, 0]]
            if not np.array_equal(before, active):
                history.clear()
            projected = _zeroed(gradient, active)
            if self._squared_norm(projected) <= threshold:
                break
            direction = self._direction(projected, history)
            direction[bounded] *= ~at_zero | (direction[bounded] * signs > 0)
            # How far each bounded weight can go before it changes its sign.
            closing = bounded[(direction[bounded] * signs < 0)[:, 0]]
            max_lengths = -weights[closing, 0] / direction[closing, 0]
            change = self.scores(direction)
            length, loss_gradient = self._line_search(
                weights, scores, gradient, direction, change, max_lengths
            )
            step = length * direction
            weights, scores = weights + step, scores + length * change
            weights[closing[max_lengths <= length]] = 0
            previous, gradient = (
                gradient,
                self.transposed_product(loss_gradient) + self.penalty * weights,
            )
            gradient_change = _zeroed(gradient - previous, active)
            if (step_curvature := _dot(step, gradient_change)) > 0:
                history.append((step, gradient_change, step_curvature))
            elif history:
                history.clear()
            else:
                break
            if is_spent():
                break
        weights[bounded] *= weights[bounded] * signs > 0
        return weights

    def _squared_norm(self, gradient: np.ndarray) -> float:
        return _dot(gradient, gradient / self.curvature)

    def _direction(self, gradient: np.ndarray, history: deque) -> np.ndarray:
        """The L-BFGS two-loop recursion, preconditioned by `curvature`."""
        direction, alphas = -gradient, []
        for step, gradient_change, step_curvature in reversed(history):
            alphas.append(_dot(step, direction) / step_curvature)
            direction -= alphas[-1] * gradient_change
        direction /= self.curvature
        if history:
            direction *= history[-1][2] / self._squared_norm(history[-1][1])
        for (step, gradient_change, step_curvature), alpha in zip(history, reversed(alphas)):
            direction += (alpha - _dot(gradient_change, direction) / step_curvature) * step
        return direction

    def _line_search(
        self,
        weights: np.ndarray,
        scores: np.ndarray,
        gradient: np.ndarray,
        direction: np.ndarray,
        change: np.ndarray,
        max_lengths: np.ndarray,
    ) -> tuple[float, np.ndarray]:
        """Return the step length, and the gradient of the loss in the scores there."""
        initial_slope, max_length = (
            _dot(gradient, direction),
            float(max_lengths.min(initial=np.inf)),
        )
        if not initial_slope < 0:
            return 0.0, self.loss_gradient(scores)
        penalised = self.penalty * direction
        penalty_slope, penalty_curvature = _dot(weights, penalised), _dot(direction, penalised)
        short, long, length = 0.0, np.inf, min(1.0, max_length)
        for _ in range(_LINE_STEPS):
            loss_gradient = self.loss_gradient(scores + length * change)
            slope_ratio = (
                _dot(loss_gradient, change) + penalty_slope + length * penalty_curvature
            ) / initial_slope
            if slope_ratio >= _MIN_SLOPE_RATIO and (
                slope_ratio <= _MAX_SLOPE_RATIO or length == max_length
            ):
                return length, loss_gradient
            short, long = (length, long) if slope_ratio > 0 else (short, length)
            length = min(4 * length, max_length) if long == np.inf else short + (long - short) / 3
        return short, self.loss_gradient(scores + short * change)


def _dot(initial_slope: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(initial_slope, second))


def _zeroed(gradient: np.ndarray, active: np.ndarray) -> np.ndarray:
    if len(active):
        gradient = gradient.copy()
        gradient[active] = 0
    return gradient
