"""The lock that a model's first prediction holds while it builds its session and its caches.

A forked child inherits every lock as it stands, but not the thread that would release it. A first
prediction holds several, for imports and for cached properties. So a fork waits until it is over.
"""

from __future__ import annotations

import os
import threading

# A user's step could itself be waiting for the fork, so the fork does not wait for ever.
_MAX_WAIT_SECONDS = 30

_lock = threading.RLock()


def lock() -> threading.RLock:
    return _lock


def _wait_before_fork() -> None:
    if _lock.acquire(timeout=_MAX_WAIT_SECONDS):
        _lock.release()


def _renew_in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_before_fork, after_in_child=_renew_in_child)
