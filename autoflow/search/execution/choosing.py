"""Chooses where a search runs, and on how many workers."""

from __future__ import annotations

import math
from typing import Any

from autoflow.search.execution.cluster import DaskPool
from autoflow.search.execution.executor import PoolExecutor
from autoflow.search.execution.pools import InlinePool
from autoflow.search.execution.processes import ProcessPool
from autoflow.search.limits import Limits, free_bytes

# A worker takes over a second to start, and a limit up to this is better spent without one.
BRIEF_SECONDS = 2.5
_MOST_INLINE_CELLS = 1_000_000
_WORKER_BYTES = 400_000_000
_BYTES_A_CELL = 36


def executor_for(
    limits: Limits, client: Any, cells: int, runs_users_code: bool, started: float
) -> tuple[PoolExecutor, int]:
    """With the number of workers to plan for, which with no time limit is what was asked for."""
    if client is not None:
        cluster = DaskPool(client)
        lockstep = 0 if limits.is_timed else cluster.size
        return PoolExecutor(cluster, started, lockstep=lockstep), cluster.size
    if math.isinf(min(limits.trial_time, limits.worker_bytes)):
        is_brief = limits.time <= BRIEF_SECONDS and cells <= _MOST_INLINE_CELLS
        if (is_brief and not runs_users_code) or (not limits.is_timed and limits.cores == 1):
            return PoolExecutor(InlinePool(detached=limits.is_timed), started), 1
    free = free_bytes()
    size = max(1, min(limits.cores, int(0.8 * free / (_WORKER_BYTES + _BYTES_A_CELL * cells))))
    threads, lockstep = (limits.cores // size, 0) if limits.is_timed else (1, limits.cores)
    most = limits.worker_bytes if math.isfinite(limits.worker_bytes) else 0.9 * free / size
    pool = ProcessPool(size, threads)
    return PoolExecutor(pool, started, threads, most, lockstep), lockstep or size
