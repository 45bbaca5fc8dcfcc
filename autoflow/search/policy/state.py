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
        """Begin with the `stored` trials. Those that more time may help are reopened."""
        self.context = context
        # A trial's number is its position.
        self.trials: list[Trial] = []
        # The proposals of the trials that this call began, by trial number.
        self.proposals: dict[int, Proposal] = {}
        # The trials under way, and of those the ones that are to run all their folds.
        self.open: list[Trial] = []
        self.continued: set[int] = set()
        # Whether a fold was killed to start again on fewer rows.
        self.has_restarted = False
        # When each running fold began, or infinity while no worker is on it.
        self.running: dict[Fold, float] = {}
        # The workers that can take a fold.
        self.idle: list[int] = []
        # The complete trials, best first.
        self.ranked: list[Trial] = []
        self.on_first_folds = EnsembleGain(context, context.screening_folds)
        review_folds = context.review_folds
        self.on_review_folds = EnsembleGain(context, review_folds) if review_folds else None
        self.on_all_folds = EnsembleGain(context, context.folds)
        for trial in stored:
            self.begin(self._reopened(trial) if self._may_resume(trial) else trial)
            self.update(self.trials[-1])

    def begin(self, trial: Trial) -> None:
        trial.number = len(self.trials)
        self.trials.append(trial)
        self.open.append(trial)

    def update(self, trial: Trial) -> None:
        """Take in a trial's new fold, or its end."""
        self.on_first_folds.add(trial)
        if self.on_review_folds:
            self.on_review_folds.add(trial)
        if trial.status and trial in self.open:
            self.open.remove(trial)
            self.continued.discard(trial.number)
            if trial.status == COMPLETE:
                self.ranked = sorted([*self.ranked, trial], key=lambda other: -other.score)
                if trial.models:
                    self.on_all_folds.add(trial)

    def folds_to_start(self, trial: Trial) -> list[int]:
        return [
            fold
            for fold in range(self.context.folds)
            if fold not in trial.models and (trial.number, fold) not in self.running
        ]

    def fold_seconds(self, trial: Trial) -> float:
        """Return a fold's measured or expected seconds; 0 with no time limit, so runs repeat."""
        if not self.context.limits.is_timed:
            return 0.0
        if not math.isnan(trial.fold_time):
            return trial.fold_time
        proposal = self.proposals.get(trial.number)
        return proposal.seconds if proposal else self.context.fold_seconds

    def shortlist(self) -> list[Trial]:
        """Return the likely members, best first, or else the trial that got furthest."""
        rules = self.context.rules
        complete = [trial for trial in self.ranked if trial.models]
        if not complete:
            partial = [trial for trial in self.trials if trial.models]
            return sorted(partial, key=lambda t: (-len(t.models), _or_worst(-t.partial_score)))[:1]
        kept, size = [], 0
        per_learner: Counter[str] = Counter()
        for rank, trial in enumerate(complete):
            per_learner[trial.learner] += 1
            is_good = (
                rank < rules.kept_trials or per_learner[trial.learner] <= rules.kept_per_learner
            )
            is_needed = rank == 0 or trial.number in self.on_all_folds.weights
            if is_needed or (is_good and size < rules.kept_bytes):
                kept.append(trial)
                size += trial.size
        return kept

    def with_unneeded_models(self) -> list[Trial]:
        """Return the ended trials whose models will not be needed, now or in a later call."""
        kept = self.shortlist()
        ended = (trial for trial in self.trials if trial.status in (COMPLETE, PRUNED, FAILED))
        return [trial for trial in ended if trial.models and trial not in kept]

    def _may_resume(self, trial: Trial) -> bool:
        if trial.killed_after is None:
            return trial.status in ("", STOPPED)
        return trial.killed_after < min(self.context.stall_seconds, self.context.limits.trial_time)

    @staticmethod
    def _reopened(trial: Trial) -> Trial:
        """Return the trial as under way, with only those folds whose models were kept."""
        return replace(
            trial,
            status="",
            score=math.nan,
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
