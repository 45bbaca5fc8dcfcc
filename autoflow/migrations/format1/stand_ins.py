"""Inert modules for libraries that format 1 needed, and that may not be installed any more.

They exist only while `pickle.loads` is reading an estimator, so no other import is fooled.
"""

from __future__ import annotations

import inspect
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from weakref import WeakSet

from autoflow.migrations.format1.old import old_name

_LIBRARIES = ("skrub", "pytz")
_made: WeakSet[Any] = WeakSet()


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return old_name(self.__name__, name)


class _Finder:
    """It is asked last, so a library that is installed comes first."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name.partition(".")[0] in _LIBRARIES and _is_unpickling():
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


_FINDER = _Finder()


def offer(estimator: Any) -> None:
    """For as long as the estimator has neither its parameters nor its state."""
    _made.add(estimator)
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)


def withdraw() -> None:
    if not _is_unpickling():
        for name in [name for name, it in sys.modules.copy().items() if type(it) is _StandIn]:
            del sys.modules[name]


def _is_unpickling() -> bool:
    return any(not vars(it) and inspect.signature(type(it)).parameters for it in list(_made))
