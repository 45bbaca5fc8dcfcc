"""Features from a formula such as "a + C(b) + a:b".

formulaic parses it, says which terms need all their levels, and finds the splines' knots. It does
not compute the features, because it would run each term as Python: that is unsafe in a file from
someone else, and cannot be traced to ONNX. So the terms are kept as data.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import compress, product
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from autoflow import onnx
from autoflow.components.base.category_step import is_personal, row_counts, strings_of
from autoflow.components.base.component import STEP, component
from autoflow.components.base.step import MAX_CELLS, TableStep
from autoflow.components.feature_generation.formula_expressions import (
    COLUMN,
    Expression,
    as_numbers,
    is_text,
)
from autoflow.components.feature_generation.formula_terms import Factor, ParsedFactor, extrapolation
from autoflow.manager.profile import Profile
from autoflow.manager.table import LARGEST, NUMBER, SPARSE, Block, Table, unique_names
from autoflow.records import record
from autoflow.task.target import Target
from hdl.errors import nearest

MAX_WIDTH = 2_000
ColumnOf = Callable[[str], Any]


@record("formula term")
class Term(NamedTuple):
    """`scale` times each product of a column from each factor. The first varies fastest."""

    # For each factor: its position, and how many of its first columns are left out.
    factors: tuple[tuple[int, int], ...]
    scale: float = 1.0


class _FittedFactor(NamedTuple):
    factor: Factor
    # What follows the factor's text in its columns' names: in full, and beside an intercept.
    labels: list[str]
    reduced_labels: list[str]
    spans_intercept: bool


def _dense(kind: str, profile: Profile | None) -> bool:
    return kind != SPARSE


@component("formula", STEP, title="terms of a formula", takes=_dense, emits=NUMBER)
class Formula(TableStep):
    """Computes the terms of an R-like `formula`, in which `.` stands for all columns.

    Categories, scales and knots are learnt at fit.
    """

    formula: str = "."

    learnt = {
        "factors_": "the expressions that the terms multiply, each with its levels if it has any",
        "terms_": "the products of factors",
        "columns_": "the columns that it makes",
    }
    reads_spelling: ClassVar[bool] = True

    def check(self) -> None:
        from formulaic.errors import FormulaicError
        from formulaic.parser.algos.tokenize import tokenize

        if not isinstance(self.formula, str) or "~" in self.formula:
            raise ValueError(
                "a formula is a string of terms with no '~', such as 'a + C(b) + a:b'."
            )
        try:
            for token in tokenize(self.formula):
                if token.kind is token.Kind.PYTHON:
                    ParsedFactor(token.token)
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"the formula cannot be read: {str(error).splitlines()[0]}") from None

    def check_learnt(self) -> None:
        used = (at for term in self.terms_ for at, _ in term.factors) if self.taken_ else ()
        if not all(0 <= at < len(self.factors_) for at in used):
            raise ValueError("A formula's term names a factor that it does not have.")

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        import formulaic

        column, names = _column_reader(table), unique_names(c.name for c in table.columns)
        context = {"__formulaic_variables_available__": names}
        parsed = formulaic.Formula.from_spec(self.formula, context=context)
        factors = dict.fromkeys(factor for term in parsed for factor in term.factors)
        private = _values_of_one_person(table)
        learnt = {
            factor.expr: _learn_factor(
                factor.expr, factor.eval_method.value == "lookup", column, private
            )
            for factor in factors
            if factor.eval_method.value != "literal"
        }
        self.factors_ = tuple(each.factor for each in learnt.values())
        terms, labels = [], []
        for scoped in _scoped_terms(parsed, learnt):
            factors_at, parts = [], []
            for used in scoped.factors:
                text = used.factor.expr
                kept = learnt[text].reduced_labels if used.reduced else learnt[text].labels
                factors_at.append((list(learnt).index(text), len(learnt[text].labels) - len(kept)))
                parts.append([text + label for label in kept])
            if all(parts):
                terms.append(Term(tuple(factors_at), float(scoped.scale)))
                labels.append(parts)
        width = sum(math.prod(map(len, parts)) for parts in labels)
        if width > min(MAX_WIDTH, MAX_CELLS // table.rows):
            raise ValueError(
                f"The formula makes {width:,} columns, which is too many. "
                "Put encode.rare in front of it, or drop an interaction."
            )
        made = (":".join(each[::-1]) for parts in labels for each in product(*parts[::-1]))
        self.terms_ = tuple(terms)
        self.columns_ = tuple(self._made(name, *table.columns) for name in made)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        if not self.columns_:
            return []
        column = _column_reader(table)
        with np.errstate(all="ignore"):
            factors = [factor(column) for factor in self.factors_]
            parts = [
                reduce(_products, (factors[at][:, first:] for at, first in term.factors))
                * term.scale
                for term in self.terms_
            ]
        values = np.hstack(parts)
        values = np.where(np.isinf(values), np.nan, np.clip(values, -LARGEST, LARGEST))
        return [Block(NUMBER, self.columns_, values)]


def _products(fast: Any, slow: Any) -> Any:
    return (slow[:, :, None] * fast[:, None, :]).reshape(
        fast.shape[0], fast.shape[1] * slow.shape[1]
    )


def _column_reader(table: Table) -> ColumnOf:
    """Return a function from a column's name to its values, of shape (rows, 1).

    Categories come as strings, with "" for missing values.
    """
    places = [(block, at) for block in table.blocks for at in range(len(block.columns))]
    place_of = dict(zip(unique_names(column.name for column in table.columns), places))

    @cache
    def column(name: str) -> Any:
        if name not in place_of:
            raise ValueError(f"the column {name!r} does not reach it. {nearest(name, place_of)}")
        block, at = place_of[name]
        if not block.levels:
            return block.values[:, at : at + 1].astype(float)
        if isinstance(block.values, onnx.Tensor):
            return strings_of(block, at)[:, None]
        return np.array([*block.levels[at], ""], object)[block.values[:, at : at + 1]]

    return column


def _values_of_one_person(table: Table) -> set[str]:
    """Return the strings that stand in one row of a personal column. None may become a level."""
    return {
        text
        for block in table.blocks
        for at, levels in enumerate(block.levels or ())
        if is_personal(block, at)
        for text in compress(levels, row_counts(block, at)[1:-1] == 1)
    }


def _learn_factor(text: str, is_column: bool, column: ColumnOf, private: set[str]) -> _FittedFactor:
    try:
        function, options, expression = "", {}, Expression(COLUMN, (), {"name": text})
        with np.errstate(all="ignore"):
            if not is_column:
                code = ParsedFactor(text)
                function, options = code.function, code.options
                expression = code.expression(partial(_learn_state, column))
            values = expression(column)
        if np.ndim(values) != 2:
            raise ValueError("it reads no column")
    except (TypeError, ValueError) as error:
        raise ValueError(f"formula: {text!r} cannot be computed: {error}") from None
    if function == "C" or is_text(values):
        return _categorical(expression, values[:, 0], options, private)
    first = 0 if options.get("raw") or options.get("include_intercept") else 1
    several = function in ("bs", "cc", "cr", "poly") or values.shape[1] > 1
    labels = [f"[{first + at}]" for at in range(values.shape[1])] if several else [""]
    return _FittedFactor(
        Factor(expression), labels, labels[1:], bool(options.get("include_intercept"))
    )


def _learn_state(
    column: ColumnOf, call: ast.Call, inner: Expression, options: dict[str, Any]
) -> Any:
    from formulaic.transforms import TRANSFORMS

    function, values = ast.unparse(call.func), as_numbers(inner(column))
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise ValueError("all its values are missing")
    if function in ("bs", "cc", "cr"):
        options = options | {"extrapolation": extrapolation(function, options)}
    state: dict[str, Any] = {}
    TRANSFORMS[function](values[:, 0] if values.shape[1] == 1 else values, **options, _state=state)
    return state


def _categorical(
    expression: Expression, values: np.ndarray, options: dict[str, Any], private: set[str]
) -> _FittedFactor:
    present = values != "" if is_text(values) else ~np.isnan(values)
    levels = tuple(options.get("levels") or sorted(set(values[present].tolist()) - private))
    spans_intercept = options.get("spans_intercept", True)
    if options.get("contrasts") is None:
        labels, reduced = [f"[{x}]" for x in levels], [f"[T.{x}]" for x in levels[1:]]
        return _FittedFactor(Factor(expression, levels), labels, reduced, spans_intercept)
    contrasts = np.array(options["contrasts"], float)
    if contrasts.ndim != 2 or len(contrasts) != len(levels):
        raise ValueError(f"formula: contrasts need a row for each of the {len(levels)} levels.")
    labels = [f"[{at + 1}]" for at in range(contrasts.shape[1])]
    return _FittedFactor(Factor(expression, levels, contrasts), labels, labels, spans_intercept)


def _scoped_terms(parsed: Any, learnt: dict[str, _FittedFactor]) -> list[Any]:
    """formulaic's choice of terms that keeps the matrix of full rank, made on stand-in columns."""
    import formulaic
    from formulaic.parser import types

    def stand_in(factor: Any) -> Any:
        return types.Factor(factor.expr, eval_method="lookup") if factor.expr in learnt else factor

    terms = [types.Term(map(stand_in, term.factors)) for term in parsed]
    columns = {text: ["a", "b"] if it.spans_intercept else [0, 1] for text, it in learnt.items()}
    spec = formulaic.model_matrix(terms, pd.DataFrame(columns, [0, 1]), context={}).model_spec
    return [scoped for term in spec.structure for scoped in term.scoped_terms if scoped.factors]
