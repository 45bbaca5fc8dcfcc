"""Asks the policy, has the executor act, and enters the results. A replay runs this too."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Protocol

from autoflow.search.evaluation.fold_task import Failure, FoldTask, sendable
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.executor import Executor, Result
from autoflow.search.policy import budget
from autoflow.search.policy.actions import Action, Continue, Finish, Run, Start, Stop, Subsample
from autoflow.search.policy.decide import Policy
from autoflow.search.policy.state import State
from autoflow.search.trial import COMPLETE, FAILED, STOPPED, Trial

logger = logging.getLogger("autoflow")


class Recorder(Protocol):
    """Keeps a copy of the trials, as a store does."""

    def keep(self, trial: Trial, fold: int | None = None) -> None:
        """Record that the trial has begun, has a new `fold`, or has ended."""

    def forget_models(self, trial: Trial) -> None: ...


class Loop:
    def __init__(
        self,
        policy: Policy,
        state: State,
        executor: Executor,
        scoring: Scoring,
        recorders: Sequence[Recorder] = (),
    ) -> None:
        self._policy, self.state, self._executor = policy, state, executor
        self._scoring, self._recorders = scoring, recorders
        self._pickled_workflows: dict[int, bytes] = {}
        self._seconds_of_earlier_calls = max(
            (trial.finish_time for trial in state.trials), default=0.0
        )

    def run(self, on_tick: Callable[[float], None] = lambda now: None) -> None:
        state, executor = self.state, self._executor
        for trial in [trial for trial in state.open if len(trial.models) == state.context.folds]:
            self._end(trial, COMPLETE)
        while True:
            state.running, state.idle, now = executor.running(), executor.idle(), executor.now()
            actions = self._policy.decide(state, now)
            for action in actions:
                if isinstance(action, Finish):
                    logger.info("The search ends after %.1f s: %s.", now, action.why)
                    return
                self._take(action)
            if not actions and (result := executor.collect(budget.seconds_left(state, now))):
                self._enter(result)
            on_tick(now)

    def stop_open_trials(self) -> None:
        """End the trials that are under way, with what they have got so far."""
        for trial in list(self.state.open):
            self._end(trial, STOPPED)

    def _take(self, action: Action) -> None:
        state = self.state
        match action:
            case Start(proposal):
                trial = proposal.trial
                state.begin(trial)
                state.proposals[trial.number] = proposal
                logger.debug("Trial %d begins (%s): %s", trial.number, trial.origin, trial.key)
                self._keep(trial)
            case Continue(number, why):
                logger.debug("Trial %d continues: %s.", number, why)
                state.continued.add(number)
            case Run(number, fold, worker, learner_seconds, seconds):
                trial = state.trials[number]
                if number not in self._pickled_workflows:
                    self._pickled_workflows[number] = sendable(trial.workflow)
                workflow = self._pickled_workflows[number]
                fold_task = FoldTask(workflow, fold, trial.train_rows, learner_seconds, seconds)
                self._executor.submit((number, fold), fold_task, worker)
            case Subsample(number, rows, why, restart):
                trial = state.trials[number]
                logger.debug("Trial %d goes on with %d rows: %s.", number, rows, why)
                trial.fold_time *= rows / (trial.train_rows or state.context.shape.rows)
                trial.train_rows = rows
                if restart:
                    state.has_restarted = True
                    self._kill_folds_of(number)
            case Stop(number, status, why, killed_after):
                trial = state.trials[number]
                logger.debug("Trial %d is %s: %s", number, status, why)
                if killed_after is not None:
                    self._kill_folds_of(number)
                if not trial.status:
                    trial.killed_after, trial.fatal = killed_after, killed_after is not None
                    trial.fit_time = trial.fit_time or killed_after or 0.0
                    trial.error = why if status == FAILED else ""
                    self._end(trial, status)

    def _kill_folds_of(self, number: int) -> None:
        for key in self.state.running:
            if key[0] == number:
                self._executor.kill(key)

    def _enter(self, result: Result) -> None:
        (number, fold), outcome = result.key, result.outcome
        trial = self.state.trials[number]
        if trial.status:
            return
        if isinstance(outcome, Failure):
            trial.error, trial.fatal = outcome.error, outcome.fatal
            trial.fit_time += result.seconds
            self._end(trial, FAILED, outcome.traceback)
            return
        self._scoring.enter(trial, fold, outcome)
        if len(trial.models) == self.state.context.folds:
            self._end(trial, COMPLETE, fold=fold)
        else:
            self.state.update(trial)
            self._keep(trial, fold)

    def _end(self, trial: Trial, status: str, traceback: str = "", fold: int | None = None) -> None:
        trial.status, trial.finish_time = (
            status,
            self._seconds_of_earlier_calls + self._executor.now(),
        )
        self._scoring.close(trial)
        if trial.status == FAILED:
            trial.fold_scores, trial.predicted, trial.models = {}, {}, {}
            logger.warning("Trial %d failed: %s\n%s", trial.number, trial.error, traceback)
        else:
            about = trial.number, trial.learner, status, len(trial.fold_scores), trial.partial_score
            logger.info("Trial %d (%s) is %s after %d fold(s), with the score %.5g.", *about)
        self._pickled_workflows.pop(trial.number, None)
        self.state.update(trial)
        self._keep(trial, fold)
        for ended in self.state.with_unneeded_models():
            ended.models = {}
            for recorder in self._recorders:
                recorder.forget_models(ended)

    def _keep(self, trial: Trial, fold: int | None = None) -> None:
        for recorder in self._recorders:
            recorder.keep(trial, fold)
