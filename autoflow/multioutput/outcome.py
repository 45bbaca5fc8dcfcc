"""What a fit of several targets leaves behind: that of one target, for each of them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from autoflow.components.base.step import digest
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model import warm_up
from autoflow.model.identity import model_id
from autoflow.model.model import Member, Model
from autoflow.model.predictor import Predictor
from autoflow.multioutput import joint  # noqa: F401 (a file may hold its records)
from autoflow.outcome import Fitted, SearchResult
from autoflow.records import record
from autoflow.search.trial import Trial

# Rows are predicted in batches, in which the members' predictions have about this many values.
_BATCH_VALUES, _MAX_BATCH_ROWS = 8_000_000, 8_192


@record("search of several targets")
@dataclass(frozen=True, eq=False)
class TargetsSearch:
    """A trial has the same number here and in each target's own record."""

    each: tuple[SearchResult, ...]
    # Their scores are means over the targets.
    trials: tuple[Trial, ...]
    # The numbers of the trials that were fitted to all targets at once.
    joint: tuple[int, ...]

    @property
    def names(self) -> list[Hashable]:
        return [own.target_name for own in self.each]

    @property
    def weights(self) -> dict[int, float]:
        """By trial, its mean weight in the targets' ensembles."""
        totals: dict[int, float] = {}
        for own in self.each:
            for number, weight in own.weights.items():
                totals[number] = totals.get(number, 0) + weight / len(self.each)
        return totals

    def check_saved(self) -> None:
        if len(self.each) < 2 or not all(isinstance(own, SearchResult) for own in self.each):
            raise ValueError("A search of several targets needs a record for each.")
        if any(len(own.trials) != len(self.trials) for own in self.each):
            raise ValueError("The targets do not have the same trials.")


@record("fitted for several targets")
@dataclass(frozen=True, eq=False)
class TargetsFitted:
    """The targets' models. They read one schema, and share their steps and joint learners."""

    each: tuple[Fitted, ...]

    @property
    def models(self) -> list[Model]:
        return [own.model for own in self.each]

    @property
    def schema(self) -> Schema:
        return self.each[0].model.schema

    @property
    def members(self) -> list[Member]:
        return [member for model in self.models for member in model.members]

    @property
    def model_id(self) -> str:
        return digest(*map(model_id, self.models))[: len(model_id(self.each[0].model))]

    def first_use(self) -> AbstractContextManager[Any]:
        """Return the lock to hold while reading rows, which is none once the session is built."""
        return nullcontext() if vars(self).get("_predictor") else warm_up.lock()

    def blank_row(self) -> Table:
        return self.each[0].model.blank_row()

    def predict(self, table: Table, threads: int) -> list[np.ndarray]:
        """Return what each target's `Model.predict` would, from one session for them all."""
        if not table.rows:
            return [model.predict(table) for model in self.models]
        values_per_row = sum(len(model.members) * model.task.width for model in self.models)
        rows = int(np.clip(_BATCH_VALUES // values_per_row, 1, _MAX_BATCH_ROWS))
        if table.rows <= rows:
            return self.combine(self._predictor_for(table)(table, threads), table)
        parts = np.array_split(np.arange(table.rows), -(-table.rows // rows))
        batches = [self.predict(table.take(part), threads) for part in parts]
        return [np.vstack(own) for own in zip(*batches)]

    def combine(self, means: Sequence[Any], table: Table) -> list[np.ndarray]:
        """Turn the predictions of `members`, arrays or tensors, into one for each target."""
        remaining = iter(means)
        return [
            model.combine(list(islice(remaining, len(model.members))), table)
            for model in self.models
        ]

    def with_same_members(self, each: Sequence[Fitted]) -> TargetsFitted:
        """Return a copy with other blends or intervals. It shares the session."""
        # A target's own session holds the joint learners once more, so it is let go.
        copy = TargetsFitted(tuple(replace(own, model=replace(own.model)) for own in each))
        vars(copy)["_predictor"] = vars(self).get("_predictor")
        return copy

    def check_saved(self) -> None:
        if len(self.each) < 2 or not all(isinstance(own, Fitted) for own in self.each):
            raise ValueError("A model of several targets needs a model for each.")
        if any(model.schema is not self.schema for model in self.models):
            raise ValueError("The targets' models do not read the same columns.")

    def _predictor_for(self, table: Table) -> Predictor:
        attributes = vars(self)
        if attributes.get("_predictor") is None:
            with warm_up.lock():
                if attributes.get("_predictor") is None:
                    folds = [member.folds for member in self.members]
                    attributes["_predictor"] = Predictor(folds, table.take(np.zeros(1, int)))
        return attributes["_predictor"]
