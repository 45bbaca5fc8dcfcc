"""One search, from the start of its workers to their end."""

from __future__ import annotations

import math
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from autoflow.components.base.component import USER
from autoflow.components.text import embedding_cache
from autoflow.hdl import preparing
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.problem import Problem
from autoflow.search.evaluation.fold_task import FoldTask, SharedData, sendable
from autoflow.search.evaluation.folds import plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.choosing import BRIEF_SECONDS, SHORT_SECONDS, executor_for
from autoflow.search.execution.executor import PoolExecutor
from autoflow.search.execution.pools import WorkersLost
from autoflow.search.fallback import QuickModel
from autoflow.search.limits import Limits
from autoflow.search.loop import Keeper, Loop
from autoflow.search.policy import budget
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.decide import Policy
from autoflow.search.policy.state import State
from autoflow.search.progress import SearchProgress
from autoflow.search.storage.identity import as_given, identity_of
from autoflow.search.trial import FAILED, Trial
from autoflow.task.metric import Metric
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldResult

# With no time limit, folds are planned as if for this much.
UNTIMED_CORE_SECONDS = 120
# The quick model is begun if no fold has finished after this share of the time.
_SHARE_BEFORE_QUICK_MODEL = 0.6
# How far past the limit a fit on all rows is waited for.
_GRACE_SECONDS = 0.3


@dataclass(frozen=True)
class SearchConfig:
    limits: Limits
    started: float
    seed: int
    cv: Any
    # The space, as the user gave it.
    description: Any
    store: str | os.PathLike[str] | None
    client: Any
    verbose: bool
    # Another model's winners, to try first.
    earlier: tuple[Trial, ...] = ()


