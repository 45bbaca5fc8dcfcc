"""Reads the estimator's parameters into the task and the metric of a fit."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import find_label
from autoflow.manager.problem import Problem
from autoflow.task.building import build_task, read_constraints
from autoflow.task.metric import Metric
from autoflow.training.params import EstimatorParams


def with_task(
    problem: Problem, manager: DataManager, settings: EstimatorParams
) -> tuple[Problem, Metric]:
    """Return the problem, whose target now carries the whole task, and its metric."""
    target = problem.target
    metric = Metric(settings.metric, target, problem.frame, settings.pos_label)
    if settings.pos_label is None:
        metric.warn_of_unnamed_class()
    schema_names = {profile.label: profile.name for profile in manager._profiles}

    def schema_name(label: Hashable) -> str:
        return schema_names.get(label, str(label))

    constraints = {
        schema_name(find_label(problem.frame, column, "monotonic_cst")): sign
        for column, sign in read_constraints(settings.monotonic).items()
    }
    task = build_task(
        target,
        loss=metric.loss,
        time_column=None if target.times is None else schema_name(problem.time_column),
        monotonic_cst=constraints,
    )
    metric.target = replace(metric.target, task=task)
    return replace(problem, target=replace(target, task=task)), metric
