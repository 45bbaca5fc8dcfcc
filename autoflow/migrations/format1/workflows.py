"""Converts a fitted workflow, that is, what holds its steps and its learner together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autoflow.components.preprocessing.target_transforms import TargetStep, UserTargetStep
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.migrations.format1.converting import (
    as_component,
    as_record,
    convert,
    converter,
    same_fields,
)
from autoflow.migrations.format1.old import fields_of, name_of
from autoflow.records import LAYOUTS
from autoflow.task.task import Task
from autoflow.workflow.final_estimator import FinalEstimator
from autoflow.workflow.fitted import FittedStep, FoldModel, Node
from autoflow.workflow.workflow import Workflow, WorkflowClassifier, WorkflowRegressor

same_fields("autoflow.workflow.fitted.FittedStep", FittedStep)
same_fields("autoflow.workflow.fitted.FoldModel", FoldModel)
same_fields("autoflow.workflow.fitted.Node", Node)


def task_of(classes: np.ndarray | None) -> Task:
    """Format 1 knew only log loss and squared error, and no floor."""
    return Task() if classes is None else Task.of_classes(classes)


def name_classes(heads: Iterable[FinalEstimator], task: Task) -> None:
    """Give the final estimators their labels. In format 1 they knew only how many there are."""
    for head in heads:
        head.task = task


@converter("autoflow.hdl.workflow_space.WorkflowSpace")
def _space(old: Any) -> WorkflowSpace:
    return as_record(old, WorkflowSpace, _monotonic={})


@converter("autoflow.components.targets.LogTarget")
def _log(old: Any) -> Any:
    return as_component(old, "target.log")


@converter("autoflow.components.targets.StandardTarget")
def _standardize(old: Any) -> Any:
    return as_component(old, "target.standardize")


@converter("autoflow.workflow.head.Head")
def _head(old: Any) -> FinalEstimator:
    steps = convert(old.target_steps)
    return as_record(
        old,
        FinalEstimator,
        target_steps=[s if isinstance(s, TargetStep) else UserTargetStep(s) for s in steps],
        task=task_of(np.arange(old.n_classes) if old.n_classes else None),
        present=old.present if len(old.present) < old.n_classes else None,
    )


@converter(
    "autoflow.workflow.workflow.WorkflowClassifier", "autoflow.workflow.workflow.WorkflowRegressor"
)
def _workflow(old: Any) -> Workflow:
    kind = WorkflowClassifier if name_of(old).endswith("Classifier") else WorkflowRegressor
    return LAYOUTS[kind].build(workflow_attributes(convert(fields_of(old))))


def workflow_attributes(held: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes of a Workflow, given the old ones with their values converted."""
    attributes = {"task": None, "class_scales": None} | held
    if "model_" in held:
        attributes["task"] = task = task_of(attributes.pop("classes_", None))
        name_classes([held["model_"].head], task)
    return attributes
