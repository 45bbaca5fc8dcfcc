"""Runs the members' own predict code on a table of tensors, to make one graph of them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import Algorithm
from autoflow.manager.table import Table
from autoflow.workflow.fitted import FoldModel, gather

# What a table of tensors has for its number of rows.
UNKNOWN_ROWS: Any = None


class Elsewhere(Protocol):
    """Decides what becomes of the parts that stay out of the graph, and why they do."""

    def keeps_out(self, part: Any, given: Table) -> bool: ...

    def step(self, fold: FoldModel, position: int, why: onnx.NoOnnxForm) -> list[Table]: ...

    def head(self, fold: FoldModel, why: onnx.NoOnnxForm) -> Any: ...


def member_means(
    members: Sequence[Sequence[FoldModel]], table: Table, elsewhere: Elsewhere
) -> list[Any]:
    """For each member, the mean of its folds' predictions. A step that they share runs once."""
    memo: dict[Any, Any] = {}
    means = []
    for folds in members:
        predicted = [_trace(fold, table, memo, elsewhere).astype(float) for fold in folds]
        means.append(onnx.total(predicted) / len(folds) if len(folds) > 1 else predicted[0])
    return means


def name_of(part: Any) -> str:
    """A component's catalogue name, or the class of a user's object."""
    if isinstance(part, Algorithm) and hasattr(part, "component"):
        return part.component.name
    return type(getattr(part, "estimator", part)).__name__


def _trace(fold: FoldModel, table: Table, memo: dict[Any, Any], elsewhere: Elsewhere) -> np.ndarray:
    def apply(position: int, given: Table) -> list[Table]:
        fitted = fold.nodes[position - 1].step
        try:
            if getattr(fitted.step, "taken_", True):
                _admit(fitted.step, given, elsewhere)
            return fitted.apply(given)
        except onnx.NoOnnxForm as why:
            return elsewhere.step(fold, position, why)

    outputs = fold.outputs(table, memo, apply)
    try:
        if fold.head.constant is None:
            given = gather(outputs, fold.learner_inputs, table.rows)
            for part in (*fold.head.target_steps, fold.head.learner):
                _admit(part, given, elsewhere)
        return fold.predict(table, memo)
    except onnx.NoOnnxForm as why:
        return elsewhere.head(fold, why)


def _admit(part: Any, given: Table, elsewhere: Elsewhere) -> None:
    component = getattr(part, "component", None) if isinstance(part, Algorithm) else None
    if component is None or not component.portable or elsewhere.keeps_out(part, given):
        raise onnx.NoOnnxForm("", name_of(part))
