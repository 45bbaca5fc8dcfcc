"""Estimators that `pickle.dumps` or joblib wrote, and that they, not AutoFlow, are now reading."""

from __future__ import annotations

import io
from typing import Any

import cloudpickle

from autoflow.components.base.component import USER, Component
from autoflow.migrations.format1.converting import loads
from autoflow.migrations.format1.names import make_findable
from autoflow.migrations.format1.old import Old, OldName, blank, fields_of, old_name
from autoflow.migrations.format1.workflows import workflow_attributes
from autoflow.saving.pickles import PickledAsData
from autoflow.workflow.workflow import Workflow


def attributes_of(kind: type[PickledAsData], state: dict[str, Any]) -> dict[str, Any]:
    """Today's attributes for an old state. It is pickled anew, to be read like any old file."""
    names = make_findable(kind._holds)
    pickler = _UnderOldNames(file := io.BytesIO(), names)
    if kind not in names:
        pickler.dump(state)
        attributes = loads(file.getvalue(), kept=pickler.kept)
        return workflow_attributes(attributes) if issubclass(kind, Workflow) else attributes
    vars(step := blank(*names[kind], ())).update(state)
    pickler.dump(step)
    return vars(loads(file.getvalue(), kept=pickler.kept))


class _UnderOldNames(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, names: dict[Any, tuple[str, str]]) -> None:
        super().__init__(file, protocol=5)
        self.kept: list[Any] = []
        self._names = names

    def persistent_id(self, value: Any) -> int | None:
        """What has become today's already goes round the pickle."""
        is_built_in = type(value) is Component and value.role != USER
        if not is_built_in and not isinstance(value, PickledAsData):
            return None
        self.kept.append(value)
        return len(self.kept) - 1

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is OldName:
            return old_name, (value.__module__, value.__name__)
        if isinstance(value, Old):
            return blank, (kind.__module__, kind.__name__, value.recipe.args), fields_of(value)
        if (name := self._names.get(kind)) is None:
            return super().reducer_override(value)
        if isinstance(value, tuple):
            return blank, (*name, tuple(value))
        return blank, (*name, ()), dict(vars(value))
