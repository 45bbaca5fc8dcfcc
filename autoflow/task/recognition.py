"""Finds the loss behind a regression metric from how it scores, whoever wrote it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.stats import spearmanr

from autoflow.task.losses import Loss, Pinball, Score, SquaredError, suspects

_ROWS, _TRIES = 24, 16


def loss_behind(score: Score, target: np.ndarray, may_mask: bool) -> tuple[Loss, bool]:
    """The loss, and whether the metric ranks models exactly as it does.

    A metric that is none of them gets the one, of those with no domain, that agrees with it most.
    So does one that `may_mask` the target's rows outside its loss's domain, and does.
    """
    random = np.random.default_rng(0)
    # A loss such as Huber's changes its kind with the size of the errors.
    y = np.geomspace(0.5, 20, _ROWS) * max(1, np.median(np.abs(target)) / 3)
    spreads = random.uniform(0.1, 0.6, (_TRIES, 1))
    tries = y * np.exp(random.normal(random.normal(0, 0.3, (_TRIES, 1)), spreads, (_TRIES, _ROWS)))
    errors = np.array([-score(y, predicted) for predicted in tries])
    if not np.isfinite(errors).all() or not np.ptp(errors):
        return SquaredError(), False
    means = {loss: loss.per_row(y, tries).mean(axis=1) for loss in suspects(score, y)}
    for loss, mean in means.items():
        if any(_rise_together(errors, form(mean)) for form in _FORMS):
            awkward = np.append(y, target[loss.outside(target)[0]][:_ROWS])
            if len(awkward) == len(y) or not may_mask:
                return loss, True
            if not np.isfinite(score(awkward, np.abs(awkward) + 1)):
                return loss, True
    free = [loss for loss in means if isinstance(loss, SquaredError | Pinball)]
    return max(free, key=lambda loss: spearmanr(errors, means[loss]).statistic), False


_FORMS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (np.positive, np.sqrt)


def _rise_together(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.corrcoef(a, b)[0, 1] > 1 - 1e-7)
