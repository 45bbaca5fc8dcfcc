"""Converts feature steps, the learners that keep rows, and the adapters of users' objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoflow.components.base.learner import Range
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.user_estimators import UserLearner, UserStep
from autoflow.migrations.format1.converting import as_component, as_record, converter, same_fields
from autoflow.task.task import Task

same_fields("autoflow.components.learner.Range", Range)
same_fields("autoflow.components.foreign.ForeignStep", UserStep)

for _old, _name in {
    "CodesAsCategories": "feature.codes",
    "Arithmetic": "feature.arithmetic",
    "Aggregates": "feature.aggregate",
}.items():
    converter(f"autoflow.components.features.{_old}")(
        lambda old, name=_name: as_component(old, name)
    )


@converter("autoflow.components.features.CategoryPairs")
def _pairs(old: Any) -> Any:
    learnt = {"known_": Ragged.of(old.known_)} if "known_" in vars(old) else {}
    return as_component(old, "feature.pairs", **learnt)


@converter("autoflow.components.kernel.KernelRidge")
def _kernel(old: Any) -> Any:
    if "centers_" not in vars(old):
        return as_component(old, "kernel")
    return as_component(old, "kernel", calibration_=getattr(old, "link_", None), in_single_=False)


@converter("autoflow.components.neighbours.Neighbours")
def _neighbours(old: Any) -> Any:
    if "index_" not in vars(old):
        return as_component(old, "knn")
    points = old.index_._fit_X
    return as_component(old, "knn", points_=points, origin_=np.zeros(points.shape[1]), center_=0.0)


@converter("autoflow.components.foreign.ForeignLearner")
def _own_learner(old: Any) -> UserLearner:
    count = getattr(old, "n_classes", 0)
    return as_record(old, UserLearner, task=Task.of_classes(np.arange(count)) if count else Task())
