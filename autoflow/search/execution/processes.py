"""Worker processes on this machine, each of which can be killed alone.

They are fresh interpreters. A fork could hang on the caller's OpenMP threads, and multiprocessing
would run the caller's script again.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import cloudpickle
import psutil

from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.search.execution.pools import Slot, WorkersLost, in_thread

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
# glibc would hand each large temporary array back to the system, and fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
_MOST_FAILED_STARTS = 3


class ProcessPool:
    """The processes start at once, so that they load their libraries while the table is read."""

    def __init__(self, size: int, threads: int) -> None:
        self.size = size
        self._slots = [_ProcessSlot(threads) for _ in range(size)]

    def install(self, shared: SharedData) -> None:
        for slot in self._slots:
            slot.install(shared)

    def ready(self) -> Sequence[Slot]:
        return [slot for slot in self._slots if slot.is_ready()]

    def close(self) -> None:
        for slot in self._slots:
            slot.stop()


class _ProcessSlot:
    def __init__(self, threads: int) -> None:
        self._environment = {
            **_ALLOCATOR,
            **os.environ,
            **{f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES},
            "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
            # A crash is reported in the leaderboard, not as a dump on the terminal.
            "PYTHONFAULTHANDLER": "",
        }
        self._failed_starts = 0
        self._start()

    def install(self, shared: SharedData) -> None:
        self._shared, self._installed = shared, self._ask(shared)

    def is_ready(self) -> bool:
        if not self._installed.done():
            return False
        if (error := self._installed.exception()) is None:
            self._failed_starts = 0
            return True
        self._failed_starts += 1
        if self._failed_starts >= _MOST_FAILED_STARTS:
            raise WorkersLost(
                f"A worker process dies as it starts ({error}), perhaps for lack of memory. "
                "n_jobs=1 with time_limit=None needs no worker."
            )
        self.restart()
        return False

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        return self._ask(fold_task)

    def restart(self) -> None:
        self.stop()
        self._start()
        self.install(self._shared)

    def used_bytes(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:
            return 0

    def stop(self) -> None:
        with suppress(psutil.Error):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                child.kill()
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _start(self) -> None:
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(os.getpid())]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self._environment
        )

    def _ask(self, message: SharedData | FoldTask) -> Future[Any]:
        process = self._process

        def exchange() -> Any:
            assert process.stdin and process.stdout
            try:
                cloudpickle.dump(message, process.stdin, protocol=5)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise ChildProcessError(f"exit code {process.wait()}") from None

        return in_thread(exchange)
