"""Decides which workflow runs next, and on which targets. It reads no clock.

1. The workflows of `portfolio.yaml` are fitted to all targets at once.
2. The single-target search then proposes workflows, each for the next target in turn.
3. One that helps the targets that it has met runs on the others before any new one starts.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

import hdl
from autoflow.multioutput.learners import JOINT_LEARNERS
from autoflow.multioutput.trials import SharedTrial, Trials
from autoflow.search.policy import costs
from autoflow.search.policy.admission import admitted
from autoflow.search.policy.portfolio import Entry
from autoflow.search.policy.proposal import (
    ASKED_FOR,
    DEFAULT,
    PORTFOLIO,
    START_FROM,
    Proposal,
    walk,
)
from autoflow.search.policy.proposer import Proposer
from autoflow.search.trial import FAILED, Trial
from autoflow.workflow.plan import plan_of

# The joint workflows get this share of the time with few targets, and that with many. Half of
# the difference is reached at `_MANY_TARGETS`. One of them may take a third of their share.
_JOINT_SHARES, _MANY_TARGETS, _SHARE_OF_ONE = (0.2, 0.7), 8, 1 / 3
# However slow they are, the first of each kind of learner is tried.
_LEAST_JOINT = 3
# Gains are shares of an ensemble's loss. A workflow is taken to have gained this on one target
# more, and goes on to the next target while its mean gain is above the second figure.
_PRIOR_GAIN, _GAIN_TO_GO_ON = 0.004, 0.0025
# When nothing new can start, this mean gain is enough.
_GAIN_IF_IDLE = 0.0005
# The targets that take turns to propose. Each needs a proposer, which takes time to set up.
_MAX_SCOUTS = 8


class Batch(NamedTuple):
    """All folds of a trial, on one target or, if that is None, on all at once."""

    trial: SharedTrial
    target: int | None


class Policy:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._context = trials, trials.overall.context
        self._count = len(trials.states)
        self._proposers: dict[int, Proposer] = {}
        low, high = _JOINT_SHARES
        self._joint_share = low + (high - low) * self._count / (self._count + _MANY_TARGETS)
        proposals = (walk(self._context.space, entry.answer, PORTFOLIO) for entry in _entries())
        self._joint = list({p.key: p for p in proposals if self._can_be_joint(p.trial)}.values())

    def next_batch(self, now: float, left: float) -> Batch | None:
        """Return what to run in the `left` seconds, or None if nothing can start at present."""
        return (
            self._of_earlier_model(left)
            or self._first_joint(now, left)
            or self._spread(_GAIN_TO_GO_ON, left)
            or self._new(left)
            or self._spread(_GAIN_IF_IDLE, left)
        )

    def _of_earlier_model(self, left: float) -> Batch | None:
        if not self._context.earlier:
            return None
        planned = next(self._proposer(0).planned(self._trials.states[0]), None)
        is_due = planned is not None and planned.trial.origin == START_FROM
        return self._start(planned, 0, left) if planned and is_due else None

    def _first_joint(self, now: float, left: float) -> Batch | None:
        limits = self._context.limits
        n_joint = sum(trial.is_joint for trial in self._trials.shared)
        is_late = now > self._joint_share * limits.time and n_joint >= _LEAST_JOINT
        return None if is_late or n_joint >= limits.trials / 2 else self._next_joint(left)

    def _next_joint(self, left: float) -> Batch | None:
        tried = {trial.overall.key for trial in self._trials.shared}
        untried = (proposal for proposal in self._joint if proposal.key not in tried)
        return next(filter(None, (self._start_jointly(p, left) for p in untried)), None)

    def _spread(self, least_gain: float, left: float) -> Batch | None:
        """Run the workflow that gains most for its time on one more target."""
        trials, best, best_rate = self._trials, None, 0.0
        for trial in trials.shared:
            if trial.is_joint or len(trial.gains) == self._count:
                continue
            is_timed = self._context.limits.is_timed
            seconds = trial.expected_seconds if is_timed else 1.0
            waves = math.ceil(self._context.folds / self._context.workers)
            has_failed = all(
                trials.states[at].trials[trial.number].status == FAILED for at in trial.gains
            )
            if has_failed or seconds * waves > left:
                continue
            waiting = [at for at in range(self._count) if at not in trial.gains]
            # A target with no model goes first.
            needy = [at for at in waiting if not self._is_provided_for(at)]
            gain = (_PRIOR_GAIN + sum(trial.gains.values())) / (1 + len(trial.gains))
            gain = max(gain, 1.0) if needy or trial.overall.origin in ASKED_FOR else gain
            if gain >= least_gain and gain / (seconds + 1e-3) > best_rate:
                best, best_rate = Batch(trial, (needy or waiting)[0]), gain / (seconds + 1e-3)
        if best and best.target is not None:
            best.trial.gains[best.target] = 0.0
        return best

    def _is_provided_for(self, target: int) -> bool:
        state = self._trials.states[target]
        started = (target in self._trials.shared[own.number].gains for own in state.open)
        return bool(state.ranked) or any(started)

    def _new(self, left: float) -> Batch | None:
        if len(self._trials.shared) >= self._context.limits.trials:
            return None
        scouts = min(self._count, _MAX_SCOUTS)
        scout = len(self._trials.shared) % scouts * self._count // scouts
        proposer, state = self._proposer(scout), self._trials.states[scout]
        planned = (self._start(proposal, scout, left) for proposal in proposer.planned(state))
        if batch := next(filter(None, planned), None) or self._next_joint(left):
            return batch
        return next(filter(None, (self._start(p, scout, left) for p in proposer.all(state))), None)

    def _start(self, proposal: Proposal, target: int, left: float) -> Batch | None:
        """Start the workflow on this target, if there is time to run it on all of them."""
        state, trials = self._trials.states[target], self._trials
        if len(trials.shared) >= self._context.limits.trials:
            return None
        # The portfolio's workflows add what one target learns alone. Tuning is cheaper jointly.
        if proposal.trial.origin not in (PORTFOLIO, DEFAULT) and self._can_be_joint(proposal.trial):
            return self._start_jointly(
                replace(proposal, seconds=costs.fold_seconds(proposal, state)), left
            )
        limits = state.context.limits
        accepted = admitted(
            proposal, state, limits.time - left / self._count if limits.is_timed else 0
        )
        if accepted is None:
            return None
        trial = trials.begin(accepted, False, state.context.fold_seconds)
        trial.gains[target] = 0.0
        return Batch(trial, target)

    def _start_jointly(self, proposal: Proposal, left: float) -> Batch | None:
        """Every joint learner keeps to a deadline, so it needs only some time, and no estimate."""
        context, trials = self._context, self._trials
        if len(trials.shared) >= context.limits.trials:
            return None
        n_fits = max(context.folds + context.refits_members, context.workers)
        seconds = _SHARE_OF_ONE * self._joint_share * context.core_seconds / n_fits
        available = context.rules.safe_share * left * context.workers / n_fits
        alike = [
            t for t in trials.shared if t.is_joint and t.overall.learner == proposal.trial.learner
        ]
        expected = float(np.fmin(seconds, alike[-1].expected_seconds if alike else seconds / 3))
        if trials.shared and expected > available:
            return None
        trial = proposal.trial.blank()
        most_rows = context.rules.max_dense_cells // context.shape.width
        if not trial.component.accepts_native and most_rows < context.shape.rows:
            trial.train_rows = most_rows
        shared = trials.begin(replace(proposal, trial=trial, seconds=expected), True, seconds)
        shared.gains.update(dict.fromkeys(range(self._count), 0.0))
        return Batch(shared, None)

    def _can_be_joint(self, trial: Trial) -> bool:
        """A user's step, or a step on the target, is written for one target."""
        groups = list(self._context.space._schema.groups)
        if not groups or trial.user_choices or trial.component.name not in JOINT_LEARNERS:
            return False
        return not plan_of(trial.workflow, groups).target_steps

    def _proposer(self, target: int) -> Proposer:
        if target not in self._proposers:
            self._proposers[target] = Proposer(self._trials.states[target].context)
        return self._proposers[target]


@cache
def _entries() -> list[Entry]:
    written = yaml.safe_load(Path(__file__).with_name("portfolio.yaml").read_text(encoding="utf-8"))
    return [Entry(hdl.parse(workflow)) for workflow in written]
