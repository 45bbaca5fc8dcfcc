"""The members' fold models and their blend, run on new rows."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from autoflow.ensemble.blend import Blend
from autoflow.ensemble.intervals import Intervals
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.workflow.fitted import FoldModel

_ROWS_AT_ONCE = 4_096
_THREADED_FROM_ROWS = 100
_INTERVAL_COLUMNS = 60


class Member(NamedTuple):
    trial: int
    folds: tuple[FoldModel, ...]


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    classes: np.ndarray | None
    members: tuple[Member, ...]
    blend: Blend
    intervals: Intervals | None = None

    def predict(self, table: Table, threads: int = 1) -> np.ndarray:
        """A column for each class, or one column of numbers."""
        if not table.rows:
            return np.empty((0, 1 if self.classes is None else len(self.classes)))
        with _runner(threads if table.rows >= _THREADED_FROM_ROWS else 1) as run:
            if table.rows <= _ROWS_AT_ONCE:
                return self._predict(table, run)
            parts = np.array_split(np.arange(table.rows), -(-table.rows // _ROWS_AT_ONCE))
            return np.vstack([self._predict(table.take(rows), run) for rows in parts])

    def interval(self, table: Table, coverage: float, threads: int) -> np.ndarray:
        assert self.intervals is not None
        predicted = self.predict(table, threads)
        half_widths = self.intervals.half_widths(interval_features(table, predicted), coverage)
        return predicted + np.outer(half_widths, [-1, 1])

    def _predict(self, table: Table, run: Any) -> np.ndarray:
        # Steps run here, once for all the members that share them. Only learners go to threads.
        memo: dict[Any, Any] = {}
        calls = (
            (fold.head, fold.matrix(table, memo))
            for member in self.members
            for fold in member.folds
        )
        predicted = run(lambda call: call[0].predict(call[1]), calls)
        means = [np.mean([next(predicted) for _ in m.folds], axis=0) for m in self.members]
        return self.blend.combine(means)


def interval_features(table: Table, predicted: np.ndarray) -> np.ndarray:
    return np.hstack(
        [predicted, *(block.numbers()[:, :_INTERVAL_COLUMNS] for block in table.blocks)]
    )


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _runner(threads: int) -> Iterator[Any]:
    """A `map` that keeps to so many cores, the libraries' own threads included."""
    with _libraries().limit(limits=1):
        if threads == 1:
            yield map
            return
        with ThreadPoolExecutor(threads, initializer=lambda: _libraries().limit(limits=1)) as pool:
            yield pool.map
