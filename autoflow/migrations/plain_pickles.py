"""Opens what `pickle` or joblib wrote under formats 1 and 2. They do the reading, not AutoFlow.

Such a pickle names private modules and classes, many of which are gone. Its first name leads here:
either it lies in one of `old_modules/`, or it is a class that calls `begin`. All the other old
names are then put where the pickle will look for them. `finish` receives each object's state.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from autoflow.components import catalogue
from autoflow.components.base.component import Component, built_in, everything
from autoflow.components.base.step import TableStep
from autoflow.migrations.format1 import absent_libraries
from autoflow.migrations.format1.old import old_name
from autoflow.migrations.old_names import OLD_NAMES
from autoflow.saving import codec
from autoflow.saving.decoding import record_layout
from autoflow.saving.pickles import restore

_CATALOGUE_MODULE = "autoflow.components.component"
# A pickled estimator of format 1 names this module before any other that is gone.
_OUTCOME_MODULE = "autoflow.model.outcome"


def lookup_in(module: str) -> Callable[[str], Any]:
    """Return the `__getattr__` of one of `old_modules/`."""

    def lookup(name: str) -> Any:
        if (module, name) not in old_classes():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        _make_findable()
        found = old_classes()[module, name]
        is_step = isinstance(found, type) and issubclass(found, TableStep)
        return _beginning(found) if is_step or module == _OUTCOME_MODULE else found

    return lookup


def begin(blank: Any) -> None:
    """Prepare for the state of an object that `pickle` has just made."""
    _make_findable()
    if has_own_format(blank) or type(blank).__module__ == _OUTCOME_MODULE:
        absent_libraries.stand_in_while_blank(blank)


def finish(blank: Any, state: dict[str, Any]) -> None:
    """Give the object today's attributes for its old state."""
    try:
        if "autoflow_format" in state:
            restore(blank, codec.loads(state["saved"]))
        elif has_own_format(blank):
            from autoflow.migrations.format1.plain_pickles import attributes_of

            restore(blank, attributes_of(type(blank), state))
        else:
            restore(blank, state)
    finally:
        absent_libraries.withdraw(blank)


def has_own_format(value: Any) -> bool:
    """Tell whether format 2 pickled such an object as data. Others were pickled as attributes."""
    from autoflow import estimators, pipeline
    from autoflow.workflow.workflow import Workflow

    stages = pipeline.ReadTable, pipeline.Split, pipeline.Edge
    learners = pipeline.Classifier, pipeline.Regressor
    models = estimators.AutoFlowClassifier, estimators.AutoFlowRegressor, Workflow
    return isinstance(value, (TableStep, *stages, *learners, *models))


@cache
def old_classes() -> dict[tuple[str, str], Any]:
    """Return what stands for each old module and name.

    Under format 1, a class of today's only carries the old attributes until they are converted.
    """
    found: dict[tuple[str, str], Any] = {
        (_CATALOGUE_MODULE, "Component"): Component,
        (_CATALOGUE_MODULE, "built_in"): built_in,
        (_CATALOGUE_MODULE, "everything"): everything,
    }
    for module, classes in OLD_NAMES.items():
        for name, saved_name in classes.items():
            if saved_name is None:
                found[module, name] = old_name(module, name)
            elif saved_name in catalogue.BUILT_IN:
                found[module, name] = catalogue.BUILT_IN[saved_name].factory
            else:
                found[module, name] = record_layout(saved_name).cls
    return found


@cache
def _make_findable() -> None:
    for (module_name, name), found in old_classes().items():
        namespace = vars(_module(module_name))
        # One of `old_modules/` answers for itself.
        if "lookup_in" not in namespace:
            namespace.setdefault(name, found)


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return sys.modules.setdefault(name, module_from_spec(ModuleSpec(name, None)))


@cache
def _beginning(cls: Any) -> type:
    """Return a class that makes a blank `cls` for `pickle`, and calls `begin` with it."""

    def make_blank(_: type) -> Any:
        blank = cls.__new__(cls)
        begin(blank)
        return blank

    return type(cls.__name__, (), {"__new__": make_blank})
