"""Workflows that did well on other tables. benchmarks/derive_portfolio.py writes their file."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hdl
from autoflow.components.base.component import DENSE
from autoflow.components.catalogue import BUILT_IN
from autoflow.manager.schema import Schema
from autoflow.related.schema import usual_profiles
from autoflow.search.trial import Trial
from autoflow.task.target import Target
from autoflow.task.task import Task
from hdl.walk import Question

PATH = Path(__file__).with_name("portfolio.json")
# Learners that compare all pairs of rows switch to an approximation at about this size.
LARGE_ROWS = 4_000
# The costs were measured on up to this many rows.
_RECORDED_ROWS = 12_000
_FEW_LEVELS = 32
# Whole numbers with no more values than this are mostly measurements, such as ages or pixels.
_FEW_CODES = 256


class Shape(NamedTuple):
    """The size of a fold's training table, from which costs are predicted."""

    rows: int
    columns: int
    # The number of columns once categories are one-hot encoded.
    width: int
    outputs: int

    @classmethod
    def of(cls, schema: Schema, target: Target, rows: int) -> Shape:
        profiles = usual_profiles(schema)
        width = sum(min(p.cardinality, _FEW_LEVELS) if p.style is None else 1 for p in profiles)
        return cls(rows, max(1, len(profiles)), max(1, width), target.n_outputs)

    def terms(self) -> np.ndarray:
        """Return the terms of the linear model for the logarithm of a fold's seconds."""
        sizes = (
            min(self.rows, LARGE_ROWS),
            max(self.rows / LARGE_ROWS, 1),
            self.columns,
            self.width / self.columns,
        )
        return np.log([math.e, *sizes, self.outputs])


@dataclass(frozen=True, eq=False)
class Entry:
    """A workflow of the portfolio. Edges and parameters that it omits take their defaults."""

    workflow: hdl.Space
    # The share by which it lowered the ensemble's error, on small and on large tables.
    gains: tuple[float, float] = (0.0, 0.0)
    # The coefficients of `Shape.terms`.
    cost: tuple[float, ...] = ()
    # The entry is tried only where this step can run.
    needs: str = ""
    # True if it is only for tasks with a time column, False if only for those without.
    dated: bool | None = None
    # Whether it is only for tables that consist largely of categories with many levels.
    many_levels: bool = False

    @classmethod
    def of(cls, written: Mapping[str, Any]) -> Entry:
        return cls(**{**written, "workflow": hdl.parse(written["workflow"])})

    @property
    def learner(self) -> str:
        return self.workflow.learner_edge.candidates[0].name

    @property
    def family(self) -> str:
        return BUILT_IN[self.learner].family

    def suits(self, trial: Trial, task: Task, schema: Schema) -> bool:
        """Tell whether to try the entry. `trial` is what it comes to in the space at hand."""
        if self.many_levels and not _has_many_levels(schema):
            return False
        has_its_step = not self.needs or self.needs in trial.steps
        return has_its_step and self.dated in (None, task.time_column is not None)

    def gain(self, shape: Shape) -> float:
        return float(np.interp(math.log(shape.rows), np.log([1_000, 20_000]), self.gains))

    def seconds(self, shape: Shape) -> float:
        """Predict a fold's seconds. Beyond the record, trees cost a little more than linearly."""
        beyond = shape.rows / _RECORDED_ROWS
        if beyond > 1 and self.family != DENSE:
            return self.seconds(shape._replace(rows=_RECORDED_ROWS)) * beyond**1.1
        return math.exp(shape.terms() @ self.cost)

    def answer(self, question: Question) -> Any:
        """Answer as the entry's workflow does if the space allows that, else by the default."""
        edge = question.edge
        own = self.workflow.learner_edge if edge.is_learner else self._edges.get(edge.key)
        wanted: list[Any] = []
        if own and question.step is None:
            wanted = [c.label for c in edge.candidates if c.name == own.candidates[0].name]
        elif own and question.step:
            steps = (step for step in own.candidates[0].steps if step.name == question.step.name)
            wanted = [
                step.parameters[question.key] for step in steps if question.key in step.parameters
            ]
        return next(filter(question.admits, wanted), question.parameter.default)

    @property
    def _edges(self) -> Mapping[str, Any]:
        return {edge.key: edge for edge in self.workflow.edges}


def _has_many_levels(schema: Schema) -> bool:
    count = sum(
        p.cardinality > _FEW_LEVELS
        if p.style is None
        else p.may_be_codes and p.cardinality > _FEW_CODES
        for p in schema.profiles
    )
    return count >= max(2, len(schema.profiles) / 4)


@cache
def entries() -> tuple[Entry, ...]:
    return tuple(map(Entry.of, json.loads(PATH.read_text(encoding="utf-8"))))
