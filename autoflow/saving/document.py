"""A value in its saved form, before it is put in a file or sent to another process."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from autoflow.records import record
from hdl.candidates import Candidate, Step
from hdl.edges import Edge
from hdl.parameters import Parameter
from hdl.space import Space

FORMAT = 2
# The arrays that are kept as their bytes: booleans, numbers, dates and durations.
RAW_DTYPE = re.compile(r"\|(b1|i1|u1)|<([iu][248]|f[248]|c8|c16|[Mm]8\[[A-Za-z]{1,2}\])")


class Document(NamedTuple):
    # JSON: {"objects": [...], "value": ...}. An object refers only to those before it.
    text: bytes
    # The bytes of all arrays, one after the other.
    arrays: bytes | memoryview
    # Users' own objects.
    pickles: Sequence[bytes]


class Unreadable(ValueError):
    """The data are sound, but this process cannot or may not read them. The message says why."""


def check_format(version: Any) -> int:
    if type(version) is not int or version < 1:
        raise ValueError("it names no format version")
    if version > FORMAT:
        raise Unreadable(
            f"It has format version {version}, newer than this release's {FORMAT}. "
            "Upgrade AutoFlow."
        )
    return version


# The language knows nothing of saving, so its classes are named here.
record("space")(Space)
record("edge")(Edge)
record("candidate")(Candidate)
record("step")(Step)
record("parameter")(Parameter)
