"""Greedy ensemble selection (Caruana et al., 2004), bagged so that it overfits less."""

from __future__ import annotations

import numpy as np

from autoflow.ensemble.objective import Objective

_ROUNDS = 16
_MAX_BAGS = 24
_CELLS_IN_ALL_BAGS = 3_000_000
_MAX_QUICK_BAGS, _CELLS_IN_QUICK_BAGS = 6, 200_000
_SHARE_OF_CANDIDATES = 0.6
# A member that many bags chose steadies the blend on new rows, which its loss here does not show.
_BONUS_PER_WEIGHT = 0.02


def greedy(
    columns: np.ndarray, objective: Objective, counts: np.ndarray | None = None
) -> np.ndarray:
    """Add the candidate that lowers the loss most, round by round, and return the best weights.

    `columns` has the shape (candidates, rows); see `Objective.column`. `counts` resamples the rows.
    """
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
    """Return a weight for each candidate, of which at most `most` are above zero.

    A member stays only if it lowers the loss by its entry in `prices`, as a share of that loss.
    """
    random = np.random.default_rng(seed)
    weights = _bagged(columns, objective, random, _SHARE_OF_CANDIDATES)
    while (members := np.flatnonzero(weights)).size > 1:
        member_weights = weights[members, None].astype(np.float32)
        blend = (member_weights * columns[members]).sum(axis=0)
        # Row i of these holds the weights of the blend without member i.
        others = member_weights.T * (1 - np.eye(len(members), dtype=np.float32))
        blends_without = (others / others.sum(axis=1)[:, None]) @ columns[members]
        losses = objective(np.vstack([blends_without, blend]))
        net_gain = (losses[:-1] - losses[-1]) / (abs(losses[-1]) + 1e-12) - prices[members]
        net_gain += _BONUS_PER_WEIGHT * weights[members]
        if net_gain.min() >= 0 and len(members) <= most:
            break
        weights[members[net_gain.argmin()]] = 0
        weights /= weights.sum()
    weights[members] = _bagged(columns[members], objective, random, 1)
    return weights


def select_quickly(columns: np.ndarray, objective: Objective, most: int) -> np.ndarray:
    """Return weights much like those of `select`, from fewer bags and with no prices."""
    random = np.random.default_rng(0)
    bags = int(np.clip(_CELLS_IN_QUICK_BAGS // columns.size, 1, _MAX_QUICK_BAGS))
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
    """Average the weights of bags, each with a `share` of the candidates and resampled rows."""
    if len(columns) == 1:
        return np.ones(1)
    if objective.measure or bags == 1:
        return greedy(columns, objective)
    weights = np.zeros(len(columns))
    bags = bags or int(np.clip(_CELLS_IN_ALL_BAGS // columns.size, 2, _MAX_BAGS))
    resamples = objective.resamples(random)
    for bag in range(bags):
        # The first bag sees all, so that no draw can lose the best candidate.
        size = len(columns) if bag == 0 else max(2, round(share * len(columns)))
        drawn = random.choice(len(columns), size, replace=False)
        weights[drawn] += greedy(columns[drawn], objective, next(resamples))
    return weights / bags
