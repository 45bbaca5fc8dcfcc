"""The fitted ensemble: its members' fold models, and how their predictions are combined."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.ensemble.blend import Blend
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model import warm_up
from autoflow.model.gate import Gate
from autoflow.model.intervals import Intervals
from autoflow.model.predictor import Predictor
from autoflow.records import record
from autoflow.task.task import Task
from autoflow.workflow.fitted import FoldModel

_BATCH_ROWS = 8_192
_INTERVAL_COLUMNS = 60


@record("member")
class Member(NamedTuple):
    trial: int
    folds: tuple[FoldModel, ...]

    def check_saved(self) -> None:
        if not self.folds or not all(isinstance(fold, FoldModel) for fold in self.folds):
            raise ValueError("A member needs fold models.")


@record("model")
@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    task: Task
    members: tuple[Member, ...]
    blend: Blend
    intervals: Intervals | None = None
    gate: Gate | None = None
    # A digest of what was fitted, from which `model_id` is made. Release 0.2 did not keep one.
    fingerprint: str = ""

    @property
    def classes(self) -> np.ndarray | None:
        return self.task.classes

    def predict(self, table: Table, threads: int = 1) -> np.ndarray:
        """Return (n_rows, n_classes) probabilities, or (n_rows, 1) values for regression."""
        if not table.rows:
            return np.empty((0, self.task.width))
        if table.rows <= _BATCH_ROWS:
            return self.combine(list(self._predictor_for(table)(table, threads)), table)
        parts = np.array_split(np.arange(table.rows), math.ceil(table.rows / _BATCH_ROWS))
        return np.vstack([self.predict(table.take(rows), threads) for rows in parts])

    def combine(self, means: list[Any], table: Table) -> np.ndarray:
        """Combine the members' predictions, which may be arrays or tensors."""
        shifts = self.gate(table) if self.gate else None
        return self.task.bounded(self.blend.combine(means, shifts))

    def interval(self, table: Table, coverage: float, threads: int) -> np.ndarray:
        return self.interval_around(self.predict(table, threads), table, coverage)

    def interval_around(self, predicted: np.ndarray, table: Table, coverage: float) -> np.ndarray:
        assert self.intervals is not None
        half_widths = self.intervals.half_widths(interval_features(table, predicted), coverage)
        return np.maximum(predicted + np.outer(half_widths, [-1, 1]), self.task.lowest_target)

    def warm_up(self, row: Table | None = None) -> None:
        """Build the session now. Give a real `row` if a user's step may refuse missing values."""
        self.predict(row or self.blank_row())

    def first_use(self) -> AbstractContextManager[Any]:
        """Return the lock to hold while reading rows, which is none once the session is built."""
        return nullcontext() if vars(self).get("_predictor") else warm_up.lock()

    def blank_row(self) -> Table:
        """Return one row in which every value is missing."""
        labels = pd.Index(self.schema.labels, dtype=object, tupleize_cols=False)
        return self.schema.read(pd.DataFrame(np.nan, range(1), labels))

    def changed(self, **changes: Any) -> Model:
        """Return a copy with another blend, gate or intervals. It shares the members' session."""
        model = replace(self, members=self.members, **changes)
        vars(model)["_predictor"] = vars(self).get("_predictor")
        return model

    def check_saved(self) -> None:
        if not self.members or len(self.members) != len(self.blend.weights):
            raise ValueError("A model needs members, and a weight for each.")
        if self.gate and len(self.gate.trees.base) != len(self.members):
            raise ValueError("A gate needs an output for each member.")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _predictor_for(self, table: Table) -> Predictor:
        attributes = vars(self)
        if attributes.get("_predictor") is None:
            with warm_up.lock():
                if attributes.get("_predictor") is None:
                    folds = [member.folds for member in self.members]
                    attributes["_predictor"] = Predictor(folds, table.take(np.zeros(1, int)))
        return attributes["_predictor"]


def interval_features(table: Table, predicted: np.ndarray) -> np.ndarray:
    return np.hstack(
        [predicted, *(block.numbers()[:, :_INTERVAL_COLUMNS] for block in table.blocks)]
    )
