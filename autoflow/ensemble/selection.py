"""Greedy ensemble selection (Caruana et al., 2004), bagged so that it overfits less."""

from __future__ import annotations

import numpy as np

from autoflow.ensemble.objective import Objective

_ROUNDS = 16
_MOST_BAGS = 24
_CELLS_IN_ALL_BAGS = 3_000_000
_MOST_QUICK_BAGS, _CELLS_IN_QUICK_BAGS = 6, 200_000
_SHARE_OF_CANDIDATES = 0.6
# A member that many bags chose steadies the blend on new rows, which its loss here does not show.
_WORTH_OF_A_WEIGHT = 0.02


def greedy(
    columns: np.ndarray, objective: Objective, counts: np.ndarray | None = None
) -> np.ndarray:
    """Adds, again and again, the candidate that helps most. Returns the best round's weights."""
    total, picks = np.zeros(columns.shape[1], np.float32), []
    losses = []
    for done in range(1, _ROUNDS + 1):
        tried = objective((columns + total) / np.float32(done), counts)
        picks.append(int(tried.argmin()))
        losses.append(tried[picks[-1]])
        total += columns[picks[-1]]
    kept = picks[: int(np.argmin(losses)) + 1]
    return np.bincount(kept, minlength=len(columns)) / len(kept)


def select(
    columns: np.ndarray, objective: Objective, most: int, prices: np.ndarray, seed: int
) -> np.ndarray:
    """Weights for at most `most` candidates. Each must lower the loss by its price, as a share."""
    random = np.random.default_rng(seed)
    weights = _bagged(columns, objective, random, _SHARE_OF_CANDIDATES)
    while (members := np.flatnonzero(weights)).size > 1:
        own = weights[members, None].astype(np.float32)
        blend = (own * columns[members]).sum(axis=0)
        others = own.T * (1 - np.eye(len(members), dtype=np.float32))
        losses = objective(
            np.vstack([others / others.sum(axis=1)[:, None] @ columns[members], blend])
        )
        worth = (losses[:-1] - losses[-1]) / (abs(losses[-1]) + 1e-12) - prices[members]
        worth += _WORTH_OF_A_WEIGHT * weights[members]
        if worth.min() >= 0 and len(members) <= most:
            break
        weights[members[worth.argmin()]] = 0
        weights /= weights.sum()
    weights[members] = _bagged(columns[members], objective, random, 1)
    return weights


def select_quickly(columns: np.ndarray, objective: Objective, most: int) -> np.ndarray:
    """Return weights much like those of `select`, from fewer bags and with no prices."""
    random = np.random.default_rng(0)
    bags = int(np.clip(_CELLS_IN_QUICK_BAGS // columns.size, 1, _MOST_QUICK_BAGS))
    weights = _bagged(columns, objective, random, _SHARE_OF_CANDIDATES, bags)
    weights[np.argsort(-weights, kind="stable")[most:]] = 0
    return weights / weights.sum()


def _bagged(
    columns: np.ndarray,
    objective: Objective,
    random: np.random.Generator,
    share: float,
    bags: int | None = None,
) -> np.ndarray:
    """Each bag sees a `share` of the candidates, and the rows reweighted at random."""
    if len(columns) == 1:
        return np.ones(1)
    if objective.measure or bags == 1:
        return greedy(columns, objective)
    weights = np.zeros(len(columns))
    bags = bags or int(np.clip(_CELLS_IN_ALL_BAGS // columns.size, 2, _MOST_BAGS))
    units = objective.target.validation.units(columns.shape[1])
    for bag in range(bags):
        # The first bag sees all, so that no draw can lose the best candidate.
        size = len(columns) if bag == 0 else max(2, round(share * len(columns)))
        drawn = random.choice(len(columns), size, replace=False)
        counts = random.exponential(size=units.max() + 1)[units]
        weights[drawn] += greedy(columns[drawn], objective, counts)
    return weights / bags
