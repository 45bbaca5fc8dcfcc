"""Turns inert old objects into today's. AutoFlow's have converters, and users' are unpickled."""

from __future__ import annotations

import dataclasses
import importlib
import opcode
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from types import CodeType
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from autoflow.components import catalogue
from autoflow.migrations import format1
from autoflow.migrations.format1 import trust
from autoflow.migrations.format1.old import Old, OldName, fields_of, name_of, read
from autoflow.records import LAYOUTS
from autoflow.saving import user_objects
from autoflow.saving.document import Unreadable

Converter = TypeVar("Converter", bound=Callable[[Any], Any])

CONVERTERS: dict[str, Callable[[Any], Any]] = {}


class _Conversion(NamedTuple):
    # It maps the id of each value that was met to that value and to what became of it.
    done: dict[int, tuple[Any, Any]]
    # The version of Python that wrote the pickle, if that is known.
    python: str | None


_conversion: ContextVar[_Conversion] = ContextVar("format 1")


def converter(*names: str) -> Callable[[Converter], Converter]:
    """Register a function from an Old object of one of these full class names to today's."""

    def add(function: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, function))
        return function

    return add


def same_fields(name: str, cls: type) -> None:
    """Register a record that has only gained fields with defaults, or lost some."""
    CONVERTERS[name] = lambda old: as_record(old, cls)


def loads(data: bytes, python: str | None = None, kept: Sequence[Any] = ()) -> Any:
    """Return what a pickle held, in today's classes. Users' objects in it run their code."""
    import_converters()
    token = _conversion.set(_Conversion({}, python))
    try:
        return convert(read(data, kept))
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error
    finally:
        _conversion.reset(token)


def convert(value: Any) -> Any:
    """Return today's form of a value and of all that it holds. Shared objects stay shared."""
    kind, done = type(value), _conversion.get().done
    if id(value) in done:
        return done[id(value)][1]
    if kind in (tuple, set, frozenset):
        return kind(map(convert, value))
    # Users' objects may refer back to a list or a dict, so it is remembered before it is filled.
    if kind is list:
        items = _remembered(value, [])
        items.extend(map(convert, value))
        return items
    if kind is dict:
        pairs = _remembered(value, {})
        pairs.update((convert(key), convert(item)) for key, item in value.items())
        return pairs
    if kind is np.ndarray and value.dtype == object:
        cells = np.fromiter(map(convert, value.flat), object, value.size)
        return _remembered(value, cells.reshape(value.shape))
    if isinstance(value, Old) and name_of(value) in CONVERTERS:
        return _remembered(value, CONVERTERS[name_of(value)](value))
    if isinstance(value, Old) and name_of(value).startswith(("autoflow.", "hdl.")):
        raise Unreadable(f"It holds a {name_of(value)}, which no release has saved.")
    if isinstance(value, Old | OldName):
        try:
            return _unpickled(value)
        except Unreadable:
            raise
        except Exception as error:
            raise user_objects.cannot_unpickle(name_of(value), error) from error
    return value


def as_component(old: Old, name: str, /, **learnt: Any) -> Any:
    """Build the component `name` with the old one's parameters.

    It gets the attributes in `learnt`. The others that it declares are converted from the old one.
    """
    factory, held = catalogue.BUILT_IN[name].factory, fields_of(old)
    parameters = (field.name for field in dataclasses.fields(factory))
    component = factory(**_converted_fields(held, parameters, {}))
    vars(component).update(_converted_fields(held, factory.all_learnt(), learnt) | learnt)
    return component


def as_record(old: Old, cls: type, /, **changes: Any) -> Any:
    """Build a record with the fields in `changes`. The others are converted from the old one."""
    layout = LAYOUTS[cls]
    held = _converted_fields(fields_of(old), layout.attributes.values(), changes) | changes
    return layout.build({name.lstrip("_"): value for name, value in held.items()})


def _converted_fields(
    held: Mapping[str, Any], names: Any, changed: Mapping[str, Any]
) -> dict[str, Any]:
    return {name: convert(held[name]) for name in names if name in held and name not in changed}


def _remembered(old: Any, new: Any) -> Any:
    _conversion.get().done[id(old)] = old, new
    return new


def _unpickled(old: Any) -> Any:
    """Make a user's object as `pickle` would have, from its recipe."""
    recipe, conversion = old.recipe, _conversion.get()
    if name_of(old) == "builtins.getattr" and not trust.is_trusted():
        return ZoneInfo(recipe.args[0])  # Of plain values, only a time zone is pickled so.
    trust.check_may_import(name_of(old))
    if recipe is None:
        found = pkgutil.resolve_name(f"{old.__module__}:{old.__name__}")
        if isinstance(found, OldName):  # It stands in for a library that is not installed.
            raise ModuleNotFoundError(f"No module named {old.__module__!r}")
        return found
    maker, args, options = convert((recipe.maker, recipe.args, recipe.options))
    if id(old) in conversion.done:  # One of its arguments refers back to it.
        return conversion.done[id(old)][1]
    if maker is CodeType:
        # A store does not say which Python wrote it, but later ones number their opcodes anew.
        guess = None if opcode.opmap["RESUME"] in args[6][::2] else "3.11 or 3.12"
        user_objects.check_python(conversion.python or guess, args[12])
    made = _remembered(
        old, maker.__new__(maker, *args, **options) if recipe.is_new else maker(*args)
    )
    for item in recipe.appended:
        made.append(convert(item))
    for key, item in recipe.assigned:
        made[convert(key)] = convert(item)
    if recipe.state is not None:
        _set_state(made, convert(recipe.state))
    convert(recipe.finishers)
    return made


def _set_state(made: Any, state: Any) -> None:
    if hasattr(made, "__setstate__"):
        made.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(made).update(attributes)
    for name, value in (slots or {}).items():
        setattr(made, name, value)


@cache
def import_converters() -> None:
    for module in pkgutil.iter_modules(format1.__path__):
        importlib.import_module(f"{format1.__name__}.{module.name}")
