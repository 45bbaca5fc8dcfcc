"""Inert modules for libraries that format 1 needed, and that may not be installed any more.

They exist only while `pickle` is reading an old estimator, so no other import is fooled.
"""

from __future__ import annotations

import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from weakref import WeakSet

from autoflow.migrations.format1.old import old_name

_LIBRARIES = ("skrub", "pytz")
# The objects that still wait for their state. Those of a pickle that failed vanish by themselves.
_waiting: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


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


def stand_in_while_blank(blank: Any) -> None:
    """Let the absent libraries be imported until this object has its state."""
    with _lock:
        _waiting.add(blank)
        if _FINDER not in sys.meta_path:
            sys.meta_path.append(_FINDER)


def withdraw(finished: Any) -> None:
    """Remove the import hook and its modules, unless another object is still being read."""
    with _lock:
        if _FINDER not in sys.meta_path:
            return
        for blank in list(_waiting):
            if blank is finished:
                _waiting.remove(blank)
        if _is_unpickling():
            return
        sys.meta_path.remove(_FINDER)
        for name, module in sys.modules.copy().items():
            if type(module) is _StandIn:
                del sys.modules[name]


def _is_unpickling() -> bool:
    # An inert old object has its recipe from the start.
    return any(vars(blank).keys() <= {"recipe"} for blank in list(_waiting))
