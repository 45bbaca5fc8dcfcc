"""What stays the same throughout a search, and the shares of time that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from autoflow.hdl.preparing import setup_seconds
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.evaluation.folds import FoldPlan, share_of_budget
from autoflow.search.limits import Limits
from autoflow.search.policy.portfolio import Entry, Shape, entries
from autoflow.search.policy.rules import Rules
from autoflow.search.trial import Trial
from autoflow.task.target import Target


@dataclass(frozen=True, eq=False)
class SearchContext:
    space: WorkflowSpace
    target: Target
    plan: FoldPlan
    limits: Limits
    workers: int
    seed: int
    # The members of another model, to try first.
    earlier: tuple[Trial, ...] = ()
    rules: Rules = field(default_factory=Rules)
    portfolio: tuple[Entry, ...] = field(default_factory=entries)

    @cached_property
    def shape(self) -> Shape:
        rows = max(len(fold.train) for fold in self.plan.cuts)
        return Shape.of(self.space._schema, self.target, rows)

    def setup_seconds(self, trial: Trial) -> dict[str, float]:
        """Return, by step name, the seconds of the trial's work that is done once for all folds."""
        if trial.key not in self._setup_seconds:
            self._setup_seconds[trial.key] = setup_seconds(trial.workflow, self.space._schema)
        return self._setup_seconds[trial.key]

    @cached_property
    def _setup_seconds(self) -> dict[str, dict[str, float]]:
        return {}

    @property
    def folds(self) -> int:
        return len(self.plan)

    @cached_property
    def screening_folds(self) -> int:
        """How many folds a trial runs before it is continued or pruned."""
        wanted = self.rules.screening_rows / len(self.plan.cuts[0].valid)
        return math.ceil(min(wanted, self.rules.screening_share * self.folds))

    @cached_property
    def review_folds(self) -> int:
        """On how many folds a continued trial is judged again, or 0 if there are too few."""
        folds = int(self.rules.review_share * self.folds)
        return folds if folds > self.screening_folds else 0

    @cached_property
    def refits_members(self) -> bool:
        """Whether each member must be fitted again on all rows, within the time limit."""
        return self.plan.leaves_out_some_of(len(self.target.values))

    @property
    def core_seconds(self) -> float:
        return self.limits.time * self.workers

    @cached_property
    def fold_seconds(self) -> float:
        """The seconds that the learner may take on one fold."""
        if not self.limits.is_timed:
            return math.inf
        rules, shape = self.rules, self.shape
        n_fits = self.folds + self.refits_members
        needed = n_fits * share_of_budget(shape.rows, shape.columns, 1, self.core_seconds)
        share = float(np.clip(2 * needed, rules.trial_share, rules.lone_trial_share))
        share = max(share, rules.safe_share / self.limits.trials)
        within_trial_time = self.limits.trial_time / math.ceil(self.folds / self.workers)
        return min(
            share * self.core_seconds / max(n_fits, self.workers),
            within_trial_time / rules.stall_factor,
        )

    @cached_property
    def stall_seconds(self) -> float:
        """The seconds after which a fold counts as hung, unless `trial_time_limit` is set."""
        if math.isfinite(self.limits.trial_time):
            return math.inf
        return self.rules.stall_seconds + self.rules.stall_factor * self.fold_seconds
