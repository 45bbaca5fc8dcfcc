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
# A search of up to the first of these seconds favours quick models. From the second it does not.
_SHORT_AND_LONG_SECONDS = (60, 240)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Limits:
    """The limits of one search. Times are in seconds, and infinity stands for no limit."""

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

    @property
    def haste(self) -> float:
        """How much the time to predict counts: 1 in a short search, and 0 in a long one."""
        short, long = _SHORT_AND_LONG_SECONDS
        return min(max((long - self.time) / (long - short), 0.0), 1.0)


def positive(name: str, value: Any, whole: bool = False) -> float:
    """Check a limit, and return it as a float, or infinity if it is None."""
    if value is None:
        return math.inf
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not is_number or not value > 0:
        kind = "whole number" if whole else "number"
        raise ValueError(f"{name} must be a {kind} above 0, or None; not {value!r}.")
    return float(value)


def cores_for(n_jobs: Any) -> int:
    """Count cores as scikit-learn does, but never more than the machine or container allows."""
    n_jobs = 1 if n_jobs is None else n_jobs
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of cores, or -1 for all; not {n_jobs!r}.")
    allowed, asked = joblib.cpu_count(), int(n_jobs)
    return max(1, min(asked, allowed) if asked > 0 else allowed + 1 + asked)


def free_bytes() -> int:
    """Return the memory that the machine, or its container if that is less, has left."""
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
