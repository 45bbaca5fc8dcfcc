"""All that the policy knows. It changes only when an action is taken or a result comes in."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.ensemble_gain import EnsembleGain
from autoflow.search.policy.proposal import Proposal
from autoflow.search.trial import COMPLETE, FAILED, PRUNED, STOPPED, Trial

# A trial's number, and one of its folds.
Fold = tuple[int, int]


class State:
    def __init__(self, context: SearchContext, stored: Sequence[Trial] = ()) -> None:
        """Of the `stored` trials, those that more time may help are under way again."""
        self.context = context
        # A trial's number is its position.
        self.trials: list[Trial] = []
        # What was expected of each trial that this call began.
        self.proposals: dict[int, Proposal] = {}
        # The trials under way, and of those the ones that are to run all their folds.
        self.open: list[Trial] = []
        self.continued: set[int] = set()
        # When each running fold began, or infinity while it is not yet, or no longer, at work.
        self.running: dict[Fold, float] = {}
        # The workers that can take a fold.
        self.idle: list[int] = []
        # The complete trials, best first.
        self.ranked: list[Trial] = []
        self.early = EnsembleGain(context, context.judged_folds)
        self.final = EnsembleGain(context, context.folds)
        for trial in stored:
            self.begin(self._reopened(trial) if self._may_go_on(trial) else trial)
            self.note(self.trials[-1])

    def begin(self, trial: Trial) -> None:
        trial.number = len(self.trials)
        self.trials.append(trial)
        self.open.append(trial)

    def note(self, trial: Trial) -> None:
        """Take in a trial's new fold, or its end."""
        self.early.add(trial)
        if trial.status and trial in self.open:
            self.open.remove(trial)
            self.continued.discard(trial.number)
            if trial.status == COMPLETE:
                self.ranked = sorted([*self.ranked, trial], key=lambda other: -other.score)
                if trial.models:
                    self.final.add(trial)

    def folds_to_start(self, trial: Trial) -> list[int]:
        return [
            fold
            for fold in range(self.context.folds)
            if fold not in trial.models and (trial.number, fold) not in self.running
        ]

    def fold_seconds(self, trial: Trial) -> float:
        """Measured, once a fold is done. With no time limit, no measured time counts."""
        if not self.context.limits.is_timed:
            return 0.0
        if not math.isnan(trial.fold_time):
            return trial.fold_time
        proposal = self.proposals.get(trial.number)
        return proposal.seconds if proposal else self.context.fold_seconds

    def shortlist(self) -> list[Trial]:
        """The likely members, best first. Until a trial is complete: the one that got furthest."""
        rules, held = self.context.rules, [trial for trial in self.ranked if trial.models]
        if not held:
            partial = [trial for trial in self.trials if trial.models]
            return sorted(partial, key=lambda t: (-len(t.models), _or_worst(-t.partial_score)))[:1]
        kept, size = [], 0
        of_learner: Counter[str] = Counter()
        for place, trial in enumerate(held):
            of_learner[trial.learner] += 1
            leads = (
                place < rules.kept_trials or of_learner[trial.learner] <= rules.kept_of_a_learner
            )
            if (
                not place
                or trial.number in self.final.weights
                or (leads and size < rules.kept_bytes)
            ):
                kept.append(trial)
                size += trial.size
        return kept

    def spent(self) -> list[Trial]:
        """The ended trials whose models will not be needed, now or in a later call."""
        kept = self.shortlist()
        ended = (trial for trial in self.trials if trial.status in (COMPLETE, PRUNED, FAILED))
        return [trial for trial in ended if trial.models and trial not in kept]

    def _may_go_on(self, trial: Trial) -> bool:
        if trial.killed_after is None:
            return trial.status in ("", STOPPED)
        return trial.killed_after < min(self.context.stall_seconds, self.context.limits.trial_time)

    @staticmethod
    def _reopened(trial: Trial) -> Trial:
        return replace(
            trial,
            status="",
            error="",
            fatal=False,
            killed_after=None,
            class_scales=trial.class_scales if trial.models else None,
            fit_time=trial.fit_time if trial.models else 0.0,
            predicted={fold: trial.predicted[fold] for fold in trial.models},
            fold_scores={fold: trial.fold_scores[fold] for fold in trial.models},
        )


def _or_worst(error: float) -> float:
    return math.inf if math.isnan(error) else error
