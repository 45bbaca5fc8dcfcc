"""What the first fold says of each trial, long before the others have run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import greedy
from autoflow.search.trial import Trial
from autoflow.task.target import Target

_SHARES = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.75, 1], np.float32)[:, None]
# What a trial that equals the leader is taken to add, even if one fold does not show it.
_GAIN_OF_AN_EQUAL = 0.002


@dataclass(eq=False)
class Preview:
    trial: Trial
    column: np.ndarray
    loss: float
    score: float
    # Its weight in a quick blend of all the previews.
    share: float = 0.0


class Previews:
    def __init__(self, target: Target) -> None:
        """`target` holds the rows that the first fold validates on."""
        self._loss = Objective(target)
        # Roughly the share by which two losses differ through chance.
        self.noise = len(target.values) ** -0.5
        self.by_key: dict[str, Preview] = {}

    def add(self, trial: Trial) -> Preview | None:
        """None if it has no first fold, or is known already."""
        if 0 not in trial.predicted or trial.key in self.by_key:
            return None
        column = self._loss.column(trial.predicted[0])
        loss = float(self._loss(column[None])[0]) + 1e-12
        new = self.by_key[trial.key] = Preview(trial, column, loss, trial.fold_scores[0])
        blended = [new, *(old for old in self.by_key.values() if old.share)]
        for preview, share in zip(blended, greedy(_columns(blended), self._loss)):
            preview.share = share
        return new

    def of_learner(self, learner: str) -> list[Preview]:
        """Best first."""
        own = (preview for preview in self.by_key.values() if preview.trial.learner == learner)
        return sorted(own, key=lambda preview: preview.loss)

    @property
    def least_loss(self) -> float:
        return min(preview.loss for preview in self.by_key.values())

    def gains(self, trials: Sequence[Trial], members: Sequence[Trial]) -> list[float]:
        """The share by which each of `trials` would lower the loss of a blend of `members`."""
        asked = [self.by_key[trial.key] for trial in trials]
        held = [self.by_key[trial.key] for trial in members if trial.key in self.by_key]
        if not held:
            # Far from the leader, being cheap must not be enough to go first.
            return [(self.least_loss / preview.loss) ** 30 + 1e-3 for preview in asked]
        columns = _columns(held)
        blend = greedy(columns, self._loss).astype(np.float32) @ columns
        least, top = min(p.loss for p in held), max(p.score for p in held)
        gains = []
        for preview in asked:
            losses = self._loss((1 - _SHARES) * blend + _SHARES * preview.column) + 1e-12
            behind = 0 if preview.score > top else (preview.loss / least - 1) / self.noise
            gains.append(
                1 - losses.min() / losses[0] + _GAIN_OF_AN_EQUAL * float(np.clip(1 - behind, 0, 1))
            )
        return gains


def _columns(previews: Sequence[Preview]) -> np.ndarray:
    return np.array([preview.column for preview in previews])
