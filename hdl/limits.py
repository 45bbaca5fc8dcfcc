"""The limits on a description's size. They are checked first, so that nothing later can hang."""

from __future__ import annotations

from collections.abc import Mapping

from hdl.errors import HDLError

MAX_FILE_BYTES = 1_000_000
MAX_EDGES = 200
MAX_VALUES = 100_000
MAX_DEPTH = 20

TOO_DEEP = f"The space nests more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."


def check_size(description: object) -> None:
    """Count values as they would be expanded: YAML aliases can repeat or contain themselves."""
    pending = [(description, 1)]
    count = 1
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise HDLError(TOO_DEEP)
        if isinstance(value, Mapping | list | tuple):
            count += len(value)
            if count > MAX_VALUES:
                raise HDLError(
                    f"The space holds more than {MAX_VALUES:,} values, which is the limit. "
                    "Write long lists of numbers as ranges."
                )
            children = value.values() if isinstance(value, Mapping) else value
            pending.extend((child, depth + 1) for child in children)
