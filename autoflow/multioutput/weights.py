"""Chooses each target's ensemble weights, with help from the other targets.

A few hundred rows cannot tell a dozen weights apart. So one set of weights is chosen for all the
targets together, and each target moves away from it only as far as its own rows demand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autoflow.ensemble.objective import Objective

_ROUNDS = 20
# The prior standard deviation of a target's weight around the shared one.
_DEVIATION = 0.1
# Below this share of the best constant's loss, a target's gains hardly move the shared weights.
_NEGLIGIBLE_LOSS = 0.05


class Candidates(NamedTuple):
    """The trials that one target's members are chosen among."""

    # Of shape (candidates, rows), as `objective.column` gives them.
    columns: np.ndarray
    objective: Objective
    # Of shape (candidates,): by how much each one's log-likelihood for a row is too good.
    optimism: np.ndarray

    def losses(self, weights: np.ndarray) -> np.ndarray:
        """Return the loss to expect on new rows, for each row of `weights`."""
        losses, optimism = self.objective(weights @ self.columns), weights @ self.optimism
        return losses + optimism if self.objective.target.n_classes else losses * np.exp(optimism)

    def naive_loss(self) -> float:
        target = self.objective.target
        constant = np.tile(target.best_constant(), (len(target.values), 1))
        return self.objective.of(target.task.bounded(constant))


def shared_weights(each: Sequence[Candidates]) -> np.ndarray:
    """Return the weights of least total log of the targets' losses, so that each counts alike.

    Every target has the same candidates.
    """
    # One candidate may get a constant or a computed target exactly right, and so win for them all.
    varying = [own for own in each if np.ptp(own.objective.target.values)]
    floors = [_NEGLIGIBLE_LOSS * own.naive_loss() for own in varying]

    def total_log_loss(weights: np.ndarray) -> np.ndarray:
        losses = (own.losses(weights) + floor for own, floor in zip(varying, floors))
        return sum((np.log(_above_zero(own)) for own in losses), np.zeros(len(weights)))

    return _greedy(total_log_loss, len(each[0].columns))


def own_weights(candidates: Candidates, prior: np.ndarray, most: float) -> np.ndarray:
    """Return the likeliest weights of at most `most` candidates, under a normal prior."""
    objective = candidates.objective
    rows = objective.weights.sum() ** 2 / np.square(objective.weights).sum()

    def negative_log_posterior(tried: np.ndarray) -> np.ndarray:
        losses = candidates.losses(tried)
        # The log loss is a likelihood already. An error of numbers has its scale fitted.
        misfit = losses if objective.target.n_classes else np.log(_above_zero(losses))
        penalty = np.square(tried - prior).sum(axis=1) / (2 * _DEVIATION**2)
        is_too_large = np.count_nonzero(tried, axis=1) > most
        return np.where(is_too_large, np.inf, rows * misfit.astype(float) + penalty)

    return _greedy(negative_log_posterior, len(candidates.columns))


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


def _above_zero(losses: np.ndarray) -> np.ndarray:
    return np.maximum(losses.astype(float), 1e-300)
