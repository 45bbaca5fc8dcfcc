"""An array that is not computed yet. NumPy's functions on it add operators to a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autoflow.onnx.graph import Graph, Shape, Value
from autoflow.onnx.writer import ELEMENT_TYPE

Function = TypeVar("Function", bound=Callable[..., Any])

# This maps each of NumPy's functions to its implementation for tensors.
TRACED: dict[Any, Callable[..., Any]] = {}


def traces(*functions: Any) -> Callable[[Function], Function]:
    """Register the decorated function as the implementation of these NumPy functions."""

    def add(traced: Function) -> Function:
        TRACED.update(dict.fromkeys(functions, traced))
        return traced

    return add


def _method(function: Any) -> Any:
    return lambda self, *args, **options: TRACED[function](self, *args, **options)


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Strings have the dtype `object`, and the number of rows is None."""

    __slots__ = ("dtype", "graph", "name", "shape")

    def __init__(self, graph: Graph, value: Value) -> None:
        self.graph = graph
        self.name, self.dtype, self.shape = value
        graph.widest = max(graph.widest, math.prod(filter(None, self.shape)))

    @classmethod
    def input(cls, graph: Graph, dtype: Any, *lengths: int) -> Tensor:
        """Add an input of the shape (n_rows, *lengths) to the graph."""
        return cls(graph, graph.input(dtype, (None, *lengths)))

    @property
    def value(self) -> Value:
        return Value(self.name, self.dtype, self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def source(self, kind: str) -> str | None:
        """If an operator of this `kind` produced the tensor, return its first input's name."""
        producer = self.graph.producer.get(self.name)
        return producer.inputs[0] if producer and producer.kind == kind else None

    def astype(self, dtype: Any, copy: bool = True) -> Tensor:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        return node("Cast", [self], dtype, self.shape, to=ELEMENT_TYPE[dtype])

    def reshape(self, *shape: Any) -> Tensor:
        return TRACED[np.reshape](self, shape[0] if isinstance(shape[0], tuple | list) else shape)

    def transpose(self, *axes: Any) -> Tensor:
        return TRACED[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    __getitem__ = _method("index")
    all, any = _method(np.all), _method(np.any)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    max, min = _method(np.max), _method(np.min)
    mean, sum, prod = _method(np.mean), _method(np.sum), _method(np.prod)
    clip, cumsum, round = _method(np.clip), _method(np.cumsum), _method(np.round)
    ravel, repeat, squeeze = _method(np.ravel), _method(np.repeat), _method(np.squeeze)
    swapaxes, take = _method(np.swapaxes), _method(np.take)

    # A tensor never changes, so `x += 1` makes a new one.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc not in TRACED or method != "__call__" or options:
            raise TypeError(f"{ufunc.__name__}.{method} with {[*options]} cannot be traced.")
        return TRACED[ufunc](*operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in TRACED:
            raise TypeError(f"numpy.{function.__name__} cannot be traced.")
        return TRACED[function](*args, **options)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A tensor has no values yet. To index an array by one, use onnx.take.")

    def __bool__(self) -> NoReturn:
        raise TypeError("A tensor has no values to branch on. Use numpy.where.")

    def __len__(self) -> int:
        if self.shape[0] is None:
            raise TypeError("The number of rows is not known yet. Use -1, or onnx.per_row.")
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape})"


def nodes(
    kind: str, inputs: Sequence[Any], outputs: Sequence[tuple[Any, Shape]], /, **attributes: Any
) -> list[Tensor]:
    """Add any ONNX operator, given each output's dtype and shape.

    Inputs are tensors, arrays, or None for one that is left out. An attribute that is an array
    becomes an ONNX tensor, so give a list or `Ints` where the operator wants a list.
    """
    graph = next(operand.graph for operand in inputs if isinstance(operand, Tensor))

    def name_of(operand: Any) -> str:
        if operand is None:
            return ""
        return operand.name if isinstance(operand, Tensor) else graph.constant(as_operand(operand))

    names = graph.add(kind, tuple(map(name_of, inputs)), len(outputs), attributes)
    return [
        Tensor(graph, Value(name, np.dtype(dtype), tuple(shape)))
        for name, (dtype, shape) in zip(names, outputs)
    ]


def node(kind: str, inputs: Sequence[Any], dtype: Any, shape: Shape, /, **attributes: Any) -> Any:
    """Add an operator with one output, as `nodes` does."""
    return nodes(kind, inputs, [(dtype, shape)], **attributes)[0]


def as_operand(x: Any, dtype: Any = None) -> Any:
    if isinstance(x, Tensor):
        return x if dtype is None else x.astype(dtype)
    array = np.asarray(x, dtype)
    return array.astype(object) if array.dtype.kind in "UT" else array


def int64s(*values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def common_type(*operands: Any) -> np.dtype:
    """Return NumPy's result type, widened to one that ONNX Runtime has kernels for."""
    # Python's own numbers adapt to the other operands' types.
    types = (x if type(x) in (bool, int, float) else as_operand(x).dtype for x in operands)
    dtype = np.result_type(*types)
    if dtype.kind in "iu":
        return np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def broadcast(*shapes: Shape) -> Shape:
    depth = max(map(len, shapes))
    result = []
    for lengths in zip(*((1,) * (depth - len(shape)) + shape for shape in shapes)):
        longer = set(lengths) - {1}
        if len(longer) > 1:
            raise ValueError(f"The shapes {shapes} do not broadcast.")
        result.append(longer.pop() if longer else 1)
    return tuple(result)
