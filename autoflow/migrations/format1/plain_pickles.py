"""Converts the state that `pickle` or joblib has read for an estimator of format 1."""

from __future__ import annotations

import io
from functools import cache
from typing import Any

import cloudpickle

from autoflow.components.base.component import USER, Component
from autoflow.components.base.step import TableStep
from autoflow.migrations.format1.converting import CONVERTERS, import_converters, loads
from autoflow.migrations.format1.old import Old, OldName, blank, fields_of, old_name
from autoflow.migrations.format1.workflows import workflow_attributes
from autoflow.migrations.plain_pickles import has_own_format, old_classes
from autoflow.workflow.workflow import Workflow


def attributes_of(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes. The state is pickled anew, to be read like any old file."""
    pickler = _UnderOldNames(file := io.BytesIO())
    if issubclass(kind, TableStep) and kind in _format1_names():
        step = blank(*_format1_names()[kind], ())
        vars(step).update(state)
        pickler.dump(step)
        return vars(loads(file.getvalue(), kept=pickler.kept))
    pickler.dump(state)
    attributes = loads(file.getvalue(), kept=pickler.kept)
    return workflow_attributes(attributes) if issubclass(kind, Workflow) else attributes


@cache
def _format1_names() -> dict[Any, tuple[str, str]]:
    """Return the module and name that each of today's classes had under format 1."""
    import_converters()
    return {cls: name for name, cls in old_classes().items() if ".".join(name) in CONVERTERS}


class _UnderOldNames(cloudpickle.Pickler):
    """Writes objects of today's classes, which carry old attributes, under their old names."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.kept: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        """Keep what is already converted out of the pickle."""
        is_built_in = type(value) is Component and value.role != USER
        if not is_built_in and not (hasattr(type(value), "fit") and has_own_format(value)):
            return None
        self.kept.append(value)
        return len(self.kept) - 1

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is OldName:
            return old_name, (value.__module__, value.__name__)
        if isinstance(value, Old):
            return blank, (kind.__module__, kind.__name__, value.recipe.args), fields_of(value)
        if (name := _format1_names().get(kind)) is None:
            return super().reducer_override(value)
        if isinstance(value, tuple):
            return blank, (*name, tuple(value))
        return blank, (*name, ()), dict(vars(value))
