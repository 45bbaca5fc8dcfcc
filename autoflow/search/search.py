"""One search, from the start of its workers to their end."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoflow.components.base.component import USER
from autoflow.components.text import embedding_cache
from autoflow.hdl import preparing
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.problem import Problem
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.search import shortfalls
from autoflow.search.evaluation.fold_task import FoldTask, SharedData, sendable
from autoflow.search.evaluation.folds import plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.choosing import executor_for, may_run_in_thread
from autoflow.search.execution.executor import PoolExecutor
from autoflow.search.execution.pools import WorkersLost
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.fallback import FallbackModel
from autoflow.search.limits import Limits
from autoflow.search.loop import Loop, Recorder
from autoflow.search.policy import budget
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.decide import Policy
from autoflow.search.policy.state import State
from autoflow.search.progress import SearchProgress
from autoflow.search.storage.identity import as_given, identity_of
from autoflow.search.trial import Trial
from autoflow.task.metric import Metric
from autoflow.warning_filters import preserved, silenced
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldResult

# With no time limit, folds are planned as if for this much.
UNTIMED_CORE_SECONDS = 120
# The fallback model is begun if no fold has finished after this share of the time.
_SHARE_BEFORE_FALLBACK = 0.6
# How far past the limit a fit on all rows is waited for.
_GRACE_SECONDS = 0.3
# Each word of a text is taken to cost as much as a cell.
_CHARACTERS_PER_CELL = 5


@dataclass(frozen=True)
class SearchConfig:
    """The settings of one search."""

    limits: Limits
    # When `fit` began, on the monotonic clock.
    started: float
    seed: int
    cv: Any
    # The space, as the user gave it.
    description: Any
    store: str | os.PathLike[str] | None
    client: Any
    verbose: bool
    # The members of another model, to try first.
    earlier: tuple[Trial, ...] = ()


class Search(ExitStack):
    """Call `prepare` and then `run`, inside a `with` block.

    Leaving the block ends the workers, frees the store and removes temporary files.
    """

    def __init__(self, config: SearchConfig) -> None:
        super().__init__()
        # Libraries swap the warning filters, and in a thread of ours may put back the wrong ones.
        self.enter_context(preserved())
        self._sigterm = self.enter_context(SigtermAsInterrupt())
        self._config, self._limits = config, config.limits
        self._executor: PoolExecutor | None = None
        self._fallback: FallbackModel | None = None
        # Why the search was cut short, if it was.
        self._ended_by: BaseException | None = None
        self._embeddings_folder: str | None = None
        self._recorders: list[Recorder] = []
        self._refits: dict[int, Packed | None] = {}
        self._extra: dict[tuple[int, int], np.ndarray] = {}

    def start_workers(self, cells: int, space: WorkflowSpace | None = None) -> None:
        """Start the workers as soon as their kind is known, since they take over a second.

        For a short search of a small table, that is not before the `space` is known.
        """
        if self._executor or (space is None and may_run_in_thread(self._limits, cells)):
            return
        steps = space._space.steps if space else []
        has_user_code = any(step.component.role == USER for step in steps)
        self._executor, self._workers = executor_for(
            self._limits, self._config.client, cells, has_user_code, self._config.started
        )
        self.callback(self._executor.pool.close)

    def prepare(
        self,
        problem: Problem,
        space: WorkflowSpace,
        metric: Metric,
        table: Table | None = None,
        **policy: Any,
    ) -> None:
        """Plan the folds, read the table, open the store, and send the workers their data.

        A forecast brings its own `table`, and its own `rules` and `portfolio` for the policy.
        """
        config, limits, target = self._config, self._limits, problem.target
        self.start_workers(problem.frame.size + cells_of_text(space._schema), space)
        # A download does not count against the time.
        before, space = self.executor.now(), preparing.prepare(space)
        self.executor.started += self.executor.now() - before
        core_seconds = limits.time * self._workers if limits.is_timed else UNTIMED_CORE_SECONDS
        plan = plan_folds(
            config.cv, problem.frame, target, problem.groups, core_seconds, config.seed
        )
        metric.check_can_score(plan.rows(range(len(plan))))
        self.table = table or space._schema.read(problem.frame, training=True)
        context = SearchContext(
            space, target, plan, limits, self._workers, config.seed, config.earlier, **policy
        )
        self.state = State(context)
        if config.store is not None:
            self._resume(config.store, problem, metric)
            if table is None and self.state.context is not context:
                self.table = self.state.context.space._schema.read(problem.frame, training=True)
        space, plan = self.state.context.space, self.state.context.plan
        self._scoring = Scoring(plan, metric)
        if any(profile.kind == "text" for profile in space._schema.profiles):
            self._embeddings_folder = self.enter_context(embedding_cache.kept())
        self._shared = SharedData(
            self.table,
            tuple(space._schema.groups),
            target,
            (*plan.cuts, *plan.extra),
            config.seed,
            self._embeddings_folder,
        )
        self.executor.pool.install(self._shared)

    @property
    def executor(self) -> PoolExecutor:
        assert self._executor is not None
        return self._executor

    def run(self) -> str:
        """Search until the state's shortlist is final and not empty. Return a warning, or ""."""
        state = self.state
        loop = Loop(Policy(state.context), state, self.executor, self._scoring, self._recorders)
        with ExitStack() as stack, silenced():
            self._progress = None
            if self._config.verbose:
                shown = SearchProgress(state, self._scoring.metric.name)
                self._progress = stack.enter_context(closing(shown))
            try:
                loop.run(self._tick)
            except (KeyboardInterrupt, WorkersLost) as error:
                self._ended_by = error
            # All that is left is to build the model, which is what a SIGTERM asks for.
            self._sigterm.is_armed = False
            loop.stop_open_trials()
            if not state.shortlist():
                self._fall_back()
        return shortfalls.warning_for(state, self._ended_by)

    def start_refit(self, trial: Trial) -> None:
        """Have a worker fit the trial's workflow on all rows, if there is time."""
        left = self._limits.time - self.executor.now()
        is_needed = self.state.context.refits_members
        may_fit = is_needed or budget.refit_seconds(self.state, trial) < left + _GRACE_SECONDS
        if not self._ended_by and may_fit and trial.number not in self._refits:
            self._refits[trial.number] = None
            fold_task = FoldTask(
                sendable(trial.settled()), None, trial.train_rows, seconds=max(left, 0.1)
            )
            self.executor.submit((trial.number, None), fold_task)

    def run_extra_folds(self, weights: Mapping[Trial, float]) -> dict[tuple[int, int], np.ndarray]:
        """Run the members' folds for `validation_`, as far as there is time.

        Return the predictions by trial number and fold. See `budget.extra_runs`.
        """
        state, executor, first = self.state, self.executor, self.state.context.folds
        reserved = budget.assembly_seconds(state)
        if state.context.plan.extra:
            # That estimate is cautious, and a situation's score is worth a small overrun.
            reserved = reserved / 2 - _GRACE_SECONDS
        end = self._limits.time - reserved
        runs = [] if self._ended_by else budget.extra_runs(state, weights, end - executor.now())
        for trial, fold in runs:
            # These keys lie past those of the search, some of whose folds may still be running.
            fold_task = FoldTask(sendable(trial.settled()), fold, trial.train_rows)
            executor.submit((trial.number, first + fold), fold_task)
        end = min(end, executor.now() + 2 * self._limits.trial_time * max(1, len(runs)))
        self._collect_while(lambda fold: fold is not None and fold >= first, end)
        for key in executor.running():
            if key[1] is not None and key[1] >= first:
                executor.kill(key)
        return self._extra

    def refitted(self, spare_seconds: float = 0) -> dict[int, Packed]:
        """Wait for the refits until `spare_seconds` are left, and return them by trial number."""
        executor, limits = self.executor, self._limits
        by_trial_time = executor.now() + 2 * limits.trial_time * len(self._refits)
        end = min(limits.time + _GRACE_SECONDS - spare_seconds, by_trial_time)
        self._collect_while(lambda fold: fold is None, end)
        return {number: model for number, model in self._refits.items() if model}

    def _collect_while(self, is_awaited: Callable[[int | None], bool], end: float) -> None:
        """Keep the results of refits and extra folds, until none that is awaited runs, or `end`."""
        executor, first_extra = self.executor, self.state.context.folds
        with suppress(KeyboardInterrupt, WorkersLost), silenced():
            while any(is_awaited(fold) for _, fold in executor.running()):
                result = executor.collect(max(0, end - executor.now()))
                if not result and (executor.now() >= end or self._sigterm.was_received):
                    break
                if result and isinstance(result.outcome, FoldResult):
                    number, fold = result.key
                    if fold is None:
                        self._refits[number] = result.outcome.model
                    elif fold >= first_extra and result.outcome.predicted is not None:
                        self._extra[number, fold - first_extra] = result.outcome.predicted

    def _resume(self, folder: str | os.PathLike[str], problem: Problem, metric: Metric) -> None:
        # Imported here, since a store needs optuna and a short search may not.
        from autoflow.search.storage.resuming import resumed
        from autoflow.search.storage.store import Store, Stored

        context, config = self.state.context, self._config
        store = self.enter_context(closing(Store(folder)))
        given = as_given(config.description, context.space)
        identity = identity_of(self.table, context.target, problem.groups, given, config.cv)
        identity |= {"gap": problem.gap, "ids": list(problem.reread_ids)}
        search = Stored(identity, context.space, context.plan)
        if stored := store.read(context.space, context.target.classes):
            stored = resumed(stored, search, problem.frame, metric, store.folder)
            context = replace(context, space=stored.space, plan=stored.plan)
            self.state = State(context, stored.trials)
            search = replace(stored, trials=self.state.trials)
        store.open(search)
        self._recorders = [store]

    def _tick(self, now: float) -> None:
        if self._progress:
            self._progress.update(now)
        is_late = now > _SHARE_BEFORE_FALLBACK * self._limits.time
        if is_late and not self._fallback and not self.state.shortlist():
            self._start_fallback()

    def _start_fallback(self) -> FallbackModel:
        fallback = FallbackModel(self.state.context.space, self._shared)
        self._fallback = self.enter_context(closing(fallback))
        return fallback

    def _fall_back(self) -> None:
        """With no trial to build a model from, add the fallback model as one, or raise."""
        state, errors = self.state, shortfalls.commonest_errors(self.state.trials)
        if isinstance(self._ended_by, KeyboardInterrupt):
            raise self._ended_by
        if self._ended_by:
            raise RuntimeError(f"No trial finished a fold. {self._ended_by}{errors}")
        ran_out_of_time = budget.seconds_left(state, self.executor.now()) <= 0
        if shortfalls.is_space_broken(state, ran_out_of_time):
            count = len(state.trials)
            raise ValueError(f"All {count} trials failed. The commonest errors:{errors}")
        trial = (self._fallback or self._start_fallback()).trial(self._scoring)
        if trial is None:
            raise ValueError(f"No trial finished a fold. Raise time_limit.{errors}")
        trial.finish_time = self.executor.now()
        state.begin(trial)
        state.update(trial)


def cells_of_text(schema: Schema) -> int:
    characters = sum(p.rows * p.length for p in schema.profiles if p.kind == "text")
    return int(characters / _CHARACTERS_PER_CELL)
