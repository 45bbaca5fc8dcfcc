"""Rebuilds an object from the pickle that `PickledAsData` wrote."""

from __future__ import annotations

from typing import Any

from autoflow import downloads
from autoflow.saving import codec, lookup
from autoflow.saving.decoding import built_in_component, record_layout
from autoflow.saving.document import check_format
from autoflow.saving.pickles import COMPONENT, RECORD, restore


def unpickle(version: int, cls: tuple[str, str] | type, data: bytes, is_trusted: bool) -> Any:
    """Only `pickle` calls this. Stored pickles name it, so its name and arguments must stay.

    `is_trusted` is False for a model that `load` did not trust. Its copy downloads nothing either.
    """
    check_format(version)
    value: Any = object.__new__(cls if isinstance(cls, type) else _class_named(*cls))
    with downloads.only_if(is_trusted):
        restore(value, codec.loads(data))
    return value


unpickle.__module__ = "autoflow"


def _class_named(listed_in: str, name: str) -> Any:
    if listed_in == COMPONENT:
        return built_in_component(name).factory
    if listed_in == RECORD:
        return record_layout(name).cls
    return lookup.public(name)
