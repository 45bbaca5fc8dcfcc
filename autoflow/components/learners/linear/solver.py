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
_TOO_SHORT, _TOO_LONG = 0.5, -0.2


@dataclass(frozen=True)
class LinearProblem:
    """Weights have a row for each input, and a column for each score."""

    # The table times the weights, and the table's transpose times a matrix like the scores.
    scores: Callable[[np.ndarray], np.ndarray]
    pulled_back: Callable[[np.ndarray], np.ndarray]
    # The loss's slope in each score.
    slopes: Callable[[np.ndarray], np.ndarray]
    # Columns with a value for each input: its penalty, about how sharply the objective curves in
    # it, and the sign that its weight must have (0 for any).
    penalty: np.ndarray
    curvature: np.ndarray
    signs: np.ndarray

    def solve(
        self, weights: np.ndarray, rounds: int, tolerance: float, is_spent: Callable[[], bool]
    ) -> np.ndarray:
        """Stops when the gradient has fallen to `tolerance` of the first one."""
        history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        scores = self.scores(weights)
        gradient = self.pulled_back(self.slopes(scores)) + self.penalty * weights
        bounded = np.flatnonzero(self.signs)
        signs, enough = self.signs[bounded], tolerance**2 * self._size(gradient)
        held = bounded[:0]
        for _ in range(rounds):
            at_zero = weights[bounded] == 0
            before, held = held, bounded[(at_zero & (gradient[bounded] * signs > 0))[:, 0]]
            if not np.array_equal(before, held):
                history.clear()
            free = _without(gradient, held)
            if self._size(free) <= enough:
                break
            direction = self._direction(free, history)
            direction[bounded] *= ~at_zero | (direction[bounded] * signs > 0)
            # How far each bounded weight can go before it changes its sign.
            closing = bounded[(direction[bounded] * signs < 0)[:, 0]]
            room = -weights[closing, 0] / direction[closing, 0]
            change = self.scores(direction)
            length, slopes = self._along(weights, scores, gradient, direction, change, room)
            step = length * direction
            weights, scores = weights + step, scores + length * change
            weights[closing[room <= length]] = 0
            previous, gradient = gradient, self.pulled_back(slopes) + self.penalty * weights
            turn = _without(gradient - previous, held)
            if (bend := _dot(step, turn)) > 0:
                history.append((step, turn, bend))
            elif history:
                history.clear()
            else:
                break
            if is_spent():
                break
        weights[bounded] *= weights[bounded] * signs > 0
        return weights

    def _size(self, gradient: np.ndarray) -> float:
        return _dot(gradient, gradient / self.curvature)

    def _direction(self, gradient: np.ndarray, history: deque) -> np.ndarray:
        direction, shares = -gradient, []
        for step, turn, bend in reversed(history):
            shares.append(_dot(step, direction) / bend)
            direction -= shares[-1] * turn
        direction /= self.curvature
        if history:
            direction *= history[-1][2] / self._size(history[-1][1])
        for (step, turn, bend), share in zip(history, reversed(shares)):
            direction += (share - _dot(turn, direction) / bend) * step
        return direction

    def _along(
        self,
        weights: np.ndarray,
        scores: np.ndarray,
        gradient: np.ndarray,
        direction: np.ndarray,
        change: np.ndarray,
        room: np.ndarray,
    ) -> tuple[float, np.ndarray]:
        """How far to go, and the loss's slopes there."""
        first, most = _dot(gradient, direction), float(room.min(initial=np.inf))
        if not first < 0:
            return 0.0, self.slopes(scores)
        penalised = self.penalty * direction
        own, own_bend = _dot(weights, penalised), _dot(direction, penalised)
        short, long, length = 0.0, np.inf, min(1.0, most)
        for _ in range(_LINE_STEPS):
            slopes = self.slopes(scores + length * change)
            left = (_dot(slopes, change) + own + length * own_bend) / first
            if left >= _TOO_LONG and (left <= _TOO_SHORT or length == most):
                return length, slopes
            short, long = (length, long) if left > 0 else (short, length)
            length = min(4 * length, most) if long == np.inf else short + (long - short) / 3
        return short, self.slopes(scores + short * change)


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.vdot(first, second))


def _without(gradient: np.ndarray, held: np.ndarray) -> np.ndarray:
    if len(held):
        gradient = gradient.copy()
        gradient[held] = 0
    return gradient
