"""Puts the task together from the target, the metric, the time column and the constraints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import find_label
from autoflow.manager.problem import Problem
from autoflow.task.metric import Metric
from autoflow.training.params import EstimatorParams


def with_task(
    problem: Problem, manager: DataManager, settings: EstimatorParams
) -> tuple[Problem, Metric]:
    """The problem, whose target now carries the whole task, and its metric."""
    target = problem.target
    metric = Metric(settings.metric, target, problem.frame, settings.pos_label)
    metric.check_domain()
    if settings.pos_label is None:
        metric.warn_of_unnamed_class()
    names = {profile.label: profile.name for profile in manager._profiles}
    constraints = _constraints(settings.monotonic, problem.frame)
    task = replace(
        target.task,
        loss=metric.loss,
        floor=metric.loss.floor(target.values),
        time_column=None
        if target.times is None
        else names.get(problem.time_column, str(problem.time_column)),
        monotonic={names.get(label, str(label)): sign for label, sign in constraints.items()},
    )
    metric.target = replace(metric.target, task=task)
    return replace(problem, target=replace(target, task=task)), metric


def _constraints(given: Any, frame: pd.DataFrame) -> dict[Any, int]:
    if given is None:
        return {}
    example = "such as {'duration': 1, 'income': -1}"
    if not isinstance(given, Mapping):
        raise ValueError(f"monotonic_cst is a dict of columns, {example}; not {given!r}.")
    for name, sign in given.items():
        if not isinstance(sign, Real) or sign not in (1, 0, -1):
            raise ValueError(f"monotonic_cst gives {name!r} {sign!r}. Give 1 or -1, {example}.")
    labelled = {find_label(frame, name, "monotonic_cst"): sign for name, sign in given.items()}
    return {label: int(sign) for label, sign in labelled.items() if sign}
