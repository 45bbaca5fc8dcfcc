"""Carries a task over to the rows that a workflow is fitted on again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from autoflow.manager.schema import Schema
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.workflow.fitted import column_of


def under_task(task: Task, target: Target, schema: Schema, frame: pd.DataFrame) -> Target:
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
    times = None if task.time_column is None else _times(task.time_column, schema, frame)
    return replace(target, task=task, times=times)


def _times(name: str, schema: Schema, frame: pd.DataFrame) -> np.ndarray:
    times = column_of(replace(schema, fills={}).read(frame), name)[:, 0]
    if gaps := np.isnan(times).sum():
        raise ValueError(
            f"The time column {name!r} has {gaps:,} missing or unreadable values. "
            "Drop those rows or fill them in."
        )
    return times
