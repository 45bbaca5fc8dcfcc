"""One search, from the start of its workers to their end."""

from __future__ import annotations

import importlib
import math
import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from autoflow import pickling
from autoflow.components.component import FOREIGN
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.problem import Problem
from autoflow.search.budget import Budget
from autoflow.search.cluster import DaskPool
from autoflow.search.costs import NEED_SKRUB, Costs
from autoflow.search.fallback import quick_trial
from autoflow.search.folds import plan_folds
from autoflow.search.identity import identity_of
from autoflow.search.job import Job, Task
from autoflow.search.ledger import Ledger
from autoflow.search.limits import Limits, free_bytes
from autoflow.search.pools import InlinePool, Pool, ProcessPool
from autoflow.search.portfolio import Shape
from autoflow.search.progress import Progress
from autoflow.search.proposer import Proposer
from autoflow.search.scheduler import Scheduler
from autoflow.search.store import Store
from autoflow.search.trial import FAILED, Trial
from autoflow.task.metric import Metric
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import Fit

# With no time limit, folds are planned as if for this much.
UNTIMED_CORE_SECONDS = 120
_WORKER_BYTES = 400_000_000
_BYTES_A_CELL = 36
_SMALL_CELLS = 20_000
_BRIEF_SECONDS = 2.5


@dataclass(frozen=True)
class Request:
    limits: Limits
    started: float
    seed: int
    cv: Any
    # The name that the space was asked for by, if it is a preset.
    preset: str
    store: str | os.PathLike[str] | None
    client: Any
    verbose: bool


