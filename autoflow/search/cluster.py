"""Tasks on a Dask cluster: a slot for each worker, with no disk in common."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from threadpoolctl import threadpool_limits

from autoflow.search.job import Job, Task
from autoflow.search.pools import Slot

_ROLL_CALL_SECONDS = 0.5
_PATIENCE_SECONDS = 60


class DaskPool:
    def __init__(self, client: Any) -> None:
        if not hasattr(client, "scatter"):
            raise ValueError(f"client must be a dask.distributed.Client, not {client!r}.")
        self._client = client
        self._slots: dict[str, _DaskSlot] = {}
        self.size = len(client.nthreads())
        if not self.size:
            raise ValueError(
                "The Dask cluster has no workers. Start some, or call "
                "client.wait_for_workers(1) first."
            )

    def install(self, job: Job) -> None:
        self._job, self._called, self._last_seen = job, 0.0, time.monotonic()
        self.ready()

    def ready(self) -> Sequence[Slot]:
        """Workers may join and leave at any time."""
        now = time.monotonic()
        if now - self._called > _ROLL_CALL_SECONDS:
            self._called, present = now, sorted(self._client.nthreads())
            for address in self._slots.keys() - present:
                self._slots.pop(address).abandon()
            for address in present:
                if address not in self._slots:
                    self._slots[address] = _DaskSlot(self._client, address, self._job)
        ready = [slot for slot in self._slots.values() if slot.data is not None]
        self._last_seen = now if ready else self._last_seen
        if now - self._last_seen > _PATIENCE_SECONDS:
            raise ConnectionError(
                f"No Dask worker has taken the table for {_PATIENCE_SECONDS} s. "
                "Each needs AutoFlow installed."
            )
        return ready

    def close(self) -> None:
        for slot in self._slots.values():
            slot.abandon()


class _DaskSlot:
    def __init__(self, client: Any, address: str, job: Job) -> None:
        self._client, self._address = client, address
        self.data: Any = None
        self._running: tuple[Any, Future[Any]] | None = None
        threading.Thread(target=self._receive, args=(job,), daemon=True).start()

    def submit(self, task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        key = f"autoflow-{uuid.uuid4().hex}"
        remote = self._client.submit(_run, self.data, [*task], key=key, workers=[self._address])
        self._running = remote, future
        remote.add_done_callback(lambda done: _pass_on(done, future))
        return future

    def restart(self) -> None:
        """A Dask worker can start no child process, so all of it is restarted, by its nanny."""
        self.abandon()
        options = {"workers": [self._address], "raise_for_error": False}
        threading.Thread(
            target=_quietly, args=(self._client.restart_workers, options), daemon=True
        ).start()

    def used_bytes(self) -> int:
        return 0  # the worker's nanny holds it to its own limit

    def abandon(self) -> None:
        self.data = None
        if self._running and not self._running[1].done():
            remote, future = self._running
            _quietly(
                future.set_exception, {"exception": ConnectionError("its Dask worker was lost")}
            )
            _quietly(remote.cancel, {})
        self._running = None

    def _receive(self, job: Job) -> None:
        # A worker that is lost meanwhile is dropped at the next roll call.
        with suppress(Exception):
            data = self._client.scatter(job, workers=[self._address], hash=False)
            self._client.submit(_warm_up, data, workers=[self._address], pure=False).result()
            self.data = data


def _warm_up(job: Job) -> None:
    import lightgbm  # noqa: F401 (so that the first task's time is its own)


def _run(job: Job, fields: list[Any]) -> Any:
    task = Task(*fields)
    with threadpool_limits(task.threads):
        return job.run(task)


def _pass_on(remote: Any, future: Future[Any]) -> None:
    try:
        future.set_result(remote.result())
    except BaseException as error:
        lost = ConnectionError(f"its Dask worker was lost ({type(error).__name__})")
        _quietly(future.set_exception, {"exception": lost})


def _quietly(function: Any, options: dict[str, Any]) -> None:
    """For calls that may lose a race with the loss of a worker."""
    with suppress(Exception):
        function(**options)
