"""Reads a pickle without importing what it names, so that no class need exist any more."""

from __future__ import annotations

import builtins
import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from autoflow.migrations.format1 import trust

_REAL_BUILTINS = {"bool", "bytearray", "bytes", "complex", "float", "int", "range", "slice", "str"}
# A named tuple is pickled without its fields' names.
_TUPLE_FIELDS = {
    "autoflow.manager.table.Column": ("name", "lineage", "sources", "profile"),
    "autoflow.model.model.Member": ("trial", "folds"),
    "autoflow.search.trial.Answer": ("parameter", "value"),
    "autoflow.workflow.fitted.Node": ("id", "inputs", "step"),
    "autoflow.workflow.fitted.Packed": ("nodes", "learner_inputs", "head"),
    "autoflow.workflow.fitter.Cut": ("key", "train", "valid", "strict"),
}


@dataclass
class Recipe:
    """Records how the pickle would have made an object."""

    # What it would have called with `args`, or whose `__new__` if `is_new`. It is inert too.
    maker: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    is_new: bool = False
    state: Any = None
    appended: list[Any] = field(default_factory=list)
    assigned: list[tuple[Any, Any]] = field(default_factory=list)
    # Calls that would have finished it, as cloudpickle's functions and classes are.
    finishers: list[Old] = field(default_factory=list)


class OldName(type):
    """Stands for a class or function: one that is named, or one whose code is in the pickle."""

    recipe: Any

    def __call__(cls, *args: Any) -> Any:
        recipe = Recipe(cls, args, {})
        if cls.__module__.startswith("cloudpickle") and cls.__name__.startswith("_make_skeleton"):
            return OldName(args[1], (Old,), {"__module__": "__main__", "recipe": recipe})
        called = _made(cls, recipe)
        if cls.__module__.startswith("cloudpickle") and cls.__name__.endswith("_setstate"):
            args[0].recipe.finishers.append(called)
        return called


class Old(metaclass=OldName):
    """Holds an object as it was pickled: it has the old attributes, and none of the methods.

    Its attributes may be Old objects too. State that is no dict is in `recipe`.
    """

    def __new__(cls, *args: Any, **options: Any) -> Any:
        old = _made(cls, Recipe(cls, args, options, is_new=True))
        vars(old).update(zip(_TUPLE_FIELDS.get(name_of(old), ()), args))
        return old

    def __setstate__(self, state: Any) -> None:
        self.recipe.state = state
        if isinstance(state, dict):
            vars(self).update(state)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.recipe.assigned.append((key, value))

    def extend(self, items: Any) -> None:
        self.recipe.appended.extend(items)

    def __call__(self, *args: Any) -> Old:
        return _made(type(self), Recipe(self, args, {}))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the old {name_of(self)} has no {name!r}")

    def __repr__(self) -> str:
        return f"<old {name_of(self)}: {', '.join(fields_of(self))}>"


def name_of(old: Old | OldName) -> str:
    """Return its class's full name, such as "autoflow.components.scale.StandardScaler"."""
    kind = old if isinstance(old, OldName) else type(old)
    return f"{kind.__module__}.{kind.__name__}"


def fields_of(old: Old) -> dict[str, Any]:
    return {name: value for name, value in vars(old).items() if name != "recipe"}


def old_name(module: str, name: str) -> OldName:
    return OldName(name, (Old,), {"__module__": module, "recipe": None})


def blank(module: str, name: str, args: tuple[Any, ...]) -> Old:
    kind: Any = old_name(module, name)
    return kind.__new__(kind, *args)


def read(data: bytes, kept: Sequence[Any] = ()) -> Any:
    """Read a pickle into Old objects. Only Python's and NumPy's values come back as they were.

    The pickle may refer to the items of `kept` by position, as persistent ids.
    """
    return _Unpickler(data, kept).load()


def _made(kind: type, recipe: Recipe) -> Old:
    old: Old = object.__new__(kind)
    old.recipe = recipe  # type: ignore[attr-defined]
    return old


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, kept: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._kept = kept

    def persistent_load(self, position: int) -> Any:
        return self._kept[position]

    def find_class(self, module: str, name: str) -> Any:
        if module == "builtins" and name in _REAL_BUILTINS:
            return getattr(builtins, name)
        if module.partition(".")[0] in ("numpy", "_codecs") or module == __name__:
            trust.check_may_import(f"{module}.{name}")
            return super().find_class(module, name)
        return old_name(module, name)
