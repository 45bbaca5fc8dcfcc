"""Whether pretrained models may be downloaded. They may not on the word of an untrusted file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowed: ContextVar[bool] = ContextVar("downloads are allowed", default=True)


def are_allowed() -> bool:
    return _allowed.get()


@contextmanager
def only_if(trusted: bool) -> Iterator[None]:
    """Forbid downloads inside the block, unless `trusted`. An outer ban stays in force."""
    token = _allowed.set(trusted and are_allowed())
    try:
        yield
    finally:
        _allowed.reset(token)
