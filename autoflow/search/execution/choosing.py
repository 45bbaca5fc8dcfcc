"""Chooses where a search runs, and on how many workers."""

from __future__ import annotations

import math
from typing import Any

from autoflow.search.execution.cluster import DaskPool
from autoflow.search.execution.executor import PoolExecutor
from autoflow.search.execution.pools import InlinePool, JoinedPool, Pool
from autoflow.search.execution.processes import ProcessPool
from autoflow.search.limits import Limits, free_bytes

# A worker takes seconds to import its libraries. Up to the first limit that is never repaid, and up
# to the second it is worth having this process, which cannot be killed, stand in for one.
BRIEF_SECONDS, SHORT_SECONDS = 2.5, 30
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
    is_unguarded = math.isinf(min(limits.trial_time, limits.worker_bytes))
    if is_unguarded and not limits.is_timed and limits.cores == 1:
        return PoolExecutor(InlinePool(detached=False), started), 1
    may_run_here = is_unguarded and cells <= _MOST_INLINE_CELLS and not runs_users_code
    if may_run_here and limits.time <= BRIEF_SECONDS:
        return PoolExecutor(InlinePool(detached=True), started), 1
    free = free_bytes()
    size = max(1, min(limits.cores, int(0.8 * free / (_WORKER_BYTES + _BYTES_A_CELL * cells))))
    threads, lockstep = (limits.cores // size, 0) if limits.is_timed else (1, limits.cores)
    most = limits.worker_bytes if math.isfinite(limits.worker_bytes) else 0.9 * free / size
    pool: Pool
    if may_run_here and limits.time <= SHORT_SECONDS:
        pool = JoinedPool(ProcessPool(size - 1, threads), InlinePool(detached=True))
    else:
        pool = ProcessPool(size, threads)
    return PoolExecutor(pool, started, threads, most, lockstep), lockstep or size
