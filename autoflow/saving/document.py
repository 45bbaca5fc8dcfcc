"""A value in its saved form, before it is put in a file or sent to another process."""

from __future__ import annotations

import json
import re
import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from autoflow.records import record
from hdl.candidates import Candidate, Step
from hdl.edges import Edge
from hdl.parameters import Parameter
from hdl.space import Space

# It rises with each release that adds a record or a field, so that earlier ones say to upgrade.
FORMAT = 3
# Arrays of these types are kept as their bytes: booleans, numbers, dates and durations.
RAW_DTYPE = re.compile(r"\|(b1|i1|u1)|<([iu][248]|f[248]|c8|c16|[Mm]8\[[A-Za-z]{1,2}\])")

_MAGIC = b"AutoFlow"
# The header holds the magic, the CRC-32 of all that follows it, and the number of parts.
_HEADER = struct.Struct("<8sII")


class Document(NamedTuple):
    """A value as JSON, the bytes of its arrays, and the pickles of any objects of the user's."""

    # It reads {"objects": [...], "value": ...}. An object refers only to those before it.
    text: bytes
    arrays: bytes | memoryview
    pickles: Sequence[bytes]

    @property
    def holds_pickles(self) -> bool:
        """Whether it has pickles, itself or in a document within it, as packed models have."""
        if self.pickles:
            return True
        try:
            entries = json.loads(self.text)["objects"]
            spans = [(e["offset"], e["offset"] + e["bytes"]) for e in entries if "bytes" in e]
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError("the data are damaged") from error
        held = (bytes(self.arrays[start:end]) for start, end in spans)
        return any(self.from_bytes(data).holds_pickles for data in held if data.startswith(_MAGIC))

    def to_bytes(self) -> bytes:
        parts = [self.text, self.arrays, *self.pickles]
        lengths = struct.pack(f"<{len(parts)}Q", *map(len, parts))
        body = b"".join([lengths, *parts])
        return _HEADER.pack(_MAGIC, zlib.crc32(body), len(parts)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Document:
        """Undo `to_bytes`. Raise ValueError if the bytes are cut short or damaged."""
        magic, checksum, count = _HEADER.unpack_from(data[: _HEADER.size].ljust(_HEADER.size))
        body = memoryview(data)[_HEADER.size :]
        if magic != _MAGIC or zlib.crc32(body) != checksum or not 2 <= count <= len(body) // 8:
            raise ValueError("the data are cut short or damaged")
        ends = list(accumulate(struct.unpack_from(f"<{count}Q", body), initial=8 * count))
        if ends[-1] != len(body):
            raise ValueError("the data are cut short or damaged")
        text, arrays, *pickles = (body[start:end] for start, end in pairwise(ends))
        return cls(bytes(text), arrays, list(map(bytes, pickles)))


class Unreadable(ValueError):
    """The data are sound, but this process cannot or may not read them. The message says why."""


def check_format(version: Any) -> int:
    """Return a file's format version, or raise ValueError if this release cannot read it."""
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
