"""Chooses each target's ensemble weights, with help from the other targets.

A few hundred rows cannot tell a dozen weights apart. So one set of weights is chosen for all the
targets together, and each target moves away from it only as far as its own rows demand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from autoflow.ensemble.objective import Objective

_ROUNDS = 20
# The prior standard deviation of a target's weight around the shared one.
_DEVIATION = 0.1
# Below this share of the best constant's loss, a target's gains hardly move the shared weights.
_NEGLIGIBLE_LOSS = 0.05


def shared_weights(columns: Sequence[np.ndarray], objectives: Sequence[Objective]) -> np.ndarray:
    """Return the weights of least mean log of the targets' losses, so that each counts alike.

    For each target, `columns` has the same candidates, in the shape (candidates, rows).
    """
    # One candidate may get a constant or a computed target exactly right, and so win for them all.
    varying = [
        (own, objective, _NEGLIGIBLE_LOSS * _naive_loss(objective))
        for own, objective in zip(columns, objectives)
        if np.ptp(objective.target.values)
    ]

    def total_log_loss(weights: np.ndarray) -> np.ndarray:
        losses = (objective(weights @ own) + floor for own, objective, floor in varying)
        return sum((np.log(_above_zero(own)) for own in losses), np.zeros(len(weights)))

    return _greedy(total_log_loss, len(columns[0]))


def own_weights(
    columns: np.ndarray, objective: Objective, prior: np.ndarray, most: int
) -> np.ndarray:
    """Return the likeliest weights of at most `most` candidates, under a normal prior."""
    weights = objective.weights
    rows = weights.sum() ** 2 / np.square(weights).sum()

    def negative_log_posterior(tried: np.ndarray) -> np.ndarray:
        losses = objective(tried @ columns)
        # The log loss is a likelihood already. An error of numbers has its scale fitted.
        misfit = losses if objective.target.n_classes else np.log(_above_zero(losses))
        penalty = np.square(tried - prior).sum(axis=1) / (2 * _DEVIATION**2)
        is_too_large = np.count_nonzero(tried, axis=1) > most
        return np.where(is_too_large, np.inf, rows * misfit.astype(float) + penalty)

    return _greedy(negative_log_posterior, len(columns))


def _greedy(loss: Callable[[np.ndarray], np.ndarray], candidates: int) -> np.ndarray:
    """Add the candidate that helps most, round by round, and return the best round's weights.

    `loss` takes weights of shape (tried, candidates), and gives a value for each row of them.
    """
    counts, each = np.zeros(candidates, np.float32), np.eye(candidates, dtype=np.float32)
    best, least = each[0], np.inf
    for done in range(1, (_ROUNDS if candidates > 1 else 0) + 1):
        losses = loss((counts + each) / np.float32(done))
        counts[losses.argmin()] += 1
        if losses.min() < least:
            best, least = counts.copy(), losses.min()
    return best.astype(float) / best.sum()


def _naive_loss(objective: Objective) -> float:
    target = objective.target
    return objective.of(
        target.task.bounded(np.tile(target.best_constant(), (len(target.values), 1)))
    )


def _above_zero(losses: np.ndarray) -> np.ndarray:
    return np.maximum(losses.astype(float), 1e-300)
