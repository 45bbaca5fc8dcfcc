"""The end of a workflow: the learner, with the transforms of its target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autoflow.components.component import Algorithm
from autoflow.components.foreign import ForeignLearner, prepared
from autoflow.components.learner import Effort, Learner, Rows
from autoflow.manager.table import NATIVE, STRING, Table
from autoflow.task.target import Target

_OWN_HOLDOUT = 0.15


class Head:
    def __init__(self, learner: Any, target_steps: Sequence[Any]) -> None:
        self.learner = learner if isinstance(learner, Learner) else ForeignLearner(learner)
        self.target_steps = list(target_steps)

    def learn(
        self, table: Table, target: Target, holdout: tuple[Table, Target] | None, effort: Effort
    ) -> None:
        self.distinct = table.distinct()
        self.n_classes = target.n_classes
        self.present = np.unique(target.values) if target.n_classes else np.zeros(1, int)
        native = self._native_columns(table.select(self.distinct))
        self.constant = None
        if not self.distinct or np.ptp(target.values) == 0:
            self.constant = np.average(target.as_matrix(), axis=0, weights=target.weights)
            return
        y = target.values
        for at, step in enumerate(self.target_steps):
            step = self.target_steps[at] = prepared(step, effort.seed)
            step.fit(_shaped(step, y))
            y = np.ravel(step.transform(_shaped(step, y)))
        train, watched = self._rows(table, target, native), None
        if self.learner.stops_early:
            watched = self._rows(*holdout, native) if holdout else None
            if not watched or not len(watched.X):
                train, watched = _split_off(train, effort.seed)
        self.learner.learn(train, watched, effort)

    def matrix(self, table: Table, dtype: type = float) -> np.ndarray:
        blocks = table.select(self.distinct).blocks
        parts = [block.numbers() for block in blocks] or [np.empty((table.rows, 0))]
        return (
            np.asarray(parts[0], dtype)
            if len(parts) == 1
            else np.concatenate(parts, axis=1, dtype=dtype)
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """A column for each class of the whole table, or one column of numbers."""
        if self.constant is not None:
            return np.tile(self.constant, (len(X), 1))
        predicted = self.learner.infer(X)
        for step in reversed(self.target_steps):
            predicted = np.reshape(step.inverse_transform(predicted), (-1, 1))
        if len(self.present) >= self.n_classes:
            return predicted
        spread = np.zeros((len(X), self.n_classes))
        spread[:, self.present] = predicted
        return spread

    @property
    def rounds(self) -> int | None:
        """What early stopping found, if it ran."""
        return getattr(self.learner, "rounds_", None) if self.learner.stops_early else None

    def _rows(self, table: Table, target: Target, native: dict[int, int]) -> Rows:
        """As the learner sees them: only the classes that it has rows of, numbered from 0."""
        X, y = self.matrix(table, self.learner.precision), target.values
        if not target.n_classes:
            for step in self.target_steps:
                y = np.ravel(step.transform(_shaped(step, y)))
            return Rows(X, replace(target, values=y), native)
        task = replace(target.task, classes=self.present)
        rows = Rows(X, replace(target, values=self.present.searchsorted(y), task=task), native)
        known = np.isin(y, self.present)
        return rows if known.all() else rows.take(np.flatnonzero(known))

    @staticmethod
    def _native_columns(table: Table) -> dict[int, int]:
        native: dict[int, int] = {}
        start = 0
        for block in table.blocks:
            if block.kind == STRING:
                names = [column.name for column in block.columns[:5]]
                raise ValueError(f"Columns {names} reach the learner as strings. Add an encoder.")
            if block.kind == NATIVE:
                native |= {start + at: len(levels) for at, levels in enumerate(block.levels)}
            start += len(block.columns)
        return native


def _shaped(step: Any, y: np.ndarray) -> np.ndarray:
    """Users' transformers expect a table."""
    return y if isinstance(step, Algorithm) else y[:, None]


def _split_off(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """A holdout for early stopping that leaves a row of every class to train on."""
    held = np.random.default_rng(seed).random(len(rows.X)) < _OWN_HOLDOUT
    held[rows.target.firsts()] = False
    if not held.any():
        return rows, rows
    return rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
