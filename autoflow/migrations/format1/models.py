"""Converts the ensemble and the record of the search."""

from __future__ import annotations

from typing import Any

from autoflow.components.learners.trees.tree_arrays import Trees
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.stack import Stack
from autoflow.migrations.format1.converting import as_record, convert, converter, same_fields
from autoflow.migrations.format1.workflows import name_classes, task_of
from autoflow.model.intervals import Intervals
from autoflow.model.model import Member, Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.outcome import Fitted, SearchResult
from autoflow.search.trial import Answer, Trial

same_fields("autoflow.ensemble.blend.Blend", Blend)
same_fields("autoflow.ensemble.stack.Stack", Stack)
same_fields("autoflow.model.evidence.Evidence", ValidationSummary)
same_fields("autoflow.model.model.Member", Member)
same_fields("autoflow.model.outcome.Fitted", Fitted)
same_fields("autoflow.model.outcome.Record", SearchResult)
same_fields("autoflow.search.trial.Answer", Answer)
same_fields("autoflow.search.trial.Trial", Trial)


@converter("autoflow.ensemble.intervals.Intervals")
def _intervals(old: Any) -> Intervals:
    return as_record(old, Intervals, models=tuple(map(Trees.from_lightgbm, old.models)))


@converter("autoflow.model.model.Model")
def _model(old: Any) -> Model:
    model = as_record(old, Model, task=task_of(convert(old.classes)))
    name_classes((fold.head for member in model.members for fold in member.folds), model.task)
    return model
