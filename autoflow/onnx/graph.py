"""A graph under construction. It holds each distinct operator and constant only once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from autoflow.onnx import writer

# None is a length that is known only when the graph runs, such as the number of rows.
Shape = tuple[int | None, ...]


class NoOnnxForm(Exception):
    """Raised by predict code that cannot be traced. `part` names the step, if that is known."""

    def __init__(self, reason: str = "", part: str = "") -> None:
        super().__init__(reason)
        self.reason, self.part = reason, part


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    shape: Shape


class Operator(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[bytes, ...]


class Graph:
    def __init__(self) -> None:
        self.inputs: dict[str, Value] = {}
        self.constants: dict[str, np.ndarray] = {}
        # They are in the order of their creation, which is an order in which they can run.
        self.operators: list[Operator] = []
        # This is the largest number of elements that any value has for one row.
        self.widest = 1
        self.producer: dict[str, Operator] = {}
        self._memo: dict[Hashable, tuple[str, ...]] = {}
        self._count = 0

    def input(self, dtype: Any, shape: Shape) -> Value:
        value = Value(self._name(), np.dtype(dtype), shape)
        self.inputs[value.name] = value
        return value

    def constant(self, array: np.ndarray) -> str:
        """Add a constant unless an equal one exists, and return its name."""
        key = _fingerprint(array)
        if key not in self._memo:
            self._memo[key] = (self._name(),)
            self.constants[self._memo[key][0]] = array
        return self._memo[key][0]

    def add(
        self, kind: str, inputs: tuple[str, ...], outputs: int, attributes: Mapping[str, Any]
    ) -> tuple[str, ...]:
        """Add an operator unless an equal one exists, and return the names of its outputs."""
        serialized = tuple(writer.attribute(name, value) for name, value in attributes.items())
        key = (kind, inputs, outputs, serialized)
        if key not in self._memo:
            names = self._memo[key] = tuple(self._name() for _ in range(outputs))
            self.operators.append(Operator(kind, inputs, names, serialized))
            self.producer[names[0]] = self.operators[-1]
        return self._memo[key]

    def needed(self, outputs: Iterable[str]) -> set[str]:
        """Return the names of all values that `outputs` depend on, and their own."""
        names = set(outputs)
        for operator in reversed(self.operators):
            if not names.isdisjoint(operator.outputs):
                names.update(operator.inputs)
        return names

    def write(
        self,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        metadata: Mapping[str, str] | None = None,
    ) -> bytes:
        """Return an ONNX file whose inputs and outputs are named by these mappings' keys."""
        # The prefix keeps the names of inner values apart from the given ones, whatever those are.
        prefix = "t"
        while any(name.startswith(prefix) and name[-1].isdigit() for name in [*inputs, *outputs]):
            prefix += "_"
        return writer.model(self._serialize(inputs, outputs, prefix, "rows"), metadata or {})

    def subgraph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> writer.Subgraph:
        """Return this graph as an attribute of another graph's operator, such as a loop's body."""
        prefix = "autoflow.subgraph."
        named_inputs = {f"{prefix}input{index}": value for index, value in enumerate(inputs)}
        named_outputs = {f"{prefix}output{index}": value for index, value in enumerate(outputs)}
        return writer.Subgraph(self._serialize(named_inputs, named_outputs, prefix, ""))

    def _serialize(
        self, inputs: Mapping[str, Value], outputs: Mapping[str, Value], prefix: str, rows: str
    ) -> bytes:
        """Write what the outputs need. `rows` is the name of the first axis's unknown length."""
        needed = self.needed(value.name for value in outputs.values())
        # An empty name stands for an optional input that is left out.
        public = {"": ""} | {value.name: name for name, value in inputs.items()}

        def named(names: Iterable[str]) -> list[str]:
            return [public.get(name, prefix + name) for name in names]

        nodes = [
            writer.node(op.kind, named(op.inputs), named(op.outputs), op.attributes)
            for op in self.operators
            if not needed.isdisjoint(op.outputs)
        ]
        nodes += [writer.node("Identity", named([v.name]), [name]) for name, v in outputs.items()]
        constants = ((name, array) for name, array in self.constants.items() if name in needed)
        return writer.graph(
            nodes,
            (writer.tensor(array, prefix + name) for name, array in constants),
            (writer.value_info(name, v.dtype, v.shape, rows) for name, v in inputs.items()),
            (writer.value_info(name, v.dtype, v.shape, rows) for name, v in outputs.items()),
        )

    def _name(self) -> str:
        self._count += 1
        return str(self._count)


def _fingerprint(array: np.ndarray) -> Hashable:
    if array.dtype == object:
        return array.shape, tuple(array.flat)
    data = array.tobytes()
    return array.dtype, array.shape, data if len(data) < 256 else sha256(data).digest()
