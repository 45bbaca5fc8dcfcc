"""Compares trials by their predictions: which is best, and which would help the ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

import numpy as np

from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import greedy
from autoflow.search.evaluation.scoring import out_of_fold
from autoflow.search.policy.context import SearchContext
from autoflow.search.trial import Trial

_WEIGHTS_TO_TRY = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.75, 1], np.float32)[:, None]
_RESAMPLES = 12


class EnsembleGain:
    """Compares trials on the first `folds` folds. Trials are named by their numbers.

    Attributes
    ----------
    losses : each trial's loss on those folds
    weights : the weights of a quick greedy blend of all the trials
    repeats : the trials that predict exactly as an earlier one
    noise : roughly the share by which two losses differ through chance
    """

    def __init__(self, context: SearchContext, folds: int) -> None:
        self._folds, self._rules = range(folds), context.rules
        self._objective = Objective(context.target.take(context.plan.rows(self._folds)))
        is_dated = context.target.times is not None
        self._usual_floor = context.rules.noise_between_periods if is_dated else 1e-9
        self.noise = max(len(self._objective.weights) ** -0.5, self._usual_floor)
        self.losses: dict[int, float] = {}
        self.weights: dict[int, float] = {}
        self.repeats: set[int] = set()
        self._columns: dict[int, np.ndarray] = {}
        self._scores: dict[int, float] = {}
        # By trial: the least share by which its loss may mislead.
        self._floors: dict[int, float] = {}
        self._blend_loss = np.inf
        self._blends: dict[tuple[int, ...], np.ndarray] = {}
        self._lags: dict[tuple[int, int], float] = {}
        self._gains: dict[tuple[int, ...], float] = {}

    def add(self, trial: Trial) -> None:
        """Take in the trial, unless it is known already or lacks one of the folds."""
        number = trial.number
        if number in self.losses or any(fold not in trial.predicted for fold in self._folds):
            return
        column = self._objective.column(out_of_fold(trial, self._folds))
        loss = float(self._objective(column[None])[0]) + 1e-12
        equals = (other for other, known in self.losses.items() if known == loss)
        if any(np.array_equal(column, self._columns[other]) for other in equals):
            self.repeats.add(number)
        self._columns[number], self.losses[number] = column, loss
        self._scores[number] = sum(trial.fold_scores[fold] for fold in self._folds)
        is_trend = trial.extends_a_trend
        self._floors[number] = self._rules.noise_of_a_trend if is_trend else self._usual_floor
        numbers = [*self.weights, number]
        weights, blend = self._blended(numbers)
        if (blend_loss := self._objective(blend[None])[0]) < self._blend_loss:
            self._blend_loss = blend_loss
            self.weights = {other: weight for other, weight in zip(numbers, weights) if weight}

    def gain(self, number: int, members: Sequence[int]) -> float:
        """Estimate the share by which the trial lowers the loss of a blend of `members`."""
        key = (number, *members)
        if key not in self._gains:
            self._gains[key] = self._gain(number, tuple(members))
        return self._gains[key]

    def _gain(self, number: int, members: tuple[int, ...]) -> float:
        if members not in self._blends:
            self._blends = {members: self._blended(members)[1]}
        blend = self._blends[members]
        mixes = blend + _WEIGHTS_TO_TRY * (self._columns[number] - blend)
        losses = self._objective(mixes) + 1e-12
        best = min(members, key=self.losses.__getitem__)
        has_best_score = self._scores[number] > max(self._scores[member] for member in members)
        # A trial that is near the best member gets a bonus, since few rows may hide its worth.
        behind = 0 if has_best_score else self._lag(number, best)
        bonus = self._rules.gain_if_tied * float(np.clip(1 - behind, 0, 1))
        return float(1 - losses.min() / losses[0]) + bonus

    def _lag(self, number: int, best: int) -> float:
        """Return how far the trial's loss is above that of `best`. Up to 1, chance may explain it.

        Resampling the rows shows that chance explains much if a few outliers decide the losses.
        """
        if (number, best) not in self._lags:
            pair = np.array([self._columns[number], self._columns[best]])
            resamples = self._objective.resamples(np.random.default_rng(0))
            losses = [self._objective(pair, counts) for counts in islice(resamples, _RESAMPLES)]
            own, other = np.transpose(losses) + 1e-12
            noise = max(self._rules.tie_width * float(np.std(own / other)), self._floors[number])
            self._lags[number, best] = (self.losses[number] / self.losses[best] - 1) / noise
        return self._lags[number, best]

    def _blended(self, numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        columns = np.array([self._columns[number] for number in numbers])
        weights = greedy(columns, self._objective)
        return weights, weights.astype(np.float32) @ columns
