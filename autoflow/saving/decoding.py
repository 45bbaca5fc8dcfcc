"""Reads a document, which may come from anyone, into a value."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from autoflow import downloads
from autoflow.components import catalogue
from autoflow.components.base.component import Component
from autoflow.records import RECORDS, Layout
from autoflow.saving import lookup, user_objects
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


def decode(
    document: Document,
    trusted: bool,
    optional_settings: Collection[str] = (),
    skip_pickles: bool = False,
) -> Any:
    """Raise ValueError for all that is wrong. Unless `trusted`, nothing is unpickled.

    For a document whose value holds an estimator's "settings", `optional_settings` names those
    that predicting does not need. One that may not or cannot be unpickled comes back as `Unloaded`.
    With `skip_pickles`, so does every pickle of a document that is not `trusted`.
    """
    decoder = _Decoder(document, trusted)
    try:
        whole = json.loads(document.text)
        entries = whole["objects"]
        optional = _positions_of_settings(whole["value"], optional_settings)
        needed = [
            str(entry["step"])
            for position, entry in enumerate(entries)
            if "pickle" in entry and position not in optional
        ]
        if needed and not trusted and not skip_pickles:
            raise user_objects.not_trusted(needed)
        with np.errstate(all="ignore"):
            for position, entry in enumerate(entries):
                decoder.add(entry, position in optional)
            return decoder.value(whole["value"])
    except Unreadable:
        raise
    except Exception as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{decoder.place}{cause}"[:300]) from error


def _positions_of_settings(written: Any, names: Collection[str]) -> list[int]:
    """Return the positions of the objects that those settings refer to."""
    if not names:
        return []
    settings = written["dict"]["settings"]["dict"]
    values = (settings.get(name) for name in names)
    return [value["object"] for value in values if isinstance(value, dict) and "object" in value]


class _Decoder:
    def __init__(self, document: Document, trusted: bool) -> None:
        # The record or component that is being read, to begin an error message with.
        self.place = ""
        self._document, self._trusted = document, trusted
        self._objects: list[Any] = []
        # Each object's depth, and the number of objects that a walk through it would meet.
        self._extents: list[tuple[int, int]] = []
        self._referred: list[int] = []
        self._bytes_left = _MOST_REUSE * len(document.arrays) + _MOST_PADDING

    def add(self, entry: dict[str, Any], is_optional: bool) -> None:
        name = entry.get("record") or entry.get("component")
        self.place = f"{name}: " if isinstance(name, str) else ""
        self._referred = []
        value = self._pickle(entry, is_optional) if "pickle" in entry else self._object(entry)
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
            return built_in_component(body)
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
        """Read a key of a dict or set. It must be small, since hashing walks through all of it."""
        before = len(self._referred)
        key = self.value(written)
        if sum(self._extents[at][1] for at in self._referred[before:]) > _MOST_DEPTH:
            raise ValueError("a key is nested too deeply")
        return key

    def _object(self, entry: dict[str, Any]) -> Any:
        if "record" in entry:
            value = record_layout(entry["record"]).build(self._named(entry["fields"]))
            if hasattr(value, "check_saved"):
                value.check_saved()
            return value
        if "array" in entry:
            return self._array(entry)
        if "component" in entry:
            return self._algorithm(entry)
        if "bytes" in entry:
            return bytes(self._span(entry["offset"], entry["bytes"]))
        return Component(**self._named(entry["own component"]))

    def _pickle(self, entry: dict[str, Any], is_optional: bool) -> Any:
        stored = self._document.pickles[entry["pickle"]], str(entry["step"]), entry["python"]
        if not self._trusted:
            return user_objects.Unloaded(*stored, user_objects.NEEDS_TRUST)
        try:
            return user_objects.unpickled(*stored)
        except Unreadable as error:
            if not is_optional:
                raise
            return user_objects.Unloaded(*stored, str(error))

    def _algorithm(self, entry: dict[str, Any]) -> Any:
        algorithm = built_in_component(entry["component"]).factory(
            **self._named(entry["parameters"])
        )
        if not (self._trusted and downloads.are_allowed()):
            algorithm.trusted = False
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


def record_layout(name: str) -> Layout:
    if layout := RECORDS.get(name) or lookup.layout_named(name):
        return layout
    raise _unknown("record", name)


def built_in_component(name: str) -> Component:
    if name not in catalogue.BUILT_IN:
        raise _unknown("component", name)
    return catalogue.BUILT_IN[name]


def _unknown(kind: str, name: str) -> Unreadable:
    return Unreadable(
        f"This release has no {kind} {name!r:.80}. If a newer one wrote it, upgrade AutoFlow."
    )
