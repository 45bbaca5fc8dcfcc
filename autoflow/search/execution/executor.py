"""Runs folds on a pool, holds the workers to their memory, and tells the time."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from autoflow.search.evaluation.fold_task import Failure, FoldTask
from autoflow.search.execution.pools import Pool, Worker
from autoflow.workflow.fitter import FoldResult

_POLL_SECONDS = 0.05
# If nothing happens, the policy is asked again after this long.
_MAX_WAIT_SECONDS = 0.25


class Result(NamedTuple):
    key: Any
    outcome: FoldResult | Failure
    seconds: float


class Executor(Protocol):
    def now(self) -> float:
        """Return the seconds since the start of `fit`."""

    def idle(self) -> list[int]:
        """Return the numbers of the workers that can take a fold."""

    def running(self) -> dict[Any, float]:
        """Return when each uncollected fold began, or infinity if no worker is on it."""

    def submit(self, key: Hashable, fold_task: FoldTask, worker: int) -> None: ...

    def kill(self, key: Hashable) -> None: ...

    def collect(self, timeout: float) -> Result | None:
        """Wait for the next result. Return None at the timeout, or if a worker comes or goes."""


@dataclass
class _Submission:
    fold_task: FoldTask
    worker: Worker | None = None
    future: Future[Any] | None = None
    started: float = math.inf
    result: Result | None = None


class PoolExecutor:
    """The executor of a real search.

    With `lockstep`, that many folds are out at once, and their results are collected in the order
    of submission. The policy then sees the same states whichever worker is quickest.
    """

    def __init__(
        self,
        pool: Pool,
        started: float,
        threads: int = 1,
        worker_bytes: float = math.inf,
        lockstep: int = 0,
    ) -> None:
        self.pool, self.started = pool, started
        self._threads, self._worker_bytes, self._lockstep = threads, worker_bytes, lockstep
        self._submitted: dict[Hashable, _Submission] = {}

    def now(self) -> float:
        return time.monotonic() - self.started

    def idle(self) -> list[int]:
        if self._lockstep:
            return list(range(len(self._submitted), self._lockstep))
        has_queue = any(submission.future is None for submission in self._submitted.values())
        return [] if has_queue else list(self._free_workers())

    def running(self) -> dict[Any, float]:
        return {
            key: submission.started if submission.worker else math.inf
            for key, submission in self._submitted.items()
        }

    def submit(self, key: Hashable, fold_task: FoldTask, worker: int = 0) -> None:
        self._submitted[key] = _Submission(replace(fold_task, threads=self._threads))
        self._dispatch(worker)

    def kill(self, key: Hashable) -> None:
        if worker := self._submitted.pop(key).worker:
            worker.restart()

    def collect(self, timeout: float = _MAX_WAIT_SECONDS) -> Result | None:
        end, idle = self.now() + min(timeout, _MAX_WAIT_SECONDS), self.idle()
        while True:
            for key, submission in self._submitted.items():
                self._poll(key, submission)
            self._dispatch()
            keys = list(self._submitted)
            for key in keys[:1] if self._lockstep else keys:
                if self._submitted[key].result:
                    return self._submitted.pop(key).result
            left = end - self.now()
            if left <= 0 or self.idle() != idle:
                return None
            busy = [one.future for one in self._submitted.values() if one.worker and one.future]
            if busy:
                wait(busy, min(left, _POLL_SECONDS), FIRST_COMPLETED)
            else:
                time.sleep(_POLL_SECONDS / 10)

    def _free_workers(self) -> dict[int, Worker]:
        busy = [submission.worker for submission in self._submitted.values()]
        return {at: worker for at, worker in enumerate(self.pool.ready()) if worker not in busy}

    def _dispatch(self, preferred: int = 0) -> None:
        for submission in self._submitted.values():
            if submission.future is None and (free := self._free_workers()):
                submission.worker = free.get(preferred, free[min(free)])
                submission.started = self.now()
                submission.future = submission.worker.submit(submission.fold_task)

    def _poll(self, key: Hashable, submission: _Submission) -> None:
        """Give a submission its result if it has ended, or has outgrown its memory."""
        worker, future = submission.worker, submission.future
        if not worker or not future:
            return
        if not future.done():
            if not worker.uses_more_than(self._worker_bytes):
                return
            limit = f"{self._worker_bytes / 2**20:,.0f} MB"
            message = f"MemoryError: its worker went over the memory_limit of {limit}."
            outcome = Failure(message, fatal=True)
            worker.restart()
        elif error := future.exception():
            outcome = Failure(f"Its worker process crashed or was killed: {error}.", fatal=True)
            worker.restart()
        else:
            outcome = future.result()
        submission.worker = None
        submission.result = Result(key, outcome, self.now() - submission.started)
