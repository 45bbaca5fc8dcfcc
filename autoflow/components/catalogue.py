"""All components by name, built in or registered, and the one way to build them."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from autoflow import components
from autoflow.components.base.component import BUILT_IN, DENSE, FORESTS, USER, Component
from autoflow.manager.table import NUMBER
from hdl.candidates import Step
from hdl.errors import HDLError, located, nearest
from hdl.parameters import in_condition_order, parse_parameters

# Importing a family adds it to BUILT_IN.
for _module in pkgutil.walk_packages(components.__path__[:1], f"{components.__name__}."):
    importlib.import_module(_module.name)

ALIASES = {"operate.merge": "operate.keep_going"}
_registered: dict[str, Component] = {}


def register(name: str, cls: type, space: Mapping[str, Any] | None = None) -> None:
    """Make a scikit-learn transformer or estimator a candidate by name.

    Parameters
    ----------
    name : str
        How spaces refer to it. Registering a name again replaces its class.
    cls : class
        It may be defined anywhere, a notebook included.
    space : dict, optional
        Its parameters as in HDL: constants, or ranges to search.

    Examples
    --------
    >>> from sklearn.svm import SVR
    >>> register("svr", SVR, {"C": {"_type": "loguniform", "_value": [0.1, 100], "_default": 1}})
    """
    if not isinstance(name, str) or not name or name != name.strip() or "|" in name:
        raise ValueError(f"A component's name is a string with no '|', not {name!r}.")
    if name in BUILT_IN or name in ALIASES:
        raise ValueError(f"{name!r} is a built-in component. Choose another name.")
    if not isinstance(cls, type) or not hasattr(cls, "fit"):
        raise ValueError(f"register takes a class with a fit method, not {cls!r}.")
    if not isinstance(space, Mapping | None):
        raise ValueError(f"`space` is a dict of parameters, not {space!r}.")
    with located(f"register({name!r})"):
        check_names(cls, in_condition_order(parse_parameters(space or {})))
    _registered[name] = _foreign(name, cls, dict(space or {}))


def find(step: Step) -> Component:
    if step.instance is not None:
        return _foreign(step.name, step.instance, {})
    known = BUILT_IN | _registered
    name = ALIASES.get(step.name, step.name)
    if name not in known:
        raise HDLError(f"unknown component {name!r}. {nearest(name, known)}")
    return known[name]


def registered_name(instance: Any) -> str | None:
    return next((n for n, c in reversed(_registered.items()) if c.factory is type(instance)), None)


def check_names(maker: Any, parameters: Mapping[str, Any]) -> None:
    """`maker` is a class or an instance."""
    accepted: Mapping[str, Any]
    if isinstance(maker, type):
        accepted = inspect.signature(maker).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            return
    else:
        accepted = maker.get_params() if hasattr(maker, "get_params") else {}
    for name in parameters:
        if name not in accepted:
            raise HDLError(f"unknown parameter {name!r}. {nearest(name, accepted)}")


def build(step: Step) -> Any:
    """The unfitted object of a step whose parameters are all constants."""
    if step.instance is None:
        return step.component.factory(**step.parameters)
    estimator = clone(step.instance, safe=False)
    return estimator.set_params(**step.parameters) if step.parameters else estimator


def _foreign(name: str, maker: Any, space: Mapping[str, Any]) -> Component:
    try:
        instance = maker() if isinstance(maker, type) else maker
        accepts_missing = instance.__sklearn_tags__().input_tags.allow_nan
    except (AttributeError, TypeError):
        accepts_missing = False
    return Component(
        name,
        USER,
        maker if isinstance(maker, type) else type(maker),
        space,
        emits=NUMBER,
        reads_target=True,
        family=FORESTS if accepts_missing else DENSE,
        accepts_gaps=accepts_missing,
    )
