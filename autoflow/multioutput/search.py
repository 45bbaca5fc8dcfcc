"""Runs the folds of all targets on one pool of workers, within one time limit."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import hdl
from autoflow.hdl.binding import bind
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.multioutput.policy import Batch, Policy
from autoflow.multioutput.shared_data import SharedTargets
from autoflow.multioutput.trials import SharedTrial, Trials
from autoflow.search import shortfalls
from autoflow.search.evaluation.fold_task import Failure, FoldTask, sendable
from autoflow.search.execution.executor import PoolExecutor, Result
from autoflow.search.execution.pools import WorkersLost
from autoflow.search.fallback import FALLBACK
from autoflow.search.policy.proposal import walk
from autoflow.workflow.fitter import FoldResult
from hdl.walk import defaults

logger = logging.getLogger("autoflow")

# Building the model takes these seconds: once, for each target, and for each validated value.
_ASSEMBLY_SECONDS = 0.4, 0.02, 1e-5
# A metric that counts labels needs each target's threshold tuned, in many calls of the scorer.
_SECONDS_TO_TUNE, _SECONDS_TO_TUNE_QUICKLY = 0.3, 0.03
# A number needs a model of its errors, for its intervals.
_SECONDS_FOR_INTERVALS = 0.05
_SECONDS_PER_BYTE = 1e-8
# The rest of the assembly can hurry if it is late, but tuning cannot. So each has its own share.
_MAX_SHARE_FOR_ASSEMBLY, _MAX_SHARE_FOR_TUNING = 0.25, 0.5
_FALLBACK_LEARNER = "encode.datetime|encode.label|extra_trees"
_FALLBACK_ROWS, _FALLBACK_SECONDS = 2_000, 0.3


class Job(NamedTuple):
    """One fit. A `target` of None stands for all at once, and a `fold` of None for all rows."""

    trial: int
    target: int | None
    fold: int | None


class Search:
    def __init__(self, trials: Trials, executor: PoolExecutor, shared: SharedTargets) -> None:
        self._trials, self._executor, self._shared = trials, executor, shared
        self._context = trials.overall.context
        self._queue: deque[Job] = deque()
        self._workflows: dict[int, bytes] = {}
        self._seconds_to_finish = self.assembly_seconds()
        # Why the search was cut short, if it was.
        self.ended_by: BaseException | None = None

    def run(self, on_tick: Callable[[float], None]) -> None:
        """Search until the time is up or nothing more can be tried."""
        executor, policy = self._executor, Policy(self._trials)
        has_news = True
        try:
            while (left := self._seconds_left()) > 0:
                self._kill_stalled_folds()
                if has_news and executor.idle() and not self._queue:
                    batch = policy.next_batch(executor.now(), left)
                    # With nothing to start, the policy is asked again after the next result.
                    has_news = batch is not None
                    self._queue += self._jobs_of(batch) if batch else []
                if self._queue and executor.idle():
                    self._submit(self._queue.popleft())
                elif not has_news and not executor.running():
                    return
                elif result := executor.collect(left):
                    if self._queue and executor.idle():
                        self._submit(self._queue.popleft())
                    self._enter(result)
                    has_news = True
                on_tick(executor.now())
        except (KeyboardInterrupt, WorkersLost) as error:
            self.ended_by = error

    def close(self) -> str:
        """End the open trials, and see to it that each target has a model. Return any warning."""
        trials = self._trials
        for trial in trials.shared:
            self._stop(trial, None)
        if lacking := [at for at, state in enumerate(trials.states) if not state.shortlist()]:
            self._fall_back(lacking)
        unfinished = [state for state in trials.states if not state.ranked]
        if self.ended_by or not unfinished:
            return shortfalls.warning_for(trials.overall, self.ended_by) if self.ended_by else ""
        remedy = "time_limit" if self._context.limits.is_timed else "max_trials"
        return (
            f"No trial ran on all folds for {len(unfinished)} of the {len(trials.states)} targets, "
            f"so their models are quick ones. Raise {remedy}."
            f"{shortfalls.commonest_errors(trials.overall.trials)}"
        )

    def run_in_order(self, tasks: Mapping[Job, FoldTask]) -> dict[Job, FoldResult]:
        """Run these fits after the search, and return the results of those that end in time."""
        executor, results = self._executor, dict[Job, FoldResult]()
        end, waiting = self._context.limits.time - self.assembly_seconds(), deque(tasks)
        with suppress(KeyboardInterrupt, WorkersLost):
            while not self.ended_by and (left := end - executor.now()) > 0:
                if waiting and executor.idle():
                    job = waiting.popleft()
                    executor.submit(job, replace(tasks[job], seconds=left))
                elif not waiting and not any(job in tasks for job in executor.running()):
                    break
                elif (result := executor.collect(left)) and isinstance(result.outcome, FoldResult):
                    results[result.key] = result.outcome
        # A fold of the search may have ended meanwhile.
        return {job: results[job] for job in tasks if job in results}

    def assembly_seconds(self) -> float:
        """Predict how long it takes to build the model from the trials."""
        constant, per_target, per_value = _ASSEMBLY_SECONDS
        seconds, tuning, limit = constant, 0.0, self._context.limits.time
        for own in self._trials.problems.each:
            seconds += per_target + per_value * min(own.plan.validated, 20_000)
            if own.metric.counts_labels:
                is_quick = own.metric.counts_labels_quickly
                tuning += _SECONDS_TO_TUNE_QUICKLY if is_quick else _SECONDS_TO_TUNE
            seconds += _SECONDS_FOR_INTERVALS * (own.target.classes is None)
        tuning = min(tuning, _MAX_SHARE_FOR_TUNING * limit)
        return min(seconds, _MAX_SHARE_FOR_ASSEMBLY * limit) + tuning

    def _seconds_left(self) -> float:
        return self._context.limits.time - self._executor.now() - self._seconds_to_finish

    def _plan_the_finish(self) -> None:
        """Set aside the time to unpack the likely members, and for their `final_tasks`."""
        context, trials = self._context, self._trials
        members = {
            (number, None if trials.shared[number].is_joint else at): state.trials[number]
            for at, state in enumerate(trials.states)
            for number in state.on_all_folds.weights
        }.values()
        seconds = self.assembly_seconds() + _SECONDS_PER_BYTE * sum(own.size for own in members)
        if context.refits_members and members:
            each = [context.rules.refit_factor * own.fold_time for own in members]
            seconds += max(*each, sum(each) / context.workers)
        if (extra := len(trials.problems.plan.extra)) and members:
            each = [own.fold_time for own in members] * extra
            most = context.rules.max_share_for_extra_folds * context.limits.time
            seconds += min(max(*each, sum(each) / context.workers), most)
        self._seconds_to_finish = seconds

    def _jobs_of(self, batch: Batch) -> list[Job]:
        problems, (trial, target) = self._trials.problems, batch
        logger.debug("Trial %d runs on target %s: %s", trial.number, target, trial.overall.key)
        return [Job(trial.number, target, fold) for fold in problems.folds_of(target)]

    def _submit(self, job: Job) -> None:
        trial, context = self._trials.shared[job.trial], self._context
        if not self._trials.is_under_way(trial, job.target):
            return
        if job.trial not in self._workflows:
            self._workflows[job.trial] = sendable(trial.overall.workflow)
        # This many of the batch's folds must still run one after another.
        waves = math.ceil((1 + len(self._queue)) / context.workers)
        seconds = context.rules.safe_share * self._seconds_left() / waves
        task = FoldTask(
            self._workflows[job.trial],
            job.fold,
            trial.overall.train_rows,
            trial.learner_seconds,
            seconds,
            target=job.target,
        )
        # A worker that gets the same folds again has their steps in its cache.
        self._executor.submit(job, task, (job.fold or 0) % context.workers)

    def _enter(self, result: Result) -> None:
        job, outcome = result.key, result.outcome
        trial = self._trials.shared[job.trial]
        if isinstance(outcome, Failure):
            logger.warning("Trial %d failed: %s\n%s", job.trial, outcome.error, outcome.traceback)
            self._stop(trial, job.target, outcome.error, outcome.fatal)
            return
        self._trials.enter(trial, job.target, job.fold, outcome)
        trial.overall.finish_time = self._executor.now()
        if not self._trials.is_under_way(trial, job.target):
            self._plan_the_finish()

    def _stop(
        self, trial: SharedTrial, target: int | None, error: str = "", fatal: bool = False
    ) -> None:
        trial.overall.finish_time = trial.overall.finish_time or self._executor.now()
        # What took a worker down is not tried on the other targets.
        self._trials.stop(trial, None if fatal else target, error, fatal)

    def _kill_stalled_folds(self) -> None:
        context, rules, now = self._context, self._context.rules, self._executor.now()
        for job, started in self._executor.running().items():
            trial, most = self._trials.shared[job.trial], context.limits.trial_time
            if math.isinf(most):
                setup = sum(context.setup_seconds(trial.overall).values())
                most = rules.stall_seconds + rules.stall_factor * (trial.learner_seconds + setup)
                # The first model is worth waiting for, unless a user's code may have hung.
                has_models = all(state.ranked for state in self._trials.states)
                most = most if has_models or trial.overall.user_choices else math.inf
            if now - started > most:
                self._executor.kill(job)
                error = (
                    f"TimeoutError: a fold was killed after {now - started:.0f} s. Raise "
                    "time_limit or trial_time_limit."
                )
                self._stop(trial, job.target, error, fatal=True)

    def _fall_back(self, lacking: list[int]) -> None:
        """Give these targets a small forest that is fitted in this process, or raise."""
        trials, schema = self._trials, self._context.space._schema
        first, name = trials.states[lacking[0]], trials.problems.each[lacking[0]].name
        errors = shortfalls.commonest_errors(first.trials)
        if isinstance(self.ended_by, KeyboardInterrupt):
            raise self.ended_by
        if self.ended_by:
            raise RuntimeError(f"No trial finished a fold. {self.ended_by}{errors}")
        if shortfalls.is_space_broken(first, self._seconds_left() <= 0):
            raise ValueError(f"All trials failed on target {name!r}. The commonest errors:{errors}")
        kind, groups = first.context.target.task.kind, ",".join(schema.groups) or "num"
        plain = bind(hdl.parse({f"{groups}->target": _FALLBACK_LEARNER}), {}, kind)
        proposal = walk(WorkflowSpace(plain, schema, kind), defaults, FALLBACK)
        proposal.trial.train_rows = _FALLBACK_ROWS
        trial = trials.begin(proposal, True, _FALLBACK_SECONDS)
        trial.gains.update(dict.fromkeys(range(len(trials.states)), 0.0))
        # A copy has a cache of its own, which no other thread writes to.
        shared, workflow = replace(self._shared), sendable(trial.overall.workflow)
        for fold in {trials.problems.each[at].folds[0] for at in lacking}:
            result = shared.run(FoldTask(workflow, fold, _FALLBACK_ROWS, _FALLBACK_SECONDS))
            if isinstance(result, Failure):
                raise ValueError(f"No trial finished a fold. Raise time_limit.{errors}")
            trials.enter(trial, None, fold, result)
        self._stop(trial, None)
