"""From a document, which may come from anyone, to a value."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from autoflow.components import catalogue
from autoflow.components.base.component import Component
from autoflow.records import RECORDS
from autoflow.saving import own_objects
from autoflow.saving.document import RAW_DTYPE, Document, Unreadable
from autoflow.saving.values import KINDS

_PLAIN = frozenset({type(None), bool, int, float, str})
_COLLECTIONS = {"set": set, "frozenset": frozenset}
# Objects that refer to each other can be far deeper and larger than their text.
_MOST_DEPTH = 64
_MOST_REACHED = 200_000_000
# An array of strings gives each the room of the longest.
_MOST_PADDING = 50_000_000
# The same bytes can serve arrays of several types and shapes.
_MOST_REUSE = 8


def decode(document: Document, trusted: bool) -> Any:
    """Raises ValueError for all that is wrong. Unless `trusted`, nothing is unpickled."""
    decoder = _Decoder(document)
    try:
        whole = json.loads(document.text)
        entries = whole["objects"]
        own = [str(entry["step"]) for entry in entries if "pickle" in entry]
        if own and not trusted:
            raise own_objects.not_trusted(own)
        with np.errstate(all="ignore"):
            for entry in entries:
                decoder.add(entry)
            return decoder.value(whole["value"])
    except Unreadable:
        raise
    except Exception as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{decoder.place}{cause}"[:300]) from error


class _Decoder:
    def __init__(self, document: Document) -> None:
        self.place = ""
        self._document = document
        self._objects: list[Any] = []
        # For each object: how deep it is, and how many objects a walk through it would meet.
        self._extents: list[tuple[int, int]] = []
        self._referred: list[int] = []
        self._bytes_left = _MOST_REUSE * len(document.arrays) + _MOST_PADDING

    def add(self, entry: dict[str, Any]) -> None:
        name = entry.get("record") or entry.get("component")
        self.place = f"{name}: " if isinstance(name, str) else ""
        self._referred = []
        value = self._object(entry)
        extents = [self._extents[at] for at in self._referred]
        depth = 1 + max((depth for depth, _ in extents), default=0)
        reached = 1 + sum(reached for _, reached in extents)
        if depth > _MOST_DEPTH or reached > _MOST_REACHED:
            raise ValueError("its objects are nested too deeply")
        self._objects.append(value)
        self._extents.append((depth, reached))
        self.place = ""

    def value(self, written: Any) -> Any:
        kind = type(written)
        if kind is list:
            return self._items(written)
        if kind is not dict:
            return written
        ((tag, body),) = written.items()
        if tag == "object":
            if type(body) is not int or not 0 <= body < len(self._objects):
                raise ValueError(f"it refers to object {body}, which does not come before it")
            self._referred.append(body)
            return self._objects[body]
        if tag == "tuple":
            return tuple(self._items(body))
        if tag == "dict":
            return self._named(body)
        if tag == "pairs":
            return {self._key(key): self.value(value) for key, value in body}
        if tag == "float":
            return float(body)
        if tag == "catalogue":
            return _built_in(body)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self._key, body))
        if tag not in KINDS:
            raise ValueError(f"{tag!r} is no kind of value")
        return KINDS[tag].build(*self._items(body))

    def _items(self, items: list[Any]) -> list[Any]:
        return [item if type(item) in _PLAIN else self.value(item) for item in items]

    def _named(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {key: v if type(v) in _PLAIN else self.value(v) for key, v in fields.items()}

    def _key(self, written: Any) -> Any:
        """A key is hashed, which walks through all of it."""
        before = len(self._referred)
        key = self.value(written)
        if sum(self._extents[at][1] for at in self._referred[before:]) > _MOST_DEPTH:
            raise ValueError("a key is nested too deeply")
        return key

    def _object(self, entry: dict[str, Any]) -> Any:
        if "record" in entry:
            if entry["record"] not in RECORDS:
                raise _unknown("record", entry["record"])
            value = RECORDS[entry["record"]].build(self._named(entry["fields"]))
            if hasattr(value, "check_saved"):
                value.check_saved()
            return value
        if "array" in entry:
            return self._array(entry)
        if "component" in entry:
            return self._algorithm(entry)
        if "bytes" in entry:
            return bytes(self._span(entry["offset"], entry["bytes"]))
        if "own component" in entry:
            return Component(**self._named(entry["own component"]))
        data = self._document.pickles[entry["pickle"]]
        return own_objects.unpickled(data, entry["step"], entry["python"])

    def _algorithm(self, entry: dict[str, Any]) -> Any:
        algorithm = _built_in(entry["component"]).factory(**self._named(entry["parameters"]))
        if learnt := self._named(entry["learnt"]):
            if unknown := learnt.keys() - algorithm.all_learnt().keys():
                raise ValueError(f"it learns no {min(unknown)!r}")
            vars(algorithm).update(learnt)
            algorithm.check_learnt()
        return algorithm

    def _array(self, entry: dict[str, Any]) -> np.ndarray:
        dtype, shape = entry["array"], entry["shape"]
        is_shape = len(shape) <= 8 and all(type(n) is int and n >= 0 for n in shape)
        # An array with no cells takes no bytes, but its other sides may size further arrays.
        if not is_shape or (0 in shape and math.prod(filter(None, shape)) > _MOST_PADDING):
            raise ValueError(f"an array claims the shape {shape}")
        if RAW_DTYPE.fullmatch(dtype):
            data = self._span(entry["offset"], math.prod(shape) * np.dtype(dtype).itemsize)
            # A boolean's byte must be 0 or 1.
            stored = np.frombuffer(data, np.uint8 if dtype == "|b1" else dtype)
            return stored.astype(dtype).reshape(shape)
        items = self._items(entry["items"])
        if dtype == "object":
            return np.fromiter(items, object, len(items)).reshape(shape)
        kind = {"str": str, "bytes": bytes}[dtype]
        if not all(type(item) is kind for item in items):
            raise ValueError("an array of strings holds something else")
        lengths = list(map(len, items))
        self._spend(len(items) * max(lengths, default=0) - _MOST_REUSE * sum(lengths))
        return np.array(items, kind).reshape(shape)

    def _span(self, offset: int, size: int) -> memoryview:
        arrays = self._document.arrays
        if not 0 <= offset <= offset + size <= len(arrays):
            raise ValueError(f"an array claims {size:,} bytes that are not there")
        self._spend(size)
        return memoryview(arrays)[offset : offset + size]

    def _spend(self, size: int) -> None:
        self._bytes_left -= max(size, 0)
        if self._bytes_left < 0:
            raise ValueError("its arrays claim far more memory than their bytes take")


def _built_in(name: str) -> Component:
    if name not in catalogue.BUILT_IN:
        raise _unknown("component", name)
    return catalogue.BUILT_IN[name]


def _unknown(kind: str, name: str) -> Unreadable:
    return Unreadable(
        f"This release has no {kind} {name!r:.80}. If a newer one wrote it, upgrade AutoFlow."
    )
