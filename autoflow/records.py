"""The kinds of value that a saved file may hold, each under a name that outlives its class."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, type] = {}


def record(name: str) -> Callable[[Class], Class]:
    """Save a dataclass or named tuple as `name` and its fields. Those names are the file format.

    If the class has a method `check_saved`, a reader calls it, and expects a ValueError for fields
    that do not fit together.
    """

    def add(cls: Class) -> Class:
        RECORDS[name] = cls
        return cls

    return add
