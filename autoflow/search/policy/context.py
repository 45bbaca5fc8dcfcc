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
    # Another model's winners, to try first.
    earlier: tuple[Trial, ...] = ()
    rules: Rules = field(default_factory=Rules)
    portfolio: tuple[Entry, ...] = field(default_factory=entries)

    @cached_property
    def shape(self) -> Shape:
        rows = max(len(cut.train) for cut in self.plan.cuts)
        return Shape.of(self.space._schema, self.target, rows)

    def setup_seconds(self, trial: Trial) -> dict[str, float]:
        """For each of its steps that has work to do once, for all folds."""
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
    def judged_folds(self) -> int:
        """How many folds a trial runs before it is judged."""
        wanted = self.rules.judged_rows / len(self.plan.cuts[0].valid)
        return math.ceil(min(wanted, self.rules.judged_share * self.folds))

    @cached_property
    def refits_members(self) -> bool:
        return self.plan.leaves_out_some_of(len(self.target.values))

    @property
    def core_seconds(self) -> float:
        return self.limits.time * self.workers

    @cached_property
    def fold_seconds(self) -> float:
        """The most that one fold's learner may take."""
        if not self.limits.is_timed:
            return math.inf
        rules, shape = self.rules, self.shape
        fits = self.folds + self.refits_members
        needed = fits * share_of_budget(shape.rows, shape.columns, 1, self.core_seconds)
        share = float(np.clip(2 * needed, rules.trial_share, rules.lone_trial_share))
        share = max(share, rules.safe_share / self.limits.trials)
        within_trial_time = self.limits.trial_time / math.ceil(self.folds / self.workers)
        return min(
            share * self.core_seconds / max(fits, self.workers),
            within_trial_time / rules.stall_factor,
        )

    @cached_property
    def stall_seconds(self) -> float:
        """After this a fold is killed, unless `trial_time_limit` decides."""
        if math.isfinite(self.limits.trial_time):
            return math.inf
        return self.rules.stall_seconds + self.rules.stall_factor * self.fold_seconds
