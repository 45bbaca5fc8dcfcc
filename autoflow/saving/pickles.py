"""Pickling and copying an estimator go through the format too."""

from __future__ import annotations

import inspect
from functools import cached_property
from typing import Any, ClassVar, Self

from autoflow.migrations.format1 import stand_ins
from autoflow.migrations.format1.names import make_findable
from autoflow.saving.document import FORMAT, check_format


class PickledAsData:
    """A pickle of it names its own class, and holds all else as data.

    Components have it too, and the readers need those, so it imports the readers on use.
    """

    # The packages whose classes a pickle of format 1 may hold within it.
    _holds: ClassVar[tuple[str, ...]] = ("autoflow", "hdl")

    def __new__(cls, *args: Any, **options: Any) -> Self:
        estimator = super().__new__(cls)
        # Unpickling comes here, with no arguments, before it looks for any other class.
        if not args and not options:
            make_findable(cls._holds)
            stand_ins.offer(estimator)
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        from autoflow.saving import codec

        return {"autoflow_format": FORMAT, "saved": codec.dumps(self._saved_attributes())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if check_format(state.get("autoflow_format", 1)) > 1:
            from autoflow.saving import codec

            attributes = codec.loads(state["saved"])
        else:
            from autoflow.migrations.format1.plain_pickles import attributes_of

            attributes = attributes_of(type(self), state)
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        vars(self).update(defaults | attributes)
        stand_ins.withdraw()

    def _saved_attributes(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
