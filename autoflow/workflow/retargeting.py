"""Gives a task to the rows that a single workflow is fitted on, outside a search."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from autoflow.diagnostics.structure.entities import entity_codes
from autoflow.manager.codebook import factorize
from autoflow.manager.frames import find_label
from autoflow.manager.schema import Schema
from autoflow.manager.times import read_times
from autoflow.task.building import rebuild_task
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import NEW_ENTITY_SHARE, Validation


def under_task(task: Task, target: Target, schema: Schema, frame: pd.DataFrame) -> Target:
    """Return the target with the choices of this task, and with its times and entities."""
    task = rebuild_task(task, target)
    times = None if task.time_column is None else _times(task.time_column, schema, frame)
    validation = Validation(times, task.gap)
    labels = {profile.name: profile.label for profile in schema.profiles}
    if task.entity_column in labels:
        cells = frame[find_label(frame, labels[task.entity_column], "entity_column")]
        entities = entity_codes(factorize(cells)[0])
        validation = replace(validation, entities=entities, new_share=NEW_ENTITY_SHARE)
    return replace(target, task=task, validation=validation)


def _times(name: str, schema: Schema, frame: pd.DataFrame) -> np.ndarray:
    """The time column need not be a feature. If it is one, it is read as the schema reads it."""
    style = next((profile.style for profile in schema.profiles if profile.name == name), None)
    labels = {str(label): label for label in frame.columns}
    return read_times(frame[find_label(frame, labels.get(name, name), "time_column")], style)[0]
