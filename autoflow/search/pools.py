"""Where tasks run on this machine: in processes that can be killed alone, or in this one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

import loky
import psutil
from threadpoolctl import ThreadpoolController

from autoflow.search import worker
from autoflow.search.job import Job, Task

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
_MOST_FAILED_STARTS = 3


class Slot(Protocol):
    """Runs one task at a time."""

    def submit(self, task: Task) -> Future[Any]: ...

    def restart(self) -> None:
        """Kill what runs here. The slot leaves the pool's ready ones until it is back."""

    def used_bytes(self) -> int: ...


class Pool(Protocol):
    size: int

    def install(self, job: Job) -> None: ...

    def ready(self) -> Sequence[Slot]: ...

    def close(self) -> None: ...


class InlinePool:
    """This process, as a pool of one slot. Nothing can be killed here."""

    size = 1

    def install(self, job: Job) -> None:
        self._job, self._libraries = job, ThreadpoolController()

    def ready(self) -> Sequence[Slot]:
        return [self]

    def submit(self, task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        with self._libraries.limit(limits=task.threads):
            future.set_result(self._job.run(task))
        return future

    def restart(self) -> None:
        pass

    def used_bytes(self) -> int:
        return 0

    def close(self) -> None:
        pass


class ProcessPool:
    """The processes start at once, so that they load their libraries while the table is read."""

    def __init__(self, size: int, threads: int) -> None:
        self.size = size
        self._slots = [_ProcessSlot(threads) for _ in range(size)]

    def install(self, job: Job) -> None:
        for slot in self._slots:
            slot.install(job)

    def ready(self) -> Sequence[Slot]:
        return [slot for slot in self._slots if slot.is_ready()]

    def close(self) -> None:
        for slot in self._slots:
            slot.stop()


class _ProcessSlot:
    """A loky pool dies whole, so each slot has a pool of its own."""

    def __init__(self, threads: int) -> None:
        self._environment = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES}
        # A crash is reported in the leaderboard, not as a dump on the terminal.
        self._environment["PYTHONFAULTHANDLER"] = ""
        self._failed_starts = 0
        self._start()

    def install(self, job: Job) -> None:
        self._job = job
        self._installed = self._submit(worker.install, job)

    def is_ready(self) -> bool:
        if not self._installed.done():
            return False
        if (error := self._installed.exception()) is None:
            self._failed_starts = 0
            return True
        self._failed_starts += 1
        if self._failed_starts >= _MOST_FAILED_STARTS:
            raise RuntimeError(
                "A worker process dies as it starts, perhaps for lack of memory. "
                "n_jobs=1 with time_limit=None needs no worker."
            ) from error
        self.restart()
        return False

    def submit(self, task: Task) -> Future[Any]:
        return self._submit(worker.run, task)

    def restart(self) -> None:
        self.stop()
        self._start()
        self.install(self._job)

    def used_bytes(self) -> int:
        try:
            return psutil.Process(self._installed.result()).memory_info().rss
        except psutil.Error:
            return 0

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        self._executor = loky.ProcessPoolExecutor(
            1,
            context=loky.backend.get_context("loky"),
            initializer=worker.start,
            initargs=(os.getpid(),),
            env=self._environment,
        )
        self._submit(int)

    def _submit(self, *call: Any) -> Future[Any]:
        try:
            return self._executor.submit(*call)
        except loky.BrokenProcessPool as error:  # it died while it was idle
            future: Future[Any] = Future()
            future.set_exception(error)
            return future