class Search(ExitStack):
    """A context manager, which ends the workers and frees the store."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request, self._limits = request, request.limits
        self._refit: Future[Any] | None = None
        self._interrupted = False
        self._background = self.enter_context(ThreadPoolExecutor(1))

    def prepare(self, problem: Problem, space: WorkflowSpace, metric: Metric) -> None:
        request, limits, target = self._request, self._limits, problem.target
        cv = (
            request.cv
            if hasattr(request.cv, "split") or not hasattr(request.cv, "__next__")
            else list(request.cv)
        )
        self._store = (
            None if request.store is None else self.enter_context(closing(Store(request.store)))
        )
        self._pool = self.enter_context(closing(self._start_pool(problem.frame.size, space)))
        # With no clock, the search depends on what was asked for and not on this machine's memory.
        workers = self._pool.size if limits.is_timed or request.client else limits.cores
        core_seconds = limits.time * workers if limits.is_timed else UNTIMED_CORE_SECONDS
        plan = plan_folds(cv, problem.frame, target, problem.groups, core_seconds, request.seed)
        self.space, self.table, self.metric = (
            space,
            space._schema.read(problem.frame, training=True),
            metric,
        )
        self.ledger = Ledger(plan, target)
        if self._store:
            identity = identity_of(
                self.table, target, problem.groups, space, request.preset, metric._scorer, cv
            )
            self.space, plan = self._store.adopt(identity, space, plan)
            if self.space is not space:
                self.table, self.ledger = (
                    self.space._schema.read(problem.frame, training=True),
                    Ledger(plan, target),
                )
            for trial in self._store.trials():
                self.ledger.add(trial)
        schema = self.space._schema
        self._earlier = max((trial.finish_time for trial in self.ledger.trials), default=0)
        self._job = Job(self.table, tuple(schema.groups), target, plan.cuts, request.seed)
        self._pool.install(self._job)
        self._costs = Costs(
            Shape.of(schema, target, max(len(cut.train) for cut in plan.cuts)), schema
        )
        self._budget = Budget(
            limits, request.started, workers, self.ledger, self._costs.shape, bool(self._store)
        )

    def run(self) -> str:
        """Afterwards the ledger's shortlist is not empty. Returns a warning, if one is due."""
        ledger, budget, fallback = self.ledger, self._budget, None
        if (
            self._limits.is_timed
            and not ledger.shortlist()
            and not (self._is_inline and budget.left > 3)
        ):
            fallback = quick_trial(self.space, self._job, ledger, self._costs, self.metric)
        core_seconds = budget.core_seconds if self._limits.is_timed else None
        proposer = Proposer(self.space, ledger, self._costs, core_seconds, self._request.seed)
        only = (edge for edge in self.space._space.edges if len(edge.candidates) == 1)
        unavoidable = {(edge.key, edge.candidates[0].label) for edge in only}
        self._scheduler = Scheduler(
            self._pool,
            proposer,
            budget,
            self._costs,
            self.metric,
            self._threads,
            self._worker_bytes,
            unavoidable,
            self._record,
        )
        with closing(Progress(budget, self.metric.name, self._request.verbose)) as progress:
            try:
                self._scheduler.run(progress.update)
            except KeyboardInterrupt:
                self._interrupted = True
            self._scheduler.wind_up()
        self._ensure_a_model(fallback)
        return self._caveat()

    def start_refit(self, trial: Trial) -> None:
        """Have a worker fit the trial's workflow on all rows, if there is time."""
        left = self._limits.time - self._budget.elapsed + 0.3
        if self._interrupted or (
            self._limits.is_timed and self._budget.refit_seconds(trial) > left
        ):
            return
        while self._limits.time > self._budget.elapsed:
            if free := [slot for slot in self._pool.ready() if slot not in self._scheduler.busy]:
                self._refit = free[0].submit(
                    Task(pickling.dumps(trial.settled()), None, threads=self._threads)
                )
                return
            if (
                self._scheduler.busy
                and self._budget.refit_seconds(trial) > self._limits.time - self._budget.elapsed
            ):
                return
            time.sleep(0.005)

    def refitted(self) -> Packed | None:
        if self._refit is None:
            return None
        patience = min(self._limits.time + 0.3 - self._budget.elapsed, 2 * self._limits.trial_time)
        try:
            wait([self._refit], None if math.isinf(patience) else max(patience, 0))
        except KeyboardInterrupt:
            return None
        ended_well = self._refit.done() and not self._refit.exception()
        return fit.model if ended_well and isinstance(fit := self._refit.result(), Fit) else None

    @property
    def _is_inline(self) -> bool:
        return isinstance(self._pool, InlinePool)

    def _start_pool(self, cells: int, space: WorkflowSpace) -> Pool:
        limits, free = self._limits, free_bytes()
        self._threads, self._worker_bytes = 1, math.inf
        if self._request.client is not None:
            return DaskPool(self._request.client)
        if not self._needs_processes(cells, space) or multiprocessing.current_process().daemon:
            return InlinePool()
        size = max(1, min(limits.cores, int(0.8 * free / (_WORKER_BYTES + _BYTES_A_CELL * cells))))
        self._threads = limits.cores // size if limits.is_timed else 1
        self._worker_bytes = (
            limits.worker_bytes if math.isfinite(limits.worker_bytes) else 0.9 * free / size
        )
        return ProcessPool(size, self._threads)

    def _needs_processes(self, cells: int, space: WorkflowSpace) -> bool:
        """For more cores, or to kill what overruns. A worker takes over a second to start."""
        limits = self._limits
        if math.isfinite(min(limits.trial_time, limits.worker_bytes)):
            return True
        if not limits.is_timed:
            return limits.cores > 1
        steps = (step for edge in space._space.edges for c in edge.candidates for step in c.steps)
        is_safe = all(step.component.role != FOREIGN for step in steps)
        is_brief = limits.time <= _BRIEF_SECONDS or (cells <= _SMALL_CELLS and limits.trials == 1)
        return not (is_safe and is_brief and cells <= 50 * _SMALL_CELLS)

    def _record(self, trial: Trial) -> None:
        trial.finish_time = self._earlier + self._budget.elapsed
        let_go = self.ledger.add(trial)
        if trial.number in self.ledger.weights and trial.steps & NEED_SKRUB:
            # The member will be unpacked here, and there will be no second to spare then.
            self._background.submit(importlib.import_module, "skrub")
        if self._store:
            self._store.add(trial, let_go)

    def _ensure_a_model(self, fallback: Trial | None) -> None:
        ledger = self.ledger
        if not ledger.shortlist():
            errors = Counter(f"{t.learner}: {t.error}" for t in ledger.trials if t.status == FAILED)
            causes = "".join(f"\n- {error}" for error, _ in errors.most_common(3))
            if errors and errors.total() == len(ledger.trials) and not self._interrupted:
                raise ValueError(
                    f"All {errors.total()} trials failed. The commonest errors:{causes}"
                )
            if fallback is None or not fallback.models:
                if self._interrupted:
                    raise KeyboardInterrupt
                raise ValueError(f"No trial finished a fold. Raise time_limit.{causes}")
            fallback.finish_time = self._earlier + self._budget.elapsed
            ledger.add(fallback)

    def _caveat(self) -> str:
        ledger, seconds = self.ledger, self._limits.time
        best = ledger.shortlist()[0]
        if self._interrupted:
            return "The search was interrupted. The model is made of the trials so far."
        if not ledger.ranked or best.origin == "fallback":
            return (
                f"time_limit={seconds:g} was too short for a trial to run on all folds. The model "
                f"is a quick {best.learner}, on {len(best.models)} of them. Raise time_limit."
            )
        if seconds <= _BRIEF_SECONDS and len(ledger.trials) < self._limits.trials:
            return (
                f"time_limit={seconds:g} was enough for only {len(ledger.ranked)} whole trial(s). "
                "Raise it."
            )
        return ""
