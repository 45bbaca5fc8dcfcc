"""What a search may spend: time, trials, cores and memory."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import joblib
import psutil

_UNITS = {"kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Limits:
    """An infinite limit is none. Times are in seconds."""

    time: float
    trials: float
    trial_time: float
    worker_bytes: float
    cores: int

    @classmethod
    def read(
        cls, time_limit: Any, max_trials: Any, trial_time_limit: Any, memory_limit: Any, n_jobs: Any
    ) -> Limits:
        limits = cls(
            positive("time_limit", time_limit),
            positive("max_trials", max_trials, whole=True),
            positive("trial_time_limit", trial_time_limit),
            _bytes(memory_limit),
            cores_for(n_jobs),
        )
        if not limits.is_timed and math.isinf(limits.trials):
            raise ValueError("time_limit=None needs max_trials, or the search would never end.")
        return limits

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.time)


def positive(name: str, value: Any, whole: bool = False) -> float:
    """None is no limit."""
    if value is None:
        return math.inf
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral if whole else Real)
        or not float(value) > 0
    ):  # type: ignore[arg-type]
        raise ValueError(
            f"{name} must be a {'whole ' * whole}number above 0, or None; not {value!r}."
        )
    return float(value)  # type: ignore[arg-type]


def cores_for(n_jobs: Any) -> int:
    """As scikit-learn counts them, and never more than the machine or its container allows."""
    n_jobs = 1 if n_jobs is None else n_jobs
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all; not {n_jobs!r}.")
    allowed, asked = joblib.cpu_count(), int(n_jobs)
    return max(1, min(asked, allowed) if asked > 0 else allowed + 1 + asked)


def free_bytes() -> int:
    """What the machine, and the container if there is one, have left."""
    free = psutil.virtual_memory().available
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def _bytes(limit: Any) -> float:
    if not isinstance(limit, str):
        return positive("memory_limit (in MB)", limit) * _UNITS["mb"]
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt])i?b?", limit.strip().lower())
    if not found:
        raise ValueError(f"memory_limit is a number of MB, or a size such as '4GB'; not {limit!r}.")
    return positive("memory_limit", float(found[1])) * _UNITS[found[2] + "b"]
