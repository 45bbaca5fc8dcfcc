"""Collects operators and constants, each distinct one once, and writes those that are needed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

OPSETS = {"": 20, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = frozenset({"LabelEncoder", "OneHotEncoder", "TreeEnsemble"})

# None stands for a length that is known only when the graph runs, as that of the rows.
Shape = tuple[int | None, ...]


class NoOnnxForm(Exception):
    """Raised by predict code that cannot be traced. Its tracer may know the `part`'s name."""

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
    attributes: Mapping[str, Any]


class Graph:
    def __init__(self) -> None:
        self.inputs: dict[str, Value] = {}
        self.constants: dict[str, np.ndarray] = {}
        # In the order of their making, in which they can run.
        self.operators: list[Operator] = []
        self.maker: dict[str, Operator] = {}
        # The most cells that any value has for one row.
        self.widest = 1
        self._known: dict[Hashable, tuple[str, ...]] = {}
        self._count = 0

    def input(self, dtype: Any, shape: Shape) -> Value:
        value = Value(self._name(), np.dtype(dtype), shape)
        self.inputs[value.name] = value
        return value

    def constant(self, array: np.ndarray) -> str:
        key = _fingerprint(array)
        if key not in self._known:
            self._known[key] = (self._name(),)
            self.constants[self._known[key][0]] = array
        return self._known[key][0]

    def add(
        self, kind: str, inputs: tuple[str, ...], outputs: int, attributes: Mapping[str, Any]
    ) -> tuple[str, ...]:
        key = (kind, inputs, *((name, _fingerprint(a)) for name, a in attributes.items()))
        if key not in self._known:
            names = self._known[key] = tuple(self._name() for _ in range(outputs))
            self.operators.append(Operator(kind, inputs, names, attributes))
            self.maker.update(dict.fromkeys(names, self.operators[-1]))
        return self._known[key]

    def needed(self, outputs: Iterable[str]) -> set[str]:
        """The names of all values that `outputs` are made from."""
        names = set(outputs)
        for operator in reversed(self.operators):
            if not names.isdisjoint(operator.outputs):
                names.update(operator.inputs)
        return names

    def write(self, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> Any:
        """An `onnx.ModelProto` whose inputs and outputs have the names of these mappings' keys."""
        from onnx import helper, numpy_helper

        needed = self.needed(value.name for value in outputs.values())
        # The prefix keeps inner names apart from the given ones, whatever those are.
        prefix = "t"
        while any(name.startswith(prefix) and name[-1].isdigit() for name in [*inputs, *outputs]):
            prefix += "_"
        given = {"": ""} | {value.name: name for name, value in inputs.items()}

        def named(names: Iterable[str]) -> list[str]:
            return [given.get(name, prefix + name) for name in names]

        model = helper.make_model(
            helper.make_graph([], "autoflow", _described(inputs), _described(outputs)),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
            producer_name="autoflow",
        )
        for name, array in self.constants.items():
            if name in needed:
                model.graph.initializer.append(numpy_helper.from_array(array, prefix + name))
        for kind, reads, makes, attributes in self.operators:
            if not needed.isdisjoint(makes):
                domain = "ai.onnx.ml" if kind in _ML_OPERATORS else ""
                made = model.graph.node.add(
                    op_type=kind, domain=domain, input=named(reads), output=named(makes)
                )
                for name, attribute in attributes.items():
                    _set_attribute(made.attribute.add(name=name), attribute)
        for name, value in outputs.items():
            model.graph.node.add(op_type="Identity", input=named([value.name]), output=[name])
        return model

    def _name(self) -> str:
        self._count += 1
        return str(self._count)


def element_type(dtype: np.dtype) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(dtype)


def _described(values: Mapping[str, Value]) -> list[Any]:
    from onnx import helper

    def lengths(shape: Shape) -> Sequence[int | str | None]:
        return ["rows" if at == 0 and n is None else n for at, n in enumerate(shape)]

    return [
        helper.make_tensor_value_info(name, element_type(value.dtype), lengths(value.shape))
        for name, value in values.items()
    ]


def _set_attribute(attribute: Any, value: Any) -> None:
    """An array becomes a tensor, and a list stays a list."""
    from onnx import helper, numpy_helper

    if isinstance(value, list | tuple) and (not value or isinstance(value[0], int)):
        # onnx's own helper would check the type of each of a forest's million numbers.
        attribute.type = attribute.INTS
        attribute.ints.extend(value)
        return
    value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    attribute.CopyFrom(helper.make_attribute(attribute.name, value))


def _fingerprint(value: Any) -> Hashable:
    if not isinstance(value, np.ndarray):
        return tuple(value) if isinstance(value, list) else value
    if value.dtype == object:
        return value.shape, tuple(value.flat)
    data = value.tobytes()
    return value.dtype.str, value.shape, data if len(data) < 256 else blake2b(data).digest()
