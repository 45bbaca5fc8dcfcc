"""Turns a value into bytes and back. Workers send results so, and a store keeps them so."""

from __future__ import annotations

from typing import Any

from autoflow.saving.decoding import decode
from autoflow.saving.document import Document
from autoflow.saving.encoding import Encoder


def dumps(value: Any) -> bytes:
    """Equal values give equal bytes. What has no form as data is pickled, lambdas included."""
    return Encoder().document(value).to_bytes()


def loads(data: bytes, trusted: bool = True) -> Any:
    """Raise ValueError if the bytes are damaged, or hold a pickle and are not `trusted`."""
    return decode(Document.from_bytes(data), trusted)


def pickled(value: Any) -> list[str]:
    """Return the names of the objects in `value` that have no form as data."""
    encoder = Encoder()
    encoder.document(value)
    return list(dict.fromkeys(entry["step"] for entry in encoder.pickle_entries))
