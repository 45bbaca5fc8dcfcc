"""The classes that a saved file may hold, each under a name that stays when the class moves."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class Layout:
    """How the objects of one class are taken apart into saved fields, and built from them."""

    name: str
    cls: Any
    # The attribute that holds each saved field.
    attributes: Mapping[str, str]
    # Whether the constructor takes the fields. If not, they are set on a blank object.
    is_constructed: bool
    # Whether an object cannot change, so that equal ones may be saved once.
    is_frozen: bool

    def fields_of(self, value: Any) -> dict[str, Any]:
        return {
            field: getattr(value, attribute)
            for field, attribute in self.attributes.items()
            if self.is_constructed or hasattr(value, attribute)
        }

    def build(self, fields: Mapping[str, Any]) -> Any:
        if unknown := fields.keys() - self.attributes.keys():
            raise ValueError(f"it has no field {min(unknown)!r}")
        attributes = {self.attributes[field]: value for field, value in fields.items()}
        if self.is_constructed:
            return self.cls(**attributes)
        for field, attribute in self.attributes.items():
            is_optional = field.endswith("_") or hasattr(self.cls, attribute)
            if field not in fields and not is_optional:
                raise ValueError(f"it lacks the field {field!r}")
        value = object.__new__(self.cls)
        vars(value).update(attributes)
        return value


# Each layout is listed by its saved name, and by its class.
RECORDS: dict[str, Layout] = {}
LAYOUTS: dict[type, Layout] = {}


def record(name: str, fields: Sequence[str] | None = None) -> Callable[[Class], Class]:
    """Save a dataclass or named tuple as `name` and its fields. Those names are the file format.

    Any other class lists the attributes to save as `fields`. A file may lack those that end in "_",
    and those that have a default on the class. If the class has a method `check_saved`, loading
    calls it, and expects a ValueError for fields that do not fit together.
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
        by_field = {attribute.lstrip("_"): attribute for attribute in attributes}
        RECORDS[name] = LAYOUTS[cls] = Layout(name, cls, by_field, fields is None, is_frozen)
        return cls

    return add


class ComponentState(NamedTuple):
    """All that is saved of a built-in step or learner."""

    name: str
    parameters: dict[str, Any]
    learnt: dict[str, Any]


class SavedAsComponent:
    """What saving asks of a step or a learner. It is saved under its name in the catalogue."""

    # It is False for one that came from an untrusted file, which may then download nothing.
    trusted = True

    @classmethod
    def catalogue_name(cls) -> str | None:
        """Return the name of this very class, or None if it is a user's subclass."""
        raise NotImplementedError

    def saved_state(self) -> ComponentState | None:
        """Return its state as data, or None if it has to be pickled."""
        raise NotImplementedError


class SavedAsCatalogueEntry:
    """What saving asks of the catalogue's description of a component."""

    name: str

    def saved_fields(self) -> dict[str, Any] | None:
        """Return what describes a user's class, or None if the name alone is enough."""
        raise NotImplementedError
