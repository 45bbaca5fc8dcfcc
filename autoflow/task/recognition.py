"""Finds the loss behind a regression metric from how it scores, whoever wrote it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.stats import spearmanr

from autoflow.task.losses import Loss, Pinball, Score, SquaredError, candidate_losses

_ROWS, _PROBES = 24, 16


def loss_behind(score: Score, target: np.ndarray, may_mask: bool) -> tuple[Loss, bool]:
    """Return the loss, and whether the metric ranks models exactly as that loss does.

    The metric is tried on made-up predictions. If it is none of the known losses, it gets the
    squared error or the pinball loss, whichever agrees with it most. So does a metric that
    `may_mask` rows, and can score the rows of `target` that lie outside its loss's domain.
    """
    random = np.random.default_rng(0)
    # A loss such as Huber's changes its kind with the size of the errors.
    y = np.geomspace(0.5, 20, _ROWS) * max(1, np.median(np.abs(target)) / 3)
    spreads = random.uniform(0.1, 0.6, (_PROBES, 1))
    probes = y * np.exp(
        random.normal(random.normal(0, 0.3, (_PROBES, 1)), spreads, (_PROBES, _ROWS))
    )
    errors = np.array([-score(y, predicted) for predicted in probes])
    if not np.isfinite(errors).all() or not np.ptp(errors):
        return SquaredError(), False
    means = {loss: loss.per_row(y, probes).mean(axis=1) for loss in candidate_losses(score, y)}
    for loss, mean in means.items():
        if any(_are_proportional(errors, form(mean)) for form in _FORMS):
            with_outside = np.append(y, target[loss.outside(target)[0]][:_ROWS])
            if len(with_outside) == len(y) or not may_mask:
                return loss, True
            if not np.isfinite(score(with_outside, np.abs(with_outside) + 1)):
                return loss, True
    unrestricted = [loss for loss in means if isinstance(loss, SquaredError | Pinball)]
    return max(unrestricted, key=lambda loss: spearmanr(errors, means[loss]).statistic), False


# A metric may be the mean loss, or its root.
_FORMS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (np.positive, np.sqrt)


def _are_proportional(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(np.corrcoef(a, b)[0, 1] > 1 - 1e-7)
