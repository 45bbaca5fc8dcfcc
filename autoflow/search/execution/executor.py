"""Carries orders out on a pool, holds workers to their memory, and tells the time."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from autoflow.search.evaluation.fold_task import Failure, FoldTask
from autoflow.search.execution.pools import Pool, Slot
from autoflow.workflow.fitter import FoldResult

_WATCH_SECONDS = 0.05
# With nothing new, the policy is asked again after this long.
_PATIENCE_SECONDS = 0.25


class Result(NamedTuple):
    key: Any
    outcome: FoldResult | Failure
    seconds: float


class Executor(Protocol):
    def now(self) -> float:
        """Seconds since the start of `fit`."""

    def idle(self) -> list[int]: ...

    def running(self) -> dict[Any, float]:
        """When each order began whose result is still due; infinity if it is not at work."""

    def submit(self, key: Hashable, fold_task: FoldTask, worker: int) -> None: ...

    def kill(self, key: Hashable) -> None: ...

    def collect(self, timeout: float) -> Result | None:
        """The next result. It returns None sooner if a worker comes or goes."""


@dataclass
class _Work:
    fold_task: FoldTask
    slot: Slot | None = None
    future: Future[Any] | None = None
    started: float = math.inf
    result: Result | None = None


class PoolExecutor:
    """With `lockstep`, so many orders are out at once and their results come in the order given.

    The policy then sees the same run of states whichever worker is quickest.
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
        self._work: dict[Hashable, _Work] = {}

    def now(self) -> float:
        return time.monotonic() - self.started

    def idle(self) -> list[int]:
        if self._lockstep:
            return list(range(len(self._work), self._lockstep))
        return list(self._free()) if all(work.future for work in self._work.values()) else []

    def running(self) -> dict[Any, float]:
        return {key: work.started if work.slot else math.inf for key, work in self._work.items()}

    def submit(self, key: Hashable, fold_task: FoldTask, worker: int = 0) -> None:
        self._work[key] = _Work(replace(fold_task, threads=self._threads))
        self._hand_out(worker)

    def kill(self, key: Hashable) -> None:
        if slot := self._work.pop(key).slot:
            slot.restart()

    def collect(self, timeout: float = _PATIENCE_SECONDS) -> Result | None:
        end, idle = self.now() + min(timeout, _PATIENCE_SECONDS), self.idle()
        while True:
            for key, work in self._work.items():
                self._watch(key, work)
            self._hand_out()
            for key, work in list(self._work.items())[: 1 if self._lockstep else None]:
                if work.result:
                    return self._work.pop(key).result
            if (left := end - self.now()) <= 0 or self.idle() != idle:
                return None
            busy = [work.future for work in self._work.values() if work.slot and work.future]
            if busy:
                wait(busy, min(left, _WATCH_SECONDS), FIRST_COMPLETED)
            else:
                time.sleep(_WATCH_SECONDS / 10)

    def _free(self) -> dict[int, Slot]:
        taken = [work.slot for work in self._work.values()]
        return {at: slot for at, slot in enumerate(self.pool.ready()) if slot not in taken}

    def _hand_out(self, preferred: int = 0) -> None:
        for work in self._work.values():
            if work.future is None and (free := self._free()):
                work.slot, work.started = free.get(preferred, free[min(free)]), self.now()
                work.future = work.slot.submit(work.fold_task)

    def _watch(self, key: Hashable, work: _Work) -> None:
        if not work.slot or not work.future:
            return
        if not work.future.done():
            if work.slot.used_bytes() <= self._worker_bytes:
                return
            limit = f"{self._worker_bytes / 2**20:,.0f} MB"
            outcome = Failure(
                f"MemoryError: its worker went over the memory_limit of {limit}.", True
            )
            work.slot.restart()
        elif error := work.future.exception():
            outcome = Failure(f"Its worker process crashed or was killed: {error}.", True)
            work.slot.restart()
        else:
            outcome = work.future.result()
        work.slot, work.result = None, Result(key, outcome, self.now() - work.started)
