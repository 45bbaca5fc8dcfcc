"""Gathers the final ensemble's predictions for rows that it had not seen, by situation."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from autoflow.ensemble.blend import Blend
from autoflow.manager.table import Block, Table
from autoflow.model.model import Model
from autoflow.model.situations import OutOfFold
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.task.situations import are_new, situations_in
from autoflow.task.target import Target
from autoflow.training.situations import Validated

# Predictions that members made after the search, by trial number and fold. The plan's extra folds
# are numbered on from its own.
ExtraPredictions = Mapping[tuple[int, int], np.ndarray]

# Members with less of the weight than this cannot stand for the ensemble.
_LEAST_WEIGHT = 0.3


class FoldRows:
    """The validation rows of the folds that the members ran, one fold after another."""

    def __init__(self, plan: FoldPlan, folds: list[int], target: Target) -> None:
        self._plan, self._target = plan, target
        self._splits = [(plan.cuts[fold].train, plan.cuts[fold].valid) for fold in folds]
        self.rows = plan.rows(folds)
        # Each row's place in `folds`.
        self.folds = np.repeat(range(len(folds)), [len(valid) for _, valid in self._splits])
        # Forward folds overlap. A row counts in its last fold, which looks furthest ahead to it.
        self.counts = np.zeros(len(self.rows), bool)
        self.counts[len(self.rows) - 1 - np.unique(self.rows[::-1], return_index=True)[1]] = True

    def table_as_met(self, table: Table, places: np.ndarray) -> Table:
        """Return the rows at these places, with an id as unseen where it was new to its fold.

        So the gate and the intervals can tell known entities from new ones, as they must later.
        """
        met, entities = table.take(self.rows[places]), self._target.validation.entities
        if entities is None:
            return met
        is_new = are_new(entities, self._splits)[places]
        column = self._target.task.entity_column
        return Table(tuple(with_unseen(block, column, is_new) for block in met.blocks), met.rows)

    def out_of_fold(self, predicted: np.ndarray) -> OutOfFold:
        """`predicted` has a row for each of `rows`. The result has one for each of the table's."""
        held = OutOfFold()
        held.predictions = np.full((len(self._target.values), predicted.shape[1]), np.nan)
        held.predictions[self.rows[self.counts]] = predicted[self.counts]
        return held

    def by_situation(
        self, predicted: np.ndarray, decided: np.ndarray, model: Model, extra: ExtraPredictions
    ) -> dict[str, Validated | None]:
        """Return the predictions of each situation, or None where too few members had time."""
        trained_on = tuple(train for train, _ in self._splits)
        validated = Validated(self.rows, predicted, decided, self.folds, trained_on)
        masks = situations_in(self._target.validation, self._splits)
        found = {kind: validated.where(mask & self.counts) for kind, mask in masks.items()}
        on_extra_folds = {
            str(fold.key): self._on_extra_fold(at, model, extra)
            for at, fold in enumerate(self._plan.extra)
        }
        return {**found, **on_extra_folds}

    def _on_extra_fold(self, place: int, model: Model, extra: ExtraPredictions) -> Validated | None:
        fold, blend = self._plan.extra[place], model.blend
        at = len(self._plan) + place
        ran = np.array([(member.trial, at) in extra for member in model.members])
        if blend.weights[ran].sum() < _LEAST_WEIGHT:
            return None
        predictions = [extra[m.trial, at].astype(float) for m, r in zip(model.members, ran) if r]
        stack = None if blend.stack and blend.stack.reads_members and not ran.all() else blend.stack
        part = Blend(blend.weights[ran] / blend.weights[ran].sum(), stack)
        predicted = model.task.bounded(part.combine(predictions))
        folds = np.zeros(len(predicted), int)
        return Validated(fold.valid, predicted, blend.decide(predicted), folds, (fold.train,))


def with_unseen(block: Block, name: str | None, rows: np.ndarray) -> Block:
    """Return the block with a level that no step knows in these rows of the column `name`."""
    names = [column.name for column in block.columns]
    if name not in names or not block.levels:
        return block
    at, values, levels = names.index(name), block.values.copy(), list(block.levels)
    values[rows, at] = len(levels[at])
    levels[at] = np.append(np.asarray(levels[at], object), "<unseen>")
    return block._replace(values=values, levels=tuple(levels))
