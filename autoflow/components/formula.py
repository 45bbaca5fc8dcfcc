"""Features from a formula such as "a + C(b) + a:b"."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoflow.components.component import STEP, component
from autoflow.components.step import MAX_CELLS, TableStep
from autoflow.manager.cells import finite
from autoflow.manager.table import NUMBER, Block, Table
from autoflow.task.target import Target
from hdl.errors import nearest

FUNCTIONS = frozenset(
    {"C", "I", "bs", "cc", "center", "cr", "exp", "log", "log10", "log2", "poly", "scale"}
    | {
        f"np.{name}"
        for name in ("abs", "cos", "exp", "log", "log1p", "maximum", "minimum", "sin", "sqrt")
    }
)
MAX_WIDTH = 2_000
_ARITHMETIC = (
    ast.Expression,
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.Name,
    ast.Constant,
    ast.List,
)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.keyword)


@component("formula", STEP, emits=NUMBER)
class Formula(TableStep):
    """The terms of a formulaic `formula`, with levels and state from fit. `.` is all columns."""

    formula: str = "."

    def check(self) -> None:
        """formulaic runs a term as Python, and a space may be a file: allow only arithmetic."""
        from formulaic.errors import FormulaicError
        from formulaic.parser.algos.tokenize import tokenize

        if not isinstance(self.formula, str) or "~" in self.formula:
            raise ValueError(
                "a formula is a string of terms with no '~', such as 'a + C(b) + a:b'."
            )
        try:
            for token in tokenize(self.formula):
                if token.kind is token.Kind.PYTHON:
                    _check_expression(token.token)
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"the formula cannot be read: {str(error).splitlines()[0]}") from None

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        import formulaic

        frame = _frame(table)
        try:
            options = {"context": {}, "na_action": "ignore", "output": "sparse"}
            matrix = formulaic.model_matrix(self.formula, frame, **options)
        except formulaic.errors.FactorEvaluationError as error:
            absent = re.search(r"`([^`]*)` is not present|name '(\w+)' is not defined", str(error))
            hint = nearest(absent[1] or absent[2], frame.columns) if absent else ""
            raise ValueError(f"formula: {error} {hint}") from None
        if matrix.shape[1] > min(MAX_WIDTH, MAX_CELLS // table.rows):
            raise ValueError(
                f"The formula makes {matrix.shape[1]:,} columns, which is too many. "
                "Put encode.rare in front of it, or drop an interaction."
            )
        self.spec_ = matrix.model_spec
        names = self.spec_.column_names
        self.kept_ = [at for at, name in enumerate(names) if name != "Intercept"]
        self.columns_ = tuple(self._made(names[at], *table.columns) for at in self.kept_)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        values = np.empty((0, len(self.kept_)))
        if table.rows:
            # An unseen category gives a row of zeros, which needs no warning.
            with warnings.catch_warnings(action="ignore"):
                values = self.spec_.get_model_matrix(_frame(table)).toarray()[:, self.kept_]
        return [Block(NUMBER, self.columns_, finite(values.astype(float)))]


def _frame(table: Table) -> pd.DataFrame:
    frame = table.to_frame()
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))


def _check_expression(code: str) -> None:
    if "`" in code and re.search("['\"#\\\\]", code):
        raise ValueError(f"the term {code!r} mixes backticks and quotes. Rename the column.")
    pending: list[Any] = [ast.parse(re.sub("`[^`]*`", "column", code).strip(), mode="eval")]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call) and ast.unparse(node.func) in FUNCTIONS:
            pending += [*node.args, *node.keywords]
        elif isinstance(node, _ARITHMETIC + _OPERATORS):
            pending += ast.iter_child_nodes(node)
        else:
            raise ValueError(
                f"the term {code!r} is not allowed. A formula holds columns, arithmetic and "
                f"these functions: {', '.join(sorted(FUNCTIONS))}."
            )
