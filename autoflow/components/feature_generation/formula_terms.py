"""Turns one factor of a formula, such as "bs(age, df=4)", from Python's syntax into data."""

from __future__ import annotations

import ast
import inspect
import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import codes_in
from autoflow.components.feature_generation.formula_expressions import (
    COLUMN,
    CONSTANT,
    Expression,
    as_numbers,
    is_text,
)
from autoflow.records import record

# The functions that learn from the training rows.
STATEFUL = frozenset({"bs", "cc", "center", "cr", "poly", "scale"})
_NUMPY = ("abs", "cos", "exp", "log", "log1p", "maximum", "minimum", "sin", "sqrt")
FUNCTIONS = STATEFUL | {"C", "I", "exp", "log", "log10", "log2"} | {f"np.{f}" for f in _NUMPY}
_SYMBOLS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.Not: "not",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Name, ast.Constant, ast.List, ast.keyword)
_QUOTED_NAME = re.compile("`([^`]*)`")

# Given a call, the expression that it works on and its other arguments: formulaic's state for it.
StateOf = Callable[[ast.Call, Expression, dict[str, Any]], dict[str, Any]]


@record("formula factor")
@dataclass(frozen=True, eq=False)
class Factor:
    """Numbers or, with `levels`, an indicator for each level, times any `contrasts`."""

    expression: Expression
    levels: tuple[Any, ...] | None = None
    contrasts: np.ndarray | None = None

    def __call__(self, column: Callable[[str], Any]) -> Any:
        values = self.expression(column)
        if self.levels is None:
            return as_numbers(values)
        count = len(self.levels)
        if not is_text(values):
            known = np.array(self.levels, float)
            order = np.argsort(known)
            at = onnx.take(np.append(order, count), codes_in([known[order]], as_numbers(values)))
        elif isinstance(values, onnx.Tensor):
            at = onnx.translate(values, np.array(self.levels, object), np.arange(count), count)
        else:
            position = dict(zip(self.levels, range(count)))
            at = np.array([position.get(text, count) for text in values[:, 0]], int)[:, None]
        indicators = (at == np.arange(count)).astype(float)
        return indicators if self.contrasts is None else indicators @ self.contrasts


class ParsedFactor:
    """The syntax tree of one factor. The constructor refuses anything but allowed functions."""

    def __init__(self, text: str) -> None:
        if "`" in text and re.search("['\"#\\\\]", text):
            raise ValueError(f"the term {text!r} mixes backticks and quotes. Rename the column.")
        self.text = text
        self._columns = {name: name for name in re.findall(r"\w+", _QUOTED_NAME.sub(" ", text))}
        self.root = ast.parse(_QUOTED_NAME.sub(self._alias, text).strip(), mode="eval").body
        pending: list[ast.AST] = [self.root]
        while pending:
            node = pending.pop()
            if _function(node) in FUNCTIONS and isinstance(node, ast.Call):
                pending += [*node.args, *node.keywords]
            elif isinstance(node, (*_SYNTAX, *_SYMBOLS, ast.Load)):
                pending += ast.iter_child_nodes(node)
            else:
                raise self._not_allowed()

    @property
    def function(self) -> str:
        """The name of the outermost function, or "" if the factor is no call."""
        return _function(self.root)

    @property
    def options(self) -> dict[str, Any]:
        """The outermost function's arguments after the first."""
        known = isinstance(self.root, ast.Call) and self.function in STATEFUL | {"C"}
        return self._arguments(self.root)[1] if known else {}  # type: ignore[arg-type]

    def expression(self, state_of: StateOf | None) -> Expression:
        return self._compiled(self.root, state_of)

    def _alias(self, found: re.Match[str]) -> str:
        alias = re.sub(r"\W", "_", found[1])
        alias = alias if alias.isidentifier() else f"_{alias}"
        while self._columns.setdefault(alias, found[1]) != found[1] or keyword.iskeyword(alias):
            alias += "_"
        return f" {alias} "

    def _compiled(self, node: ast.AST, state_of: StateOf | None) -> Expression:
        def operation(name: str, operands: Iterable[ast.AST]) -> Expression:
            return Expression(name, tuple(self._compiled(each, state_of) for each in operands))

        match node:
            case ast.Name(name):
                return Expression(COLUMN, (), {"name": self._columns.get(name, name)})
            case ast.Constant(str() | int() | float() as value):
                return Expression(CONSTANT, (), {"value": value})
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                return operation(_SYMBOLS[type(symbol)], [left, right])
            case ast.UnaryOp(sign, operand):
                return operation(_SYMBOLS[type(sign)], [operand])
            case ast.Call(args=[operand, *_]) if _function(node) in ("C", "I"):
                return self._compiled(operand, state_of)
            case ast.Call() if _function(node) in STATEFUL and state_of:
                first, options = self._arguments(node)
                inner = self._compiled(first, state_of)
                return _stateful_expression(
                    _function(node), inner, options, state_of(node, inner, options)
                )
            case ast.Call(args=operands, keywords=[]) if _function(node) not in STATEFUL:
                return operation(_function(node).removeprefix("np."), operands)
        raise self._not_allowed()

    def _arguments(self, call: ast.Call) -> tuple[ast.AST, dict[str, Any]]:
        from formulaic.transforms import TRANSFORMS

        signature = inspect.signature(TRANSFORMS[_function(call)])
        bound = signature.bind(*call.args, **{str(k.arg): k.value for k in call.keywords})
        (_, first), *others = bound.arguments.items()
        return first, {name: self._constant(node) for name, node in others}

    def _constant(self, node: ast.AST) -> Any:
        def no_column(name: str) -> Any:
            raise ValueError(f"a function's settings are constants, and {name!r} is not")

        if isinstance(node, ast.List):
            return [self._constant(item) for item in node.elts]
        if isinstance(node, ast.Constant):
            return node.value
        value = float(self._compiled(node, None)(no_column))
        return int(value) if value.is_integer() else value

    def _not_allowed(self) -> ValueError:
        return ValueError(
            f"the term {self.text!r} is not allowed. A formula holds columns, arithmetic and "
            f"these functions: {', '.join(sorted(FUNCTIONS))}."
        )


