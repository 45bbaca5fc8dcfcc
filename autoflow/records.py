"""The kinds of value that a saved file may hold, each under a name that outlives its class."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class Layout:
    name: str
    cls: Any
    # Each saved field, and the attribute that holds it.
    attributes: Mapping[str, str]
    # Whether its constructor takes the fields. If not, they are set on a blank object.
    is_constructed: bool
    # Whether it cannot change, so that equal ones may be saved as one.
    is_frozen: bool

    def fields_of(self, value: Any) -> dict[str, Any]:
        pairs = self.attributes.items()
        if self.is_constructed:
            return {field: getattr(value, attribute) for field, attribute in pairs}
        return {field: getattr(value, held) for field, held in pairs if hasattr(value, held)}

    def build(self, fields: Mapping[str, Any]) -> Any:
        if unknown := fields.keys() - self.attributes.keys():
            raise ValueError(f"it has no field {min(unknown)!r}")
        held = {self.attributes[field]: value for field, value in fields.items()}
        if self.is_constructed:
            return self.cls(**held)
        if missing := [f for f in self.attributes if f not in fields and not f.endswith("_")]:
            raise ValueError(f"it lacks the field {missing[0]!r}")
        value = object.__new__(self.cls)
        vars(value).update(held)
        return value


RECORDS: dict[str, Layout] = {}
LAYOUTS: dict[type, Layout] = {}


def record(name: str, fields: Sequence[str] | None = None) -> Callable[[Class], Class]:
    """Save a dataclass or named tuple as `name` and its fields. Those names are the file format.

    Any other class lists the attributes to save as `fields`; those that end in "_" may be unset.
    If the class has a method `check_saved`, a reader calls it, and expects a ValueError for fields
    that do not fit together.
    """

    def add(cls: Any) -> Any:
        if name in RECORDS and RECORDS[name].cls.__qualname__ != cls.__qualname__:
            raise ValueError(f"{RECORDS[name].cls.__qualname__} is saved as {name!r} already.")
        if fields is not None:
            attributes, is_frozen = fields, False
        elif issubclass(cls, tuple):
            attributes, is_frozen = cls._fields, True  # type: ignore[attr-defined]
        else:
            attributes = [field.name for field in dataclasses.fields(cls) if field.init]
            is_frozen = cls.__setattr__ is not object.__setattr__
        named = {attribute.lstrip("_"): attribute for attribute in attributes}
        RECORDS[name] = LAYOUTS[cls] = Layout(name, cls, named, fields is None, is_frozen)
        return cls

    return add
