"""NumPy's reductions and matrix products, as ONNX operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autoflow.onnx.graph import Shape
from autoflow.onnx.tracing.tensor import (
    TRACED,
    Tensor,
    as_operand,
    broadcast,
    common_type,
    int64s,
    node,
    traces,
)


def _reduced_shape(shape: Shape, axes: list[int], keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def _reduce(kind: str, x: Tensor, axis: Any, dtype: Any = None, keepdims: bool = False) -> Any:
    x = x.astype(dtype or common_type(x, 1.0 if kind == "ReduceMean" else 0))
    axes = [int(index) % x.ndim for index in np.atleast_1d(axis)]
    shape = _reduced_shape(x.shape, axes, keepdims)
    return node(kind, [x, int64s(*axes)], x.dtype, shape, keepdims=int(keepdims))


def _arg_reduce(kind: str, x: Tensor, axis: int, keepdims: bool = False) -> Any:
    shape = _reduced_shape(x.shape, [axis % x.ndim], keepdims)
    x = x.astype(common_type(x, 0))
    return node(kind, [x], np.int64, shape, axis=axis, keepdims=int(keepdims))


TRACED.update(
    {
        np.sum: partial(_reduce, "ReduceSum"),
        np.mean: partial(_reduce, "ReduceMean"),
        np.prod: partial(_reduce, "ReduceProd"),
        np.max: partial(_reduce, "ReduceMax"),
        np.min: partial(_reduce, "ReduceMin"),
        np.argmax: partial(_arg_reduce, "ArgMax"),
        np.argmin: partial(_arg_reduce, "ArgMin"),
        np.any: lambda x, axis, keepdims=False: x.astype(bool).sum(axis, keepdims=keepdims) > 0,
        np.all: lambda x, axis, keepdims=False: ~np.any(~x.astype(bool), axis, keepdims=keepdims),
    }
)


def total(terms: Sequence[Any]) -> Any:
    """Add tensors of equal shape and floating dtype in a single operator."""
    return node("Sum", terms, terms[0].dtype, terms[0].shape)


@traces(np.cumsum)
def _cumsum(x: Tensor, axis: int) -> Any:
    x = x.astype(common_type(x, 0))
    return node("CumSum", [x, np.int64(axis)], x.dtype, x.shape)


@traces(np.matmul, np.dot)
def _matmul(a: Any, b: Any) -> Any:
    dtype = common_type(a, b)
    a, b = as_operand(a, dtype), as_operand(b, dtype)
    if a.shape[-1] != b.shape[max(0, b.ndim - 2)]:
        raise ValueError(f"Matrices of the shapes {a.shape} and {b.shape} cannot be multiplied.")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
    return node("MatMul", [a, b], dtype, shape)


@traces(np.tensordot)
def _tensordot(a: Any, b: Any, axes: int) -> Any:
    if axes != 1 or b.ndim > 3 or (b.ndim == 3 and a.ndim > 1):
        raise TypeError("Of numpy.tensordot, only weighted sums can be traced. Use numpy.einsum.")
    return (a[:, None, None] * b).sum(axis=0) if b.ndim == 3 else a @ b


@traces(np.einsum)
def _einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    """The equation must have an explicit output and no ellipsis."""
    dtype = common_type(*operands)
    operands = tuple(as_operand(x, dtype) for x in operands)
    inputs, output = equation.replace(" ", "").split("->")
    lengths: dict[str, Any] = {}
    for labels, operand in zip(inputs.split(","), operands):
        lengths.update(zip(labels, operand.shape))
    return node("Einsum", operands, dtype, tuple(lengths[i] for i in output), equation=equation)
