"""Orders on a Dask cluster: a slot for each worker, with no disk in common."""

from __future__ import annotations

import time
import uuid
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from threadpoolctl import threadpool_limits

from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.search.execution.pools import Slot, WorkersLost, in_thread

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

    def install(self, shared: SharedData) -> None:
        self._shared, self._called, self._last_seen = shared, 0.0, time.monotonic()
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
                    self._slots[address] = _DaskSlot(self._client, address, self._shared)
        ready = [slot for slot in self._slots.values() if slot.data is not None]
        self._last_seen = now if ready else self._last_seen
        troubles = [slot.trouble for slot in self._slots.values()]
        if troubles and all(troubles):
            raise WorkersLost(" ".join(troubles[:3]))
        if now - self._last_seen > _PATIENCE_SECONDS:
            raise WorkersLost(f"No Dask worker has been there for {_PATIENCE_SECONDS} s.")
        return ready

    def close(self) -> None:
        for slot in self._slots.values():
            slot.abandon()


class _DaskSlot:
    def __init__(self, client: Any, address: str, shared: SharedData) -> None:
        self._client, self._address = client, address
        self.data: Any = None
        # Why it will take no more orders.
        self.trouble = ""
        self._running: tuple[Any, Future[Any]] | None = None
        in_thread(lambda: self._receive(shared))

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        future: Future[Any] = Future()
        key, fields = f"autoflow-{uuid.uuid4().hex}", list(astuple(fold_task))
        remote = self._client.submit(_run, self.data, fields, key=key, workers=[self._address])
        self._running = remote, future
        remote.add_done_callback(lambda done: _pass_on(done, future))
        return future

    def restart(self) -> None:
        """A Dask worker can start no child process, so all of it is restarted, by its nanny."""
        self.abandon()
        in_thread(self._ask_the_nanny)

    def used_bytes(self) -> int:
        return 0  # the worker's nanny holds it to its own limit

    def abandon(self) -> None:
        self.data = None
        if self._running and not self._running[1].done():
            remote, future = self._running
            _lose(future, "its Dask worker was lost")
            in_thread(remote.cancel)
        self._running = None

    def _receive(self, shared: SharedData) -> None:
        try:
            data = self._client.scatter(shared, workers=[self._address], hash=False)
            self._client.submit(_warm_up, data, workers=[self._address], pure=False).result()
            self.data = data
        except Exception as error:
            self._give_up(
                f"could not take the table ({type(error).__name__}: {error}). "
                "Each worker needs the same AutoFlow installed."
            )

    def _ask_the_nanny(self) -> None:
        # If this works, or the worker is dead already, its address is gone afterwards.
        with suppress(Exception):
            self._client.restart_workers([self._address], raise_for_error=False)
        self._give_up("hung in a trial, and has no nanny to restart it. Restart it yourself.")

    def _give_up(self, why: str) -> None:
        if self._address in self._client.nthreads():
            self.trouble = f"The Dask worker {self._address} {why}"


def _warm_up(shared: SharedData) -> None:
    import lightgbm  # noqa: F401 (so that the first order's time is its own)


def _run(shared: SharedData, fields: list[Any]) -> Any:
    fold_task = FoldTask(*fields)
    with threadpool_limits(fold_task.threads), warnings.catch_warnings(action="ignore"):
        return shared.run(fold_task)


def _pass_on(remote: Any, future: Future[Any]) -> None:
    try:
        future.set_result(remote.result())
    except BaseException as error:
        _lose(future, f"its Dask worker was lost ({type(error).__name__})")


def _lose(future: Future[Any], why: str) -> None:
    with suppress(InvalidStateError):  # the result and the loss may race
        future.set_exception(ConnectionError(why))