class Search(ExitStack):
    """A context manager, which ends the workers and frees the store."""

    def __init__(self, config: SearchConfig) -> None:
        super().__init__()
        # Libraries swap the warning filters, and in a thread of ours may put back the wrong ones.
        self.enter_context(warnings.catch_warnings())
        self._config, self._limits = config, config.limits
        self._executor: PoolExecutor | None = None
        self._quick: QuickModel | None = None
        # Why the search was cut short, if it was.
        self._trouble: BaseException | None = None
        self._scratch: str | None = None
        self._keepers: list[Keeper] = []
        self._refits: dict[int, Packed | None] = {}

    def start_workers(self, cells: int, space: WorkflowSpace | None = None) -> None:
        """As early as it is known that they are needed: they take over a second to start."""
        if self._executor or (space is None and self._limits.time <= SHORT_SECONDS):
            return
        edges = space._space.edges if space else ()
        steps = (step for edge in edges for c in edge.candidates for step in c.steps)
        has_user_code = any(step.component.role == USER for step in steps)
        self._executor, self._workers = executor_for(
            self._limits, self._config.client, cells, has_user_code, self._config.started
        )
        self.callback(self._executor.pool.close)

    def prepare(self, problem: Problem, space: WorkflowSpace, metric: Metric) -> None:
        config, limits, target = self._config, self._limits, problem.target
        self.start_workers(problem.frame.size, space)
        # A download does not count against the time.
        before, space = self.executor.now(), preparing.prepare(space)
        self.executor.started += self.executor.now() - before
        core_seconds = limits.time * self._workers if limits.is_timed else UNTIMED_CORE_SECONDS
        plan = plan_folds(
            config.cv, problem.frame, target, problem.groups, core_seconds, config.seed
        )
        metric.check_can_score(plan.rows(range(len(plan))))
        self.table = space._schema.read(problem.frame, training=True)
        context = SearchContext(
            space, target, plan, limits, self._workers, config.seed, config.earlier
        )
        self.state = State(context)
        if config.store is not None:
            self._resume(config.store, problem, metric)
        space, plan = self.state.context.space, self.state.context.plan
        self._scoring = Scoring(plan, metric)
        if any(profile.kind == "text" for profile in space._schema.profiles):
            self._scratch = self.enter_context(embedding_cache.kept())
        self._shared = SharedData(
            self.table, tuple(space._schema.groups), target, plan.cuts, config.seed, self._scratch
        )
        self.executor.pool.install(self._shared)

    @property
    def executor(self) -> PoolExecutor:
        assert self._executor is not None
        return self._executor

    def run(self) -> str:
        """Afterwards the state's shortlist is not empty. Returns a warning, if one is due."""
        state = self.state
        loop = Loop(Policy(state.context), state, self.executor, self._scoring, self._keepers)
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            self._progress = None
            if self._config.verbose:
                shown = SearchProgress(state, self._scoring.metric.name)
                self._progress = stack.enter_context(closing(shown))
            try:
                loop.run(self._tick)
            except (KeyboardInterrupt, WorkersLost) as trouble:
                self._trouble = trouble
            loop.wind_up()
            if not state.shortlist():
                self._fall_back()
        return self._caveat()

    def start_refit(self, trial: Trial) -> None:
        """Have a worker fit the trial's workflow on all rows, if there is time."""
        left = self._limits.time - self.executor.now()
        is_needed = self.state.context.refits_members
        may_fit = is_needed or budget.refit_seconds(self.state, trial) < left + _GRACE_SECONDS
        if not self._trouble and may_fit and trial.number not in self._refits:
            self._refits[trial.number] = None
            fold_task = FoldTask(
                sendable(trial.settled()), None, trial.train_rows, seconds=max(left, 0.1)
            )
            self.executor.submit((trial.number, None), fold_task)

    def refitted(self, spare_seconds: float = 0) -> dict[int, Packed]:
        """By trial: those fits on all rows that end while so many seconds are still left."""
        executor, limits = self.executor, self._limits
        by_trial_time = executor.now() + 2 * limits.trial_time * len(self._refits)
        end = min(limits.time + _GRACE_SECONDS - spare_seconds, by_trial_time)
        try:
            with warnings.catch_warnings(action="ignore"):
                while any(fold is None for _, fold in executor.running()):
                    result = executor.collect(max(0, end - executor.now()))
                    if result and result.key[1] is None and isinstance(result.outcome, FoldResult):
                        self._refits[result.key[0]] = result.outcome.model
                    if not result and executor.now() >= end:
                        break
        except (KeyboardInterrupt, WorkersLost):
            pass
        return {number: model for number, model in self._refits.items() if model}

    def _resume(self, folder: str | os.PathLike[str], problem: Problem, metric: Metric) -> None:
        # Imported here, since a store needs optuna and a short search may not.
        from autoflow.search.storage.resuming import resumed
        from autoflow.search.storage.store import Store, Stored

        context, config = self.state.context, self._config
        store = self.enter_context(closing(Store(folder)))
        given = as_given(config.description, context.space)
        identity = identity_of(self.table, context.target, problem.groups, given, config.cv)
        search = Stored(identity, context.space, context.plan)
        if stored := store.read(context.target.classes):
            stored = resumed(stored, search, problem.frame, metric, store.folder)
            self.table = stored.space._schema.read(problem.frame, training=True)
            context = replace(context, space=stored.space, plan=stored.plan)
            self.state = State(context, stored.trials)
            search = replace(stored, trials=self.state.trials)
        store.open(search)
        self._keepers = [store]

    def _tick(self, now: float) -> None:
        if self._progress:
            self._progress.update(now)
        is_late = now > _SHARE_BEFORE_QUICK_MODEL * self._limits.time
        if is_late and not self._quick and not self.state.shortlist():
            self._quick = QuickModel(self.state.context.space, self._shared)

    def _fall_back(self) -> None:
        state = self.state
        errors = Counter(f"{t.learner}: {t.error}" for t in state.trials if t.status == FAILED)
        causes = _listed([error for error, _ in errors.most_common(3)])
        if isinstance(self._trouble, KeyboardInterrupt):
            raise self._trouble
        if self._trouble:
            raise RuntimeError(f"No trial finished a fold. {self._trouble}{causes}")
        if errors and errors.total() == len(state.trials):
            raise ValueError(f"All {errors.total()} trials failed. The commonest errors:{causes}")
        quick = self._quick or QuickModel(state.context.space, self._shared)
        if (trial := quick.trial(self._scoring)) is None:
            raise ValueError(f"No trial finished a fold. Raise time_limit.{causes}")
        trial.finish_time = self.executor.now()
        state.begin(trial)
        state.note(trial)

    def _caveat(self) -> str:
        state, seconds = self.state, self._limits.time
        if isinstance(self._trouble, KeyboardInterrupt):
            return "The search was interrupted. The model is made of the trials so far."
        if self._trouble:
            return f"The search ended early, with the trials so far. {self._trouble}"
        if not state.ranked and math.isfinite(seconds):
            best = state.shortlist()[0]
            learner = best.workflow.learner_edge.candidates[0].steps[-1].name
            return (
                f"time_limit={seconds:g} was too short for a trial to run on all folds. The model "
                f"is a quick {learner}, on {len(best.models)} of them. Raise time_limit."
            )
        if seconds <= BRIEF_SECONDS and len(state.trials) < self._limits.trials:
            return (
                f"time_limit={seconds:g} was enough for only {len(state.ranked)} whole trial(s). "
                "Raise it."
            )
        return ""


def _listed(lines: Sequence[str]) -> str:
    return "".join(f"\n- {line}" for line in lines)
