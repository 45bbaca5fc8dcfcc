"""NumPy's elementwise functions, as ONNX operators."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from autoflow.onnx.tracing.tensor import (
    TRACED,
    Tensor,
    as_operand,
    broadcast,
    common_type,
    node,
    traces,
)

_ARITHMETIC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
}
_ON_FLOATS = {
    np.divide: "Div",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.floor: "Floor",
    np.ceil: "Ceil",
    np.rint: "Round",
    np.reciprocal: "Reciprocal",
}
_COMPARISONS = {
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}
_LOGIC = {np.logical_and: "And", np.logical_or: "Or", np.logical_xor: "Xor", np.logical_not: "Not"}
_BITS = {np.bitwise_and: "And", np.bitwise_or: "Or", np.bitwise_xor: "Xor", np.invert: "Not"}


def _apply(kind: str, operands: Any, dtype: Any, result: Any = None, **attributes: Any) -> Any:
    operands = [as_operand(x, dtype) for x in operands]
    shape = broadcast(*(x.shape for x in operands))
    return node(kind, operands, result or dtype, shape, **attributes)


def _arithmetic(kind: str, *operands: Any) -> Any:
    return _apply(kind, operands, common_type(*operands))


def _on_floats(kind: str, *operands: Any) -> Any:
    return _apply(kind, operands, common_type(*operands, 1.0))


def _comparison(kind: str, *operands: Any) -> Any:
    return _apply(kind, operands, common_type(*operands), bool)


def _logic(kind: str, *operands: Any) -> Any:
    return _apply(kind, operands, bool)


def _bits(kind: str, *operands: Any) -> Any:
    dtype = common_type(*operands)
    return _apply(kind if dtype.kind == "b" else f"Bitwise{kind}", operands, dtype)


for _family, _trace in (
    (_ARITHMETIC, _arithmetic),
    (_ON_FLOATS, _on_floats),
    (_COMPARISONS, _comparison),
    (_LOGIC, _logic),
    (_BITS, _bits),
):
    TRACED.update({ufunc: partial(_trace, kind) for ufunc, kind in _family.items()})

TRACED.update(
    {
        np.not_equal: lambda a, b: ~np.equal(a, b),
        np.positive: lambda x: x,
        np.square: lambda x: x * x,
        np.log1p: lambda x: np.log(1 + x.astype(float)).astype(common_type(x, 1.0)),
        np.expm1: lambda x: (np.exp(x.astype(float)) - 1).astype(common_type(x, 1.0)),
        # Older runtimes have no cosine in double precision.
        np.cos: lambda x: np.sin(x + np.pi / 2),
        np.hypot: lambda a, b: np.sqrt(a * a + b * b),
        np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-np.abs(a - b))),
        np.isfinite: lambda x: np.abs(x) < np.inf,
        np.isinf: lambda x: np.abs(x) == np.inf,
        np.astype: lambda x, dtype, copy=True: x.astype(dtype),
    }
)


@traces(np.maximum)
def _maximum(a: Any, b: Any) -> Any:
    if _is_scalar(b) and b == 0 and common_type(a, b) == np.float32:
        return _apply("Relu", [a], np.float32)
    return _arithmetic("Max", a, b)


def _is_scalar(x: Any) -> bool:
    return isinstance(x, int | float | np.number)


@traces(np.isnan)
def _isnan(x: Any) -> Any:
    return _apply("IsNaN", [x], common_type(x, 1.0), bool)


@traces(np.power)
def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int) and exponent == 2:
        return base * base
    return _arithmetic("Pow", base, exponent)


@traces(np.remainder)
def _remainder(a: Any, b: Any) -> Any:
    if common_type(a, b).kind != "f":
        return _arithmetic("Mod", a, b)
    remainder, has_wrong_sign = _fmod(a, b)
    return np.where(has_wrong_sign, remainder + b, remainder)


@traces(np.floor_divide)
def _floor_divide(a: Any, b: Any) -> Any:
    if common_type(a, b).kind != "f":
        # ONNX's integer division rounds towards zero.
        return _arithmetic("Div", a - a % b, b)
    # This is not floor(a / b): 1.0 / 0.1 is rounded to 10, though 0.1 fits only 9 times.
    remainder, has_wrong_sign = _fmod(a, b)
    quotient = (a - remainder) / b
    quotient = np.where(has_wrong_sign, quotient - 1, quotient)
    whole = np.floor(quotient)
    return np.where(np.equal(b, 0), a / b, np.where(quotient - whole > 0.5, whole + 1, whole))


def _fmod(a: Any, b: Any) -> tuple[Any, Any]:
    """Return C's exact remainder, and whether its sign differs from that of the divisor."""
    remainder = _apply("Mod", [a, b], common_type(a, b), fmod=1)
    return remainder, (remainder != 0) & ((remainder < 0) != np.less(b, 0))


@traces(np.round)
def _round(x: Any, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


@traces(np.where)
def _where(condition: Any, yes: Any, no: Any) -> Any:
    dtype, condition = common_type(yes, no), as_operand(condition, bool)
    if dtype.kind == "b":
        return (condition & yes) | (~condition & no)
    tests_for_nan = isinstance(no, Tensor) and isinstance(condition, Tensor)
    tests_for_nan = tests_for_nan and condition.source("IsNaN") == no.name
    if tests_for_nan and _is_scalar(yes) and dtype == no.dtype == np.float32:
        # Imputer takes one pass over the values, and Where takes three.
        attributes = {"replaced_value_float": np.nan, "imputed_value_floats": [float(yes)]}
        return node("Imputer", [no], dtype, no.shape, **attributes)
    operands = [condition, as_operand(yes, dtype), as_operand(no, dtype)]
    return node("Where", operands, dtype, broadcast(*(x.shape for x in operands)))


@traces(np.clip)
def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@traces(np.nan_to_num)
def _nan_to_num(x: Any, nan: float = 0.0) -> Any:
    """Replace only NaN, since tables hold no infinities."""
    return np.where(np.isnan(x), nan, x)
