"""A formula's arithmetic as a tree of data, which is computed without running any code from it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from autoflow import onnx
from autoflow.records import record

COLUMN, CONSTANT = "column", "constant"


def _standardized(x: Any, center: Any, scale: Any) -> Any:
    return (x - center) / scale


def _polynomials(x: Any, shifts: np.ndarray, pulls: np.ndarray, sizes: np.ndarray) -> Any:
    """Orthogonal polynomials by their recurrence: p[n + 1] = (x - shift) p[n] - pull p[n - 1]."""
    made = [0.0, 1.0]
    for shift, pull in zip(shifts.tolist(), pulls.tolist()):
        made.append((x - shift) * made[-1] - pull * made[-2])
    return np.hstack(made[2:]) / sizes


def _b_splines(x: Any, knots: np.ndarray, degree: int, first: int, beyond: str) -> Any:
    """A B-spline basis, by the recursion of Cox and de Boor."""
    held = x if beyond == "extend" else np.clip(x, knots[0], knots[-1])
    starts, ends = knots[:-1].copy(), knots[1:].copy()
    starts[degree], ends[-degree - 1] = -np.inf, np.inf
    basis = ((held >= starts) & (held < ends)).astype(float)
    for order in range(1, degree + 1):
        spans = knots[order:] - knots[:-order]
        rise = (held - knots[:-order]) * np.divide(1, spans, np.zeros(len(spans)), where=spans > 0)
        basis = rise[:, :-1] * basis[:, :-1] + (1 - rise[:, 1:]) * basis[:, 1:]
    return _bounded(x, basis[:, first:], knots, beyond)


def _cubics(x: Any, knots: np.ndarray, pieces: np.ndarray, cyclic: bool, beyond: str) -> Any:
    """Piecewise cubics. `pieces` has the shape (piece, power, output).

    The first piece lies below the knots, and the last one above them.
    """
    low, high = knots[0], knots[-1]
    held = x if beyond == "extend" else np.clip(x, low, high)
    if cyclic:
        held = low + (held - low) % (high - low)
    piece = np.searchsorted(knots, held[:, 0], side="right")
    offset = held - onnx.take(np.append(low, knots), piece)[:, None]
    values = 0.0
    for power in reversed(range(pieces.shape[1])):
        values = values * offset + onnx.take(pieces[:, power], piece)
    return _bounded(x, values, knots, beyond)


def _bounded(x: Any, values: Any, knots: np.ndarray, beyond: str) -> Any:
    if beyond in ("na", "zero"):
        values = np.where(
            (x < knots[0]) | (x > knots[-1]), 0.0 if beyond == "zero" else np.nan, values
        )
    return np.where(np.isnan(x), np.nan, values)


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if function is np.add and all(map(is_text, operands)):
            if any(isinstance(x, onnx.Tensor) for x in operands):
                raise onnx.NoOnnxForm("its formula joins strings")
            return operands[0] + operands[1]
        return function(*map(as_numbers, operands))

    return compute


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if not all(map(is_text, operands)):
            # Beside a number, a string can only be a date.
            operands = tuple(
                pd.Timestamp(x).timestamp() if isinstance(x, str) else as_numbers(x)
                for x in operands
            )
        return function(*operands)

    return compute


def _logic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(as_numbers(x) != 0 for x in operands))


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.remainder,
    "**": np.power,
    "negative": np.negative,
    "positive": np.positive,
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": lambda x: np.log(x) / np.log(10),
    "log1p": np.log1p,
    "log2": lambda x: np.log(x) / np.log(2),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LOGIC = {"&": np.logical_and, "|": np.logical_or, "^": np.logical_xor, "not": np.logical_not}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _arithmetic(function) for name, function in ARITHMETIC.items()},
    **{name: _comparison(function) for name, function in _COMPARISONS.items()},
    **{name: _logic(function) for name, function in _LOGIC.items()},
    "standardized": _standardized,
    "polynomials": _polynomials,
    "B-splines": _b_splines,
    "cubics": _cubics,
}


@record("expression")
@dataclass(frozen=True, eq=False)
class Expression:
    """A column by its `name`, a constant `value`, or an operator with its settings."""

    operator: str
    operands: tuple[Expression, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    def check_saved(self) -> None:
        if self.operator not in (COLUMN, CONSTANT, *OPERATORS):
            raise ValueError(f"A formula has the unknown operator {self.operator!r}.")

    def __call__(self, column: Callable[[str], Any]) -> Any:
        """Evaluate to a constant or a matrix. `column` maps a column's name to its values."""
        if self.operator == COLUMN:
            return column(self.settings["name"])
        if self.operator == CONSTANT:
            value = self.settings["value"]
            return value if isinstance(value, str) else float(value)
        operands = [operand(column) for operand in self.operands]
        return OPERATORS[self.operator](*operands, **self.settings)


def is_text(values: Any) -> bool:
    return isinstance(values, str) or getattr(values, "dtype", None) == np.dtype(object)


def as_numbers(values: Any) -> Any:
    if is_text(values):
        raise ValueError("it computes with strings as if they were numbers")
    return values.astype(float) if hasattr(values, "astype") else float(values)
