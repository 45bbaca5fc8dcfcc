"""Searched parameters: their types, ranges, defaults and conditions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import networkx as nx

from hdl.errors import HDLError, located, nearest

TYPES = (
    "choice",
    "uniform",
    "loguniform",
    "quniform",
    "int_uniform",
    "int_loguniform",
    "int_quniform",
)
KEYS = ("_type", "_value", "_default", "_when")


@dataclass(frozen=True)
class Parameter:
    """A searched parameter.

    `values` holds the options of a choice, or (low, high), or (low, high, step). `when` maps other
    parameters to the values that they must have for this one to be set.
    """

    type: str
    values: tuple[Any, ...]
    default: Any
    when: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @property
    def is_integer(self) -> bool:
        return self.type.startswith("int_")

    @property
    def is_log(self) -> bool:
        return self.type.endswith("loguniform")

    @property
    def step(self) -> Any:
        return self.values[2] if self.type.endswith("quniform") else None

    def contains(self, value: Any) -> bool:
        if self.type == "choice":
            return value in self.values
        if not _is_number(value) or not self.values[0] <= value <= self.values[1]:
            return False
        if not self.step and not self.is_integer:
            return True
        steps = (value - self.values[0]) / (self.step or 1)
        return abs(steps - round(steps)) < 1e-8

    def applies(self, chosen: Mapping[str, Any]) -> bool:
        """Tell whether its `_when` holds for the values that were chosen so far."""
        return all(
            name in chosen and chosen[name] in required for name, required in self.when.items()
        )

    def to_dict(self) -> dict[str, Any]:
        written = {"_type": self.type, "_value": list(self.values), "_default": self.default}
        if self.when:
            written["_when"] = {name: list(required) for name, required in self.when.items()}
        return written


def parse_parameters(written: Mapping[Any, Any]) -> dict[str, Any]:
    """Turn each range into a Parameter, and leave each constant as it is."""
    parsed = {}
    for name, value in written.items():
        with located(f"parameter {name!r}"):
            if not isinstance(name, str):
                raise HDLError("a parameter's name must be a string.")
            searched = isinstance(value, Mapping) and any(str(k).startswith("_") for k in value)
            parsed[name] = _parse_parameter(value) if searched else value
    return parsed


def in_condition_order(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the same parameters, each after those that its `_when` reads."""
    if not any(isinstance(value, Parameter) and value.when for value in parameters.values()):
        return dict(parameters)
    graph = nx.DiGraph()
    graph.add_nodes_from(parameters)
    for name, parameter in parameters.items():
        if not isinstance(parameter, Parameter):
            continue
        for other, required in parameter.when.items():
            with located(f"parameter {name!r}"):
                _check_condition(other, required, parameters)
            graph.add_edge(other, name)
    if not nx.is_directed_acyclic_graph(graph):
        names = " and ".join(repr(tail) for tail, _ in nx.find_cycle(graph))
        raise HDLError(f"the `_when` conditions of {names} form a cycle. Remove one.")
    order = nx.lexicographical_topological_sort(graph, key=list(parameters).index)
    return {name: parameters[name] for name in order}


def _check_condition(other: str, required: tuple[Any, ...], parameters: Mapping[str, Any]) -> None:
    if other not in parameters:
        raise HDLError(f"`_when` reads {other!r}, which is not set. {nearest(other, parameters)}")
    source = parameters[other]
    if isinstance(source, Parameter) and not any(map(source.contains, required)):
        raise HDLError(
            f"`_when` waits for {other!r} to be in {list(required)}, which it never is. "
            + nearest(required[0], source.values)
        )


def _parse_parameter(written: Mapping[str, Any]) -> Parameter:
    for key in written:
        if key not in KEYS:
            raise HDLError(f"unknown key {key!r}. {nearest(key, KEYS)}")
    kind, values = written.get("_type"), written.get("_value")
    if not isinstance(kind, str) or kind not in TYPES:
        raise HDLError(f"unknown `_type` {kind!r}. {nearest(kind, TYPES)}")
    if not isinstance(values, list | tuple) or not values:
        raise HDLError(f"`_value` must be a list that is not empty, not {values!r}.")
    values = tuple(values) if kind == "choice" else _parse_range(kind, values)
    default = written["_default"] if "_default" in written else _middle(kind, values)
    parameter = Parameter(kind, values, default, _parse_when(written.get("_when", {})))
    if not parameter.contains(default):
        raise HDLError(f"`_default` {default!r} is not within {kind} {list(values)}.")
    return parameter


def _parse_range(kind: str, values: Any) -> tuple[Any, ...]:
    shape = ["low", "high", "step"] if kind.endswith("quniform") else ["low", "high"]
    if len(values) != len(shape) or not all(map(_is_number, values)):
        raise HDLError(f"{kind} takes the finite numbers [{', '.join(shape)}], not {values!r}.")
    if kind.startswith("int_") and any(value != int(value) for value in values):
        raise HDLError(f"{kind} takes whole numbers, not {values!r}.")
    if values[0] > values[1]:
        raise HDLError(f"low must not be above high in {values!r}. Swap them.")
    if kind.endswith("loguniform") and values[0] <= 0:
        raise HDLError(f"{kind} takes real values above 0, not exponents; got {values!r}.")
    if len(values) == 3 and values[2] <= 0:
        raise HDLError(f"the step must be above 0 in {values!r}.")
    return tuple(map(int if kind.startswith("int_") else float, values))


def _parse_when(written: Any) -> dict[str, tuple[Any, ...]]:
    if not isinstance(written, Mapping) or any(
        required in ([], ()) for required in written.values()
    ):
        raise HDLError(f"`_when` must look like {{'kernel': ['rbf']}}, not {written!r}.")
    return {
        name: tuple(required) if isinstance(required, list | tuple) else (required,)
        for name, required in written.items()
    }


def _middle(kind: str, values: tuple[Any, ...]) -> Any:
    """Return the value for an unset `_default`: the first option, or the middle of the range."""
    if kind == "choice":
        return values[0]
    low, high, *step = values
    if step:
        return low + (high - low) // step[0] // 2 * step[0]
    middle = math.sqrt(low) * math.sqrt(high) if "log" in kind else low / 2 + high / 2
    if kind.startswith("int_"):
        middle = round(middle)
    return min(max(middle, low), high)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < 1e300
