"""All finished trials, and what they say of the next: who leads, who helps, and what to avoid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import greedy
from autoflow.search.folds import FoldPlan
from autoflow.search.previews import Previews
from autoflow.search.trial import COMPLETE, FAILED, Choice, Trial
from autoflow.task.target import Target

_LEAST_RIVALS = 3
_KEPT_BY_SCORE = 14
_KEPT_OF_EACH_LEARNER = 2
_KEPT_BYTES = 600_000_000


class Standing(NamedTuple):
    """The field when a trial began, so that its fate does not hang on who finishes first."""

    rivals: Sequence[Trial]
    blend: np.ndarray | None

    @property
    def is_a_field(self) -> bool:
        return len(self.rivals) >= _LEAST_RIVALS

    def has_twin_of(self, trial: Trial) -> bool:
        """A choice that this table gives nothing to act on changes no prediction."""
        return any(np.array_equal(r.predicted[0], trial.predicted[0]) for r in self.rivals)


class Ledger:
    def __init__(self, plan: FoldPlan, target: Target) -> None:
        self.plan, self.target = plan, target
        self.trials: list[Trial] = []
        # The complete trials, best first.
        self.ranked: list[Trial] = []
        # A quick ensemble of the trials so far, by their numbers.
        self.weights: dict[int, float] = {}
        self.previews = Previews(target.take(plan.rows([0])))
        self._loss = Objective(target.take(plan.rows(range(plan.first))))
        self._starts = np.cumsum([0] + [len(cut.valid) for cut in plan.cuts])
        self._columns: dict[int, np.ndarray] = {}
        self._blend: np.ndarray | None = None
        self._proven: set[Choice] = set()
        self._strikes: Counter[Choice] = Counter()

    def add(self, trial: Trial) -> list[Trial]:
        """Returns the trials whose models are let go, as they are unlikely to be members."""
        trial.number = len(self.trials)
        self.trials.append(trial)
        self._blame(trial)
        if trial.status == COMPLETE:
            self.ranked = sorted([*self.ranked, trial], key=lambda other: -other.score)
            if trial.models:
                self._reblend(trial)
        kept = {other.number for other in self.shortlist()}
        dropped = [other for other in self.trials if other.models and other.number not in kept]
        for other in dropped:
            other.models = {}
            self._columns.pop(other.number, None)
        return dropped

    def shortlist(self) -> list[Trial]:
        """The likely members, best first. Until a trial is complete: the one that got furthest."""
        held = [trial for trial in self.ranked if trial.models]
        if not held:
            partial = (trial for trial in self.trials if trial.models)
            return sorted(partial, key=lambda t: (-len(t.models), -np.nan_to_num(t.partial_score)))[
                :1
            ]
        kept, size = [], 0
        of_learner: Counter[str] = Counter()
        for place, trial in enumerate(held):
            of_learner[trial.learner] += 1
            leads = place < _KEPT_BY_SCORE or of_learner[trial.learner] <= _KEPT_OF_EACH_LEARNER
            if not place or trial.number in self.weights or (leads and size < _KEPT_BYTES):
                kept.append(trial)
                size += sum(len(model.head) for model in trial.models.values())
        return kept

    def standing(self) -> Standing:
        return Standing(self.ranked, self._blend)

    def is_promising(self, trial: Trial, standing: Standing, top: float) -> bool:
        """Whether, on its folds so far, it is in the field's `top` share or helps the blend."""
        if not standing.is_a_field or standing.blend is None:
            return True
        folds = [fold for fold, score in sorted(trial.fold_scores.items()) if not np.isnan(score)]
        if not folds:
            return True
        rivals = [sum(rival.fold_scores[fold] for fold in folds) for rival in standing.rivals[:24]]
        if sum(trial.fold_scores[fold] for fold in folds) >= np.quantile(rivals, 1 - top):
            return True
        loss = Objective(self.target.take(self.plan.rows(folds)))
        own = loss.column(np.concatenate([trial.predicted[fold] for fold in folds]))
        blend = np.concatenate(
            [standing.blend[self._starts[f] : self._starts[f + 1]] for f in folds]
        )
        before, *after = loss(np.array([blend + share * (own - blend) for share in (0, 0.1, 0.3)]))
        return bool(min(after) < before * (1 - 3e-4))

    def allows(self, trial: Trial) -> bool:
        return all(self._strikes[choice] < 1 for choice in trial.choices)

    def is_proven(self, trial: Trial) -> bool:
        return trial.foreign_choices <= self._proven

    def _reblend(self, trial: Trial) -> None:
        predicted = self.plan.out_of_fold(trial.predicted, range(self.plan.first))
        self._columns[trial.number] = self._loss.column(predicted)
        numbers = [*self.weights, trial.number]
        columns = np.array([self._columns[number] for number in numbers])
        weights = greedy(columns, self._loss)
        blend = weights.astype(np.float32) @ columns
        if self._blend is None or np.less(*self._loss(np.array([blend, self._blend]))):
            self._blend = blend
            self.weights = {number: w for number, w in zip(numbers, weights) if w}

    def _blame(self, trial: Trial) -> None:
        """A fault is laid on the choices that have never worked, and on users' code before ours."""
        if trial.status != FAILED and not trial.fatal:
            self._proven |= trial.choices if trial.fold_scores else set()
            return
        suspects = trial.foreign_choices - self._proven or trial.choices - self._proven
        for choice in suspects:
            self._strikes[choice] += (1 if trial.fatal else 0.25) / len(suspects)  # type: ignore[assignment]
        if trial.fatal and not suspects:
            for choice in trial.foreign_choices or {
                (trial.workflow.learner_edge.key, trial.learner)
            }:
                self._strikes[choice] += 0.34  # type: ignore[assignment]
