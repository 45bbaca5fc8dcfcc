"""The interface of a pool of workers, and the pool that is this process."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.search.execution.threads import BackgroundCall, native_libraries
from autoflow.warning_filters import silenced

# How long `close` waits for a stopped thread to come back from native code.
_SECONDS_TO_STOP = 1.5


class WorkersLost(RuntimeError):
    """No worker is left, and none will come back."""


class Worker(Protocol):
    """Runs one fold at a time."""

    def submit(self, fold_task: FoldTask) -> Future[Any]: ...

    def restart(self) -> None:
        """Kill the running fold. The worker is not among the pool's ready ones until it is back."""

    def uses_more_than(self, n_bytes: float) -> bool:
        """Tell whether the worker, with the processes that it has started, is over this memory."""


class Pool(Protocol):
    size: int

    def install(self, shared: SharedData) -> None:
        """Send each worker the data that all folds share."""

    def ready(self) -> Sequence[Worker]:
        """Return the workers that have started, whether they are busy or not."""

    def close(self) -> None:
        """End all work."""


class InlinePool:
    """This process, as a pool of one worker.

    With `detached`, folds run in a thread, so that the caller can watch the time and stop them.
    """

    size = 1

    def __init__(self, detached: bool) -> None:
        self._detached = detached
        self._last: BackgroundCall | None = None
        self._stopped: BackgroundCall | None = None

    def install(self, shared: SharedData) -> None:
        self._shared, self._libraries = shared, native_libraries()

    def ready(self) -> Sequence[Worker]:
        return [] if self._stopped and self._stopped.is_running() else [self]

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        def run() -> Any:
            # OpenMP's limit belongs to a thread. That of BLAS does not, so the caller holds it.
            with self._libraries.select(user_api="openmp").limit(limits=fold_task.threads):
                return self._shared.run(fold_task)

        with silenced():
            if self._detached:
                self._last = BackgroundCall(run)
                return self._last.future
            future: Future[Any] = Future()
            future.set_result(run())
            return future

    def restart(self) -> None:
        self._stopped = self._last
        if self._stopped:
            self._stopped.stop()

    def uses_more_than(self, n_bytes: float) -> bool:
        return False

    def close(self) -> None:
        if self._last:
            self._last.stop()
            self._last.wait(_SECONDS_TO_STOP)


class JoinedPool:
    """Several pools as one."""

    def __init__(self, *pools: Pool) -> None:
        self._pools, self.size = pools, sum(pool.size for pool in pools)

    def install(self, shared: SharedData) -> None:
        for pool in self._pools:
            pool.install(shared)

    def ready(self) -> Sequence[Worker]:
        return [worker for pool in self._pools for worker in pool.ready()]

    def close(self) -> None:
        for pool in self._pools:
            pool.close()
