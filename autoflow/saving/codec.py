"""A value as bytes: what workers send back, and what a store keeps."""

from __future__ import annotations

import struct
import zlib
from itertools import accumulate, pairwise
from typing import Any

from autoflow.saving.decoding import decode
from autoflow.saving.document import Document
from autoflow.saving.encoding import Encoder

_MAGIC = b"AutoFlow"
# The magic, the CRC-32 of all that follows the header, and the number of parts.
_HEADER = struct.Struct("<8sII")


def dumps(value: Any) -> bytes:
    """Equal values give equal bytes. What has no form as data is pickled, lambdas included."""
    text, arrays, pickles = Encoder().document(value)
    parts = [text, arrays, *pickles]
    body = b"".join([struct.pack(f"<{len(parts)}Q", *map(len, parts)), *parts])
    return _HEADER.pack(_MAGIC, zlib.crc32(body), len(parts)) + body


def loads(data: bytes, trusted: bool = True) -> Any:
    """Raises ValueError if the bytes are damaged, or hold a pickle and are not `trusted`."""
    return decode(_document(data), trusted)


def pickled(value: Any) -> list[str]:
    """The names of the objects in `value` that have no form as data."""
    encoder = Encoder()
    encoder.document(value)
    return list(dict.fromkeys(entry["step"] for entry in encoder.own))


def _document(data: bytes) -> Document:
    magic, checksum, count = _HEADER.unpack_from(data[: _HEADER.size].ljust(_HEADER.size))
    body = memoryview(data)[_HEADER.size :]
    if magic != _MAGIC or zlib.crc32(body) != checksum or not 2 <= count <= len(body) // 8:
        raise ValueError("the data are cut short or damaged")
    ends = list(accumulate(struct.unpack_from(f"<{count}Q", body), initial=8 * count))
    if ends[-1] != len(body):
        raise ValueError("the data are cut short or damaged")
    text, arrays, *pickles = (body[start:end] for start, end in pairwise(ends))
    return Document(bytes(text), arrays, list(map(bytes, pickles)))
