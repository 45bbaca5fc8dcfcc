"""Carries a task over to the rows that a workflow is fitted on again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from autoflow.manager.frames import find_label
from autoflow.manager.schema import Schema
from autoflow.manager.times import read_times
from autoflow.task.target import Target
from autoflow.task.task import Task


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
    """The time column need not be a feature. If it is one, it is read as the schema reads it."""
    style = next((profile.style for profile in schema.profiles if profile.name == name), None)
    labels = {str(label): label for label in frame.columns}
    return read_times(frame[find_label(frame, labels.get(name, name), "time_column")], style)[0]
