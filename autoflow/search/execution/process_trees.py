"""The memory of a worker together with all the processes that descend from it."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from contextlib import suppress

import psutil

# Finding descendants reads the machine's whole table of processes.
_SECONDS_BETWEEN_SCANS = 0.15


class ProcessTrees:
    """Knows this process's descendants, from one scan for all workers."""

    def __init__(self) -> None:
        self._children: dict[int, list[psutil.Process]] = {}
        self._scanned_at = -math.inf

    def uses_more_than(self, pid: int, n_bytes: float) -> bool:
        tree = self._tree(pid)
        if sum(map(_resident_bytes, tree)) <= n_bytes:
            return False
        # The quick sum counts a page once for each forked process that shares it.
        return len(tree) == 1 or sum(map(_proportional_bytes, tree)) > n_bytes

    def _tree(self, pid: int) -> list[psutil.Process]:
        if time.monotonic() - self._scanned_at > _SECONDS_BETWEEN_SCANS:
            self._children = defaultdict(list)
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    self._children[process.ppid()].append(process)
            self._scanned_at = time.monotonic()
        try:
            tree = [psutil.Process(pid)]
        except psutil.Error:
            return []
        for process in tree:
            tree.extend(self._children.get(process.pid, ()))
        return tree


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _proportional_bytes(process: psutil.Process) -> int:
    try:
        memory = process.memory_full_info()
    except psutil.Error:
        return _resident_bytes(process)
    # Only Linux shares pages out among processes. Elsewhere, each counts those that are its own.
    return getattr(memory, "pss", memory.uss)
