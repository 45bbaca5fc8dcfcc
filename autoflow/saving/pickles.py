"""Makes `pickle`, joblib and `copy.deepcopy` write an object in the format of saved files."""

from __future__ import annotations

import inspect
from functools import cache, cached_property
from typing import Any, Self

from autoflow.records import LAYOUTS, SavedAsComponent
from autoflow.saving import lookup
from autoflow.saving.document import FORMAT
from autoflow.saving.encoding import Encoder

# A pickle says in which list its class is named: `autoflow.__all__`, the catalogue or the records.
PUBLIC, COMPONENT, RECORD = "public", "component", "record"


class PickledAsData:
    """A pickle of it names only `autoflow.unpickle`, and holds the rest as data.

    So the class can move or be renamed, and its pickles still open.
    """

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        encoder = Encoder()
        data = encoder.document(self._pickled_attributes()).to_bytes()
        return lookup.public("unpickle"), (FORMAT, _name_of(type(self)), data, encoder.is_trusted)

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(self._without_caches(vars(self)))
        return copy

    def _pickled_attributes(self) -> dict[str, Any]:
        state: Any = self.__getstate__()
        return self._without_caches(state or {})

    def _without_caches(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in attributes.items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    # Pickles of formats 1 and 2 name the class itself, and so call the next two methods.

    def __new__(cls, *args: Any, **options: Any) -> Self:
        blank = super().__new__(cls)
        # Only `pickle` makes an object without the arguments that its constructor needs.
        if not args and not options and _needs_arguments(cls.__init__):
            lookup.migration("plain_pickles").begin(blank)
        return blank

    def __setstate__(self, state: dict[str, Any]) -> None:
        lookup.migration("plain_pickles").finish(self, state)


def restore(blank: Any, attributes: dict[str, Any]) -> None:
    """Give an object its attributes. A parameter that is newer than they are gets its default."""
    parameters = inspect.signature(type(blank).__init__).parameters.values()
    is_estimator = hasattr(blank, "get_params")
    defaults = {p.name: p.default for p in parameters if is_estimator and p.default is not p.empty}
    vars(blank).update(defaults | attributes)


def _name_of(cls: type) -> tuple[str, str] | type:
    """A user's subclass and the classes of `autoflow.pipeline` are left for `pickle` to name."""
    if issubclass(cls, SavedAsComponent) and (name := cls.catalogue_name()):
        return COMPONENT, name
    if cls in LAYOUTS:
        return RECORD, LAYOUTS[cls].name
    if name := lookup.public_name(cls):
        return PUBLIC, name
    return cls


@cache
def _needs_arguments(constructor: Any) -> bool:
    try:
        inspect.signature(constructor).bind(None)
    except TypeError:
        return True
    return False
