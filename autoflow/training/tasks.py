"""Reads the estimator's parameters into the task and the metric of a fit."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import replace

from autoflow.exceptions import DataWarning
from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import find_label
from autoflow.manager.problem import Problem
from autoflow.task.building import build_task, read_constraints
from autoflow.task.metric import Metric
from autoflow.task.positive_class import scored_label, warn_of_assumed_class
from autoflow.task.task import Task
from autoflow.training.params import EstimatorParams


def with_task(
    problem: Problem,
    manager: DataManager,
    params: EstimatorParams,
    earlier: Task | None = None,
    entity: Hashable = None,
) -> tuple[Problem, Metric]:
    """Return the problem, whose target now carries the whole task, and its metric.

    `earlier` is the task of the model that is being refitted. `entity` is the label of the
    column whose values may be new at predict.
    """
    target, pos_label = problem.target, params.pos_label
    # A model of release 0.2 keeps its constraints and its threshold about the second class.
    is_from_old_release = earlier and earlier.n_classes == 2 and earlier.pos_label_index is None
    keeps_old_meaning = is_from_old_release and params.costs is None
    scored = scored_label(target.task, pos_label) if keeps_old_meaning else pos_label
    metric = Metric(params.metric, target, problem.frame, scored)
    schema_names = {profile.label: profile.name for profile in manager._profiles}

    def schema_name(label: Hashable) -> str:
        return schema_names.get(label, str(label))

    constraints = {
        schema_name(find_label(problem.frame, column, "monotonic_cst")): sign
        for column, sign in read_constraints(params.monotonic).items()
    }
    task = build_task(
        target,
        loss=metric.loss,
        time_column=None if target.times is None else schema_name(problem.time_column),
        pos_label=None if keeps_old_meaning else pos_label,
        monotonic_cst=constraints,
        costs=params.costs,
        gap=0.0 if target.times is None else target.validation.gap,
        entity_column=None if entity is None else schema_name(entity),
    )
    if keeps_old_meaning:
        task = replace(task, pos_label_index=None)
    elif pos_label is None:
        dependents = {
            f"the metric {metric.name}": metric.depends_on_positive_class,
            "monotonic_cst": bool(constraints),
            "costs": task.costs is not None,
        }
        warn_of_assumed_class(task, [name for name, depends in dependents.items() if depends])
    if metric.is_one_sided and task.costs is None:
        warnings.warn(
            f"The metric {metric.name} is best when nearly every row is flagged or nearly none, so "
            "the threshold is not tuned to it, and stays at 0.5. To trade one kind of mistake for "
            "the other, pass costs, or set threshold_ after fit.",
            DataWarning,
            stacklevel=2,
        )
    metric.target = replace(metric.target, task=task)
    return replace(problem, target=replace(target, task=task)), metric
