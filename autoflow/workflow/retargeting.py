"""Carries a task over to the rows that a workflow is fitted on again."""

from __future__ import annotations

from dataclasses import replace

from autoflow.manager.table import Table
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.workflow.fitted import column_of


def under_task(task: Task, target: Target, table: Table) -> Target:
    """The task gives the loss, the order and the constraints; the rows, classes and a floor."""
    if task.monotonic and target.n_classes > 2:
        raise ValueError(f"monotonic_cst needs two classes, but there are {target.n_classes}.")
    outside, what = task.loss.outside(target.values)
    if outside.any():
        raise ValueError(
            f"The workflow is fitted by {task.loss.name}, but {outside.sum():,} of the target's "
            f"values are {what}. Drop those rows, or search again under another metric."
        )
    task = replace(task, classes=target.classes, floor=task.loss.floor(target.values))
    times = None if task.time_column is None else column_of(table, task.time_column)[:, 0]
    return replace(target, task=task, times=times)
