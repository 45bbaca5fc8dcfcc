"""Chooses where a search runs, and on how many workers."""

from __future__ import annotations

import math
from typing import Any

from autoflow.search.execution.cluster import DaskPool
from autoflow.search.execution.executor import PoolExecutor
from autoflow.search.execution.pools import InlinePool, JoinedPool, Pool
from autoflow.search.execution.processes import ProcessPool
from autoflow.search.limits import Limits, free_bytes

# A worker process takes seconds to import its libraries. A search of up to `BRIEF_SECONDS` never
# repays that, and in one of up to `SHORT_SECONDS` the calling process stands in for one worker.
BRIEF_SECONDS, SHORT_SECONDS = 2.5, 30
# A thread cannot be stopped inside native code, so it gets only tables where those calls are short.
_MAX_INLINE_CELLS = 1_000_000
# On a slow core a worker's start would take most of this long a search, so it gets larger ones.
_HURRIED_SECONDS, _MAX_HURRIED_CELLS = 10, 4_000_000
_BYTES_PER_WORKER = 400_000_000
_BYTES_PER_CELL = 36


def may_run_in_thread(limits: Limits, cells: int) -> bool:
    """Tell whether the search is so short, and the table so small, that a thread may run folds."""
    most_cells = _MAX_HURRIED_CELLS if limits.time <= _HURRIED_SECONDS else _MAX_INLINE_CELLS
    return limits.time <= SHORT_SECONDS and cells <= most_cells


def executor_for(
    limits: Limits, client: Any, cells: int, has_user_code: bool, started: float
) -> tuple[PoolExecutor, int]:
    """Return the executor, and the number of workers that the policy should plan for.

    With no time limit that number does not depend on the free memory, so that runs repeat.
    """
    if client is not None:
        cluster = DaskPool(client)
        lockstep = 0 if limits.is_timed else cluster.size
        return PoolExecutor(cluster, started, lockstep=lockstep), cluster.size
    must_kill = math.isfinite(limits.trial_time) or math.isfinite(limits.worker_bytes)
    if not must_kill and not limits.is_timed and limits.cores == 1:
        return PoolExecutor(InlinePool(detached=False), started), 1
    may_run_here = not must_kill and not has_user_code and may_run_in_thread(limits, cells)
    if may_run_here and limits.time <= BRIEF_SECONDS:
        return PoolExecutor(InlinePool(detached=True), started), 1
    free = free_bytes()
    room_for_workers = int(0.8 * free / (_BYTES_PER_WORKER + _BYTES_PER_CELL * cells))
    size = max(1, min(limits.cores, room_for_workers))
    threads = limits.cores // size if limits.is_timed else 1
    lockstep = 0 if limits.is_timed else limits.cores
    worker_bytes = limits.worker_bytes if math.isfinite(limits.worker_bytes) else 0.9 * free / size
    pool: Pool
    if may_run_here:
        pool = JoinedPool(ProcessPool(size - 1, threads), InlinePool(detached=True))
    else:
        pool = ProcessPool(size, threads)
    return PoolExecutor(pool, started, threads, worker_bytes, lockstep), lockstep or size