def _function(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _stateful_expression(
    function: str, inner: Expression, options: dict[str, Any], state: Any
) -> Expression:
    settings: dict[str, Any]
    if function in ("center", "scale"):
        center, scale = state["center"], state["scale"]
        name = "standardized"
        settings = {
            "center": np.asarray(0 if center is None else center, float),
            "scale": np.asarray(1 if scale is None else scale, float),
        }
    elif function == "poly":
        name, degree = "polynomials", options.get("degree", 1)
        shifts, pulls, sizes = np.zeros(degree), np.zeros(degree), np.ones(degree)
        if not options.get("raw"):
            norms = np.array([state["norms2"][at] for at in range(degree + 1)], float)
            shifts = np.array([state["alpha"][at] for at in range(degree)], float)
            pulls, sizes = np.append(0, norms[1:-1] / norms[:-2]), np.sqrt(norms[1:])
        settings = {"shifts": shifts, "pulls": pulls, "sizes": sizes}
    else:
        knots = np.array(state["knots"], float)
        settings = {"knots": knots, "beyond": extrapolation(function, options)}
        if function == "bs":
            first = 0 if options.get("include_intercept") else 1
            name = "B-splines"
            settings |= {"degree": options.get("degree", 3), "first": first}
        else:
            name, cyclic = "cubics", bool(state["cyclic"])
            settings |= {"pieces": _pieces(knots, cyclic, state["constraints"]), "cyclic": cyclic}
    return Expression(name, (inner,), settings)


def extrapolation(function: str, options: dict[str, Any]) -> str:
    """Where formulaic would refuse a value beyond the knots, the nearest knot stands in."""
    asked = options.get("extrapolation", "clip" if function == "bs" else "extend")
    return "clip" if asked == "raise" else asked


def _pieces(knots: np.ndarray, cyclic: bool, constraints: Any) -> np.ndarray:
    """The splines that are 1 at one knot and 0 at the others. Beyond the ends they are straight."""
    from scipy.interpolate import CubicSpline

    heights = np.eye(len(knots) - cyclic)[np.arange(len(knots)) % (len(knots) - cyclic)]
    spline = CubicSpline(knots, heights, bc_type="periodic" if cyclic else "natural")
    ends = np.zeros((2, 4, heights.shape[1]))
    ends[:, 0], ends[:, 1] = spline(knots[[0, -1]]), spline(knots[[0, -1]], 1)
    pieces = np.concatenate([ends[:1], spline.c[::-1].swapaxes(0, 1), ends[1:]])
    if constraints is None:
        return pieces
    return (
        pieces @ np.linalg.qr(np.transpose(constraints), mode="complete")[0][:, len(constraints) :]
    )
