"""The trials of a search. Each is one workflow, with its own results on each target."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.multioutput.problem import Problems, TargetProblem
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.limits import Limits
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.proposal import PORTFOLIO, Proposal
from autoflow.search.policy.rules import Rules
from autoflow.search.policy.state import State
from autoflow.search.trial import COMPLETE, FAILED, PRUNED, STOPPED, Trial
from autoflow.workflow.fitter import FoldResult

# The time to build the model is set aside once, for all targets.
_RULES = Rules(assembly_seconds=(0.0, 0.0, 0.0), share_for_gate=0.0, share_for_best_refit=0.0)


@dataclass(eq=False)
class SharedTrial:
    """A workflow that is fitted to all targets at once, or to one target after another."""

    # Its score is a mean over the targets, and its times are sums. It holds no predictions.
    overall: Trial
    is_joint: bool
    # The seconds that the learner may take on one fold, and that a fold is expected to take.
    learner_seconds: float
    expected_seconds: float
    # By target on which it was started: the share by which it lowers that ensemble's loss.
    gains: dict[int, float] = field(default_factory=dict)

    @property
    def number(self) -> int:
        return self.overall.number


class Trials:
    """Keeps a single-target search state for each target. A trial has one number in them all."""

    def __init__(
        self,
        problems: Problems,
        space: WorkflowSpace,
        limits: Limits,
        workers: int,
        seed: int,
        earlier: Sequence[Trial] = (),
        keeps_all_models: bool = False,
    ) -> None:
        self._keeps_all_models = keeps_all_models
        self.problems, self.shared = problems, list[SharedTrial]()
        context = SearchContext(
            space, problems.joint, problems.plan, limits, workers, seed, tuple(earlier), _RULES
        )
        self.overall = State(context)
        # Each target plans as if it had an equal share of the time to itself.
        own_limits = replace(limits, time=limits.time / len(problems.each))
        self.states = [
            State(
                replace(
                    context,
                    target=own.target,
                    plan=replace(own.plan, always_refits=problems.refits_members),
                    limits=own_limits,
                )
            )
            for own in problems.each
        ]
        self._units = list(map(_unit_of_score, problems.each))

    def begin(self, proposal: Proposal, is_joint: bool, learner_seconds: float) -> SharedTrial:
        trial = SharedTrial(proposal.trial.blank(), is_joint, learner_seconds, proposal.seconds)
        self.shared.append(trial)
        self.overall.begin(trial.overall)
        for state in self.states:
            state.begin(own := proposal.trial.blank())
            state.proposals[own.number] = replace(
                proposal, trial=own, prior=None if is_joint else proposal.prior
            )
        return trial

    def enter(self, trial: SharedTrial, target: int | None, fold: int, result: FoldResult) -> None:
        """Take in the result of one of the shared folds, for one target or for all."""
        trial.overall.fit_time += result.fit_time
        trial.overall.predict_time += result.predict_time
        trial.expected_seconds = result.fold_time
        for at, own in self._running(trial, target):
            problem = self.problems.each[at]
            if fold not in problem.folds:
                continue
            predicted = self.problems.predicted_for(at, fold, result, trial.is_joint)
            own_result = replace(result, predicted=predicted)
            Scoring(problem.plan, problem.metric).enter(own, problem.folds.index(fold), own_result)
            if len(own.models) == len(problem.folds):
                self._end(trial, at, COMPLETE)
        self._sum_up(trial)

    def stop(
        self, trial: SharedTrial, target: int | None, error: str = "", fatal: bool = False
    ) -> None:
        """End the trial on one target or on all, with the folds that it has unless it failed."""
        for at, own in self._running(trial, target):
            if error:
                own.fold_scores, own.predicted, own.models = {}, {}, {}
            own.error, own.fatal = error, fatal
            self._end(trial, at, FAILED if error else STOPPED if at in trial.gains else PRUNED)
        self._sum_up(trial)

    def is_under_way(self, trial: SharedTrial, target: int | None) -> bool:
        return any(self._running(trial, target))

    def _running(self, trial: SharedTrial, target: int | None) -> Iterator[tuple[int, Trial]]:
        for at in range(len(self.states)) if target is None else [target]:
            if not (own := self.states[at].trials[trial.number]).status:
                yield at, own

    def _end(self, trial: SharedTrial, target: int, status: str) -> None:
        state = self.states[target]
        own, members = state.trials[trial.number], list(state.on_all_folds.weights)
        own.status, own.fold_scores = status, dict(sorted(own.fold_scores.items()))
        if status == COMPLETE:
            own.score = own.partial_score
        state.update(own)
        if status != COMPLETE:
            return
        trial.gains[target] = state.on_all_folds.gain(own.number, members) if members else 1.0
        for unneeded in [] if self._keeps_all_models else state.with_unneeded_models():
            # The first joint workflows stay, so that all targets can choose among the same ones.
            if not (self.shared[unneeded.number].is_joint and unneeded.origin == PORTFOLIO):
                unneeded.models = {}

    def _sum_up(self, trial: SharedTrial) -> None:
        """Once the trial has ended on every target, give it one status and one score."""
        each, overall = [state.trials[trial.number] for state in self.states], trial.overall
        if overall.status or not all(own.status for own in each):
            return
        scores = [own.partial_score / unit for own, unit in zip(each, self._units)]
        scores = [score for score in scores if not math.isnan(score)]
        score = float(np.mean(scores)) if scores else math.nan
        folds = max(len(own.fold_scores) for own in each)
        overall.fold_scores = dict.fromkeys(range(folds), score)
        overall.error = next((own.error for own in each if own.error), "")
        statuses = {own.status for own in each}
        if statuses == {COMPLETE}:
            overall.status, overall.score = COMPLETE, score
        elif overall.error and COMPLETE not in statuses:
            overall.status, overall.fatal = FAILED, any(own.fatal for own in each)
        else:
            overall.status = STOPPED if STOPPED in statuses else PRUNED
        self.overall.update(overall)


def _unit_of_score(problem: TargetProblem) -> float:
    """An error of numbers is divided by the best constant's, so that every target counts alike."""
    if problem.target.n_classes:
        return 1.0
    rows = problem.plan.rows(range(len(problem.plan)))
    target = problem.target.take(rows)
    perfect = problem.metric(target.task.bounded(target.as_matrix()), rows)
    naive = problem.metric(np.tile(target.best_constant(), (len(rows), 1)), rows)
    return -naive if naive < perfect <= 0 else 1.0
