"""Writes a value as a document."""

from __future__ import annotations

import json
import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from autoflow.records import LAYOUTS, SavedAsCatalogueEntry, SavedAsComponent
from autoflow.saving import user_objects, values
from autoflow.saving.document import RAW_DTYPE, Document
from hdl.candidates import Step

_PLAIN = frozenset({type(None), bool, int, str})
_DICTS = frozenset({dict, OrderedDict, defaultdict, Counter, MappingProxyType})
_as_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class Encoder:
    """Equal values give equal documents. Equal arrays and frozen records are written once.

    An `Unloaded` object is written as inert bytes, so that copying a model never runs it. With
    `as_pickles` it is written as the pickle that it was, which a trusting `load` can then open.
    """

    def __init__(self, as_pickles: bool = False) -> None:
        # The entry of each pickle that was written.
        self.pickle_entries: list[dict[str, Any]] = []
        # Whether no step or learner that was written came from an untrusted file.
        self.is_trusted = True
        self._as_pickles = as_pickles
        self._objects: list[str] = []
        self._pickles: list[bytes] = []
        self._arrays: dict[bytes, int] = {}
        self._size = 0
        self._by_text: dict[str, int] = {}
        # It holds the value too, or another could take its id.
        self._by_id: dict[int, tuple[Any, dict[str, int]]] = {}
        # The step and the key that are being written. A user's object is named after them.
        self._step = self._key = ""

    def document(self, value: Any) -> Document:
        root = _as_json(self._value(value))
        objects = ",\n".join(self._objects)
        text = f'{{"objects":[\n{objects}\n],"value":{root}}}'
        return Document(text.encode(), b"".join(self._arrays), self._pickles)

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is tuple:
            return {"tuple": self._items(value)}
        if kind is list:
            return self._items(value)
        if known := self._by_id.get(id(value)):
            return known[1]
        if kind in _DICTS:
            if all(type(key) is str for key in value):
                return {"dict": self._named(value)}
            return {"pairs": [self._items(pair) for pair in value.items()]}
        if kind is set or kind is frozenset:
            return {kind.__name__: self._items(sorted(value, key=repr))}
        if isinstance(value, SavedAsCatalogueEntry) and value.saved_fields() is None:
            return {"catalogue": value.name}
        if (position := self._object(value)) is None:
            if tagged := values.tag_and_parts(value):
                tag, parts = tagged
                return {tag: self._items(parts)}
            position = self._pickled(value)
        self._by_id[id(value)] = value, (reference := {"object": position})
        return reference

    def _items(self, items: Iterable[Any]) -> list[Any]:
        return [item if type(item) in _PLAIN else self._value(item) for item in items]

    def _named(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        written, outer = {}, self._key
        for key, value in fields.items():
            self._key = key
            written[key] = value if type(value) in _PLAIN else self._value(value)
        self._key = outer
        return written

    def _object(self, value: Any) -> int | None:
        """Add the value to the objects and return its position, or None if it is no such kind."""
        kind = type(value)
        if kind is np.ndarray or kind is np.memmap:
            return self._array(value)
        if kind is bytes:
            return self._add({"bytes": len(value), "offset": self._offset(value)})
        if kind is user_objects.Unloaded and self._as_pickles:
            return self._add_pickle(value.data, value.step, value.python)
        if layout := LAYOUTS.get(kind):
            fields = self._within(value, layout.fields_of(value))
            return self._add({"record": layout.name, "fields": fields}, layout.is_frozen)
        if isinstance(value, SavedAsCatalogueEntry):
            return self._add({"own component": self._within(value, value.saved_fields() or {})})
        if isinstance(value, SavedAsComponent) and (state := value.saved_state()):
            self.is_trusted &= value.trusted
            entry = {
                "component": state.name,
                "parameters": self._named(state.parameters),
                "learnt": self._named(state.learnt),
            }
            return self._add(entry, is_frozen=False)
        return None

    def _within(self, owner: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
        outer = self._step
        self._step = owner.name if isinstance(owner, Step | SavedAsCatalogueEntry) else outer
        written = self._named(fields)
        self._step = outer
        return written

    def _array(self, array: np.ndarray) -> int | None:
        if array.dtype.kind in "OUTS":
            name = {"O": "object", "S": "bytes"}.get(array.dtype.kind, "str")
            items = self._items(array.ravel().tolist())
            return self._add({"array": name, "shape": array.shape, "items": items})
        dtype = array.dtype.newbyteorder("<")
        if not RAW_DTYPE.fullmatch(dtype.str):
            return None
        offset = self._offset(array.astype(dtype, copy=False).tobytes())
        return self._add({"array": dtype.str, "shape": array.shape, "offset": offset})

    def _offset(self, data: bytes) -> int:
        if data not in self._arrays:
            self._arrays[data] = self._size
            self._size += len(data)
        return self._arrays[data]

    def _pickled(self, value: Any) -> int:
        name = getattr(value, "__name__", None)
        name = name if isinstance(name, str) else type(value).__name__
        if hasattr(value, "fit") or not self._key:
            step = self._step or name
        else:
            step = f"{self._step} {self._key} ({name})".lstrip()
        data, python = user_objects.pickled(value, step)
        return self._add_pickle(data, step, python)

    def _add_pickle(self, data: bytes, step: str, python: str | None) -> int:
        entry = {"pickle": len(self._pickles), "step": step, "python": python}
        self.pickle_entries.append(entry)
        self._pickles.append(data)
        return self._add(entry)

    def _add(self, entry: Mapping[str, Any], is_frozen: bool = True) -> int:
        text, position = _as_json(entry), len(self._objects)
        if is_frozen and (earlier := self._by_text.setdefault(text, position)) != position:
            return earlier
        self._objects.append(text)
        return position
