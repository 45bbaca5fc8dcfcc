"""Runs the members' own predict code on a table of tensors, to make one graph of them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import Algorithm
from autoflow.manager.table import Table
from autoflow.workflow.fitted import FoldModel, gather

# A table of tensors has this as its number of rows.
UNKNOWN_ROWS: Any = None


class Fallback(Protocol):
    """Says which parts stay out of the graph, and supplies the outputs of those that do."""

    def excludes(self, part: Any, given: Table) -> bool: ...

    def for_step(self, fold: FoldModel, position: int, error: onnx.NoOnnxForm) -> list[Table]: ...

    def for_learner(self, fold: FoldModel, error: onnx.NoOnnxForm) -> Any: ...


def member_means(
    members: Sequence[Sequence[FoldModel]], table: Table, fallback: Fallback
) -> list[Any]:
    """Trace each member's mean over its fold models. A step that they share is traced once."""
    memo: dict[Any, Any] = {}
    means = []
    for folds in members:
        predicted = [_trace(fold, table, memo, fallback).astype(float) for fold in folds]
        means.append(onnx.total(predicted) / len(folds) if len(folds) > 1 else predicted[0])
    return means


def name_of(part: Any) -> str:
    """Return a component's catalogue name, or the class name of a user's object."""
    if isinstance(part, Algorithm) and hasattr(part, "component"):
        return part.component.name
    return type(getattr(part, "estimator", part)).__name__


def _trace(fold: FoldModel, table: Table, memo: dict[Any, Any], fallback: Fallback) -> np.ndarray:
    def apply(position: int, given: Table) -> list[Table]:
        fitted = fold.nodes[position - 1].step
        try:
            if getattr(fitted.step, "taken_", True):
                _check_traceable(fitted.step, given, fallback)
            return fitted.apply(given)
        except onnx.NoOnnxForm as error:
            return fallback.for_step(fold, position, error)

    outputs = fold.outputs(table, memo, apply)
    try:
        if not table.blocks:
            raise onnx.NoOnnxForm("with no column, a graph cannot tell the number of rows")
        if fold.head.constant is None:
            given = gather(outputs, fold.learner_inputs, table.rows)
            for part in (*fold.head.target_steps, fold.head.learner):
                _check_traceable(part, given, fallback)
        return fold.predict(table, memo)
    except onnx.NoOnnxForm as error:
        return fallback.for_learner(fold, error)


def _check_traceable(part: Any, given: Table, fallback: Fallback) -> None:
    component = getattr(part, "component", None) if isinstance(part, Algorithm) else None
    if component is None or not component.portable or fallback.excludes(part, given):
        raise onnx.NoOnnxForm("", name_of(part))
