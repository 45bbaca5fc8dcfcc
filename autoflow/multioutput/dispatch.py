"""Sends the calls of an estimator that was fitted to several targets to `SeveralTargets`."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from autoflow.multioutput.methods import SeveralTargets
from autoflow.multioutput.outcome import TargetsSearch

Class = TypeVar("Class", bound=type)


def takes_several_targets(cls: Class) -> Class:
    """Let each method and property of `SeveralTargets` stand in for the class's own of that name.

    The class still shows its own signatures and docstrings, and one target runs only its own code.
    """
    for name in dir(SeveralTargets):
        own = inspect.getattr_static(cls, name, None)
        if own is not None and not name.startswith("__"):
            switch = _PropertySwitch if isinstance(own, property) else _Switch
            setattr(cls, name, switch(name, own))
    return cls


def has_several_targets(estimator: Any) -> bool:
    return isinstance(vars(estimator).get("_record"), TargetsSearch)


class _Switch:
    def __init__(self, name: str, for_one: Any) -> None:
        self._name, self._for_one, self.__doc__ = name, for_one, for_one.__doc__

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is not None and has_several_targets(estimator):
            return getattr(SeveralTargets(estimator), self._name)
        return self._for_one.__get__(estimator, owner)


class _PropertySwitch(_Switch):
    def __set__(self, estimator: Any, value: Any) -> None:
        if has_several_targets(estimator):
            setattr(SeveralTargets(estimator), self._name, value)
        else:
            self._for_one.__set__(estimator, value)
