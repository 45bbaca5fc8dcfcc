"""The scikit-learn steps that `to_code()` writes a workflow with. They need no optuna."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin

from autoflow.components import catalogue
from autoflow.components.base.learner import FitBudget
from autoflow.components.base.user_estimators import prepared
from autoflow.components.preprocessing import operate
from autoflow.hdl.narrowing import check_constraints
from autoflow.manager.frames import as_frame, column_or_values, find_label
from autoflow.manager.ordinal import as_ranks
from autoflow.manager.profile import KIND_OF_GROUP
from autoflow.manager.profiling import profile_column
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table, concatenate, merge
from autoflow.manager.target import read_target
from autoflow.records import RECORDS
from autoflow.related.features import Age, Aggregate, Column
from autoflow.related.pipeline import AddFeatures, RelatedPipeline, WithFeatures
from autoflow.related.schema import aggregate_profile
from autoflow.saving.pickles import PickledAsData
from autoflow.task.building import build_task
from autoflow.task.decision import decide, scales_at
from autoflow.task.losses import Loss
from autoflow.task.target import Target
from autoflow.workflow.final_estimator import FinalEstimator, Sample
from autoflow.workflow.fitted import FittedStep, first_groups
from autoflow.workflow.retargeting import under_task
from hdl.candidates import Step
from hdl.edges import parse_key
from hdl.errors import nearest
from hdl.traversal import Groups

__all__ = [
    "AddFeatures",
    "Age",
    "Aggregate",
    "Classifier",
    "Column",
    "Edge",
    "ReadTable",
    "Regressor",
    "RelatedPipeline",
    "Split",
    "component",
    "loss",
]


def component(name: str, /, **parameters: Any) -> Any:
    """Build a built-in or registered component. Built-in steps also work alone, on DataFrames.

    >>> component("encode.label").fit_transform({"fruit": ["pear", "apple"]}).fruit.tolist()
    [2.0, 1.0]
    """
    factory = catalogue.find(Step(name)).factory
    catalogue.check_names(factory, parameters)
    return factory(**parameters)


def loss(name: str, /, **parameters: float) -> Loss:
    """Build a loss for `ReadTable`, by the name that saved models give it.

    >>> loss("pinball loss", level=0.9).name
    'pinball loss at 0.9'
    """
    losses = {key: layout.cls for key, layout in RECORDS.items() if issubclass(layout.cls, Loss)}
    if name not in losses:
        raise ValueError(f"Unknown loss {name!r}. {nearest(name, losses)}")
    catalogue.check_names(losses[name], parameters)
    return losses[name](**parameters)


@dataclass(frozen=True)
class _Grouped:
    """What passes from one step of the pipeline to the next. It has a target only at fit."""

    contents: Mapping[str, Sequence[Table]]
    rows: int
    seed: int
    # The table as it was read, which holds the time column.
    first: Table
    target: Target | None = None

    def entering(self, key: str) -> Table:
        return concatenate(Groups(self.contents).entering(parse_key(key, {})), self.rows)

    def after(self, key: str, outputs: Sequence[Table]) -> _Grouped:
        groups = Groups(self.contents)
        groups.traverse([parse_key(key, {})], lambda *_: [[output] for output in outputs])
        return replace(self, contents=groups.contents)


class _Stage(PickledAsData, TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> _Stage:
        self.fit_transform(X, y)
        return self


class ReadTable(_Stage):
    """The first step of a pipeline: it reads a raw table, and sorts its columns into groups.

    Parameters
    ----------
    groups : dict
        The names of the columns that start in each group.
    task : "classification" or "regression"
        What the target is.
    kinds : dict, optional
        "num", "cat", "date" or "text" for each column whose group does not imply its kind.
    random_state : int
        The seed of all later steps.
    loss : result of `loss`, optional
        What the learner minimises.
    time_column, monotonic_cst, pos_label : optional
        As for the estimators. They hold for all later steps.
    orders : dict, optional
        The levels of each column of ordered categories, which is then read as their ranks.
    gap : float
        As for the estimators' `fit`, but in the time column's units, which for dates are seconds.
    entity_column : str, optional
        A column of ids. While they train, the steps treat some of its values as new.
    """

    pos_label: Any = None
    orders: Mapping[str, Sequence[str]] | None = None
    gap: float = 0.0
    entity_column: str | None = None

    def __init__(
        self,
        groups: Mapping[str, Sequence[str]],
        task: str,
        kinds: Mapping[str, str] | None = None,
        random_state: int = 0,
        loss: Loss | None = None,
        time_column: str | None = None,
        monotonic_cst: Mapping[str, int] | None = None,
        pos_label: Any = None,
        orders: Mapping[str, Sequence[str]] | None = None,
        gap: float = 0.0,
        entity_column: str | None = None,
    ) -> None:
        self.groups = groups
        self.task = task
        self.kinds = kinds
        self.random_state = random_state
        self.loss = loss
        self.time_column = time_column
        self.monotonic_cst = monotonic_cst
        self.pos_label = pos_label
        self.orders = orders
        self.gap = gap
        self.entity_column = entity_column

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> _Grouped:
        X, made = X if isinstance(X, WithFeatures) else (X, None)
        frame, profiles = as_frame(X, self.groups), []
        for group, names in self.groups.items():
            for name in names:
                kind = (self.kinds or {}).get(name, KIND_OF_GROUP.get(group, "num"))
                series = frame[find_label(frame, name, f"the group {group!r}")]
                if made and isinstance(made.features.get(name), Aggregate):
                    profile = aggregate_profile(name, series.to_numpy(), group)
                elif self.orders and name in self.orders:
                    profile = replace(profile_column(series, name, "cat"), group=group)
                    profile = as_ranks(profile, series, self.orders[name])
                else:
                    profile = replace(profile_column(series, name, kind), group=group)
                is_related = made and group in made.links
                profiles.append(replace(profile, aggregators=("",)) if is_related else profile)
        self.schema_ = Schema.learn(frame, profiles, list(frame.columns))
        target = read_target(column_or_values(frame, y, "the target")[0], self.task)
        task = build_task(
            target,
            loss=self.loss,
            time_column=self.time_column,
            gap=self.gap,
            entity_column=self.entity_column,
            pos_label=self.pos_label,
            monotonic_cst=self.monotonic_cst,
        )
        check_constraints(task, profiles)
        table = self.schema_.read(frame, training=True)
        return replace(self._grouped(table), target=under_task(task, target, self.schema_, frame))

    def transform(self, X: Any) -> _Grouped:
        return self._grouped(self.schema_.read(X))

    def _grouped(self, table: Table) -> _Grouped:
        contents = {group: [part] for group, part in zip(self.schema_.groups, first_groups(table))}
        return _Grouped(contents, table.rows, self.random_state, table)


class Split(_Stage):
    """Splits a group: the columns in `first` go to `b` of the edge "a->b,c", the rest to `c`."""

    def __init__(self, key: str, first: Sequence[str]) -> None:
        self.key = key
        self.first = first

    def fit_transform(self, X: _Grouped, y: Any = None, **_: Any) -> _Grouped:
        table, first = X.entering(self.key), set(self.first)
        self.sides_ = (
            table.where(lambda _, c: c.name in first),
            table.where(lambda _, c: c.name not in first),
        )
        return self.transform(X)

    def transform(self, X: _Grouped) -> _Grouped:
        return X.after(self.key, [X.entering(self.key).select(side) for side in self.sides_])


class Edge(_Stage):
    """Runs `steps`, one after the other, on the edge `key`, such as "cat->num".

    With `columns`, only those enter. They are the features that aggregators picked in the search.
    """

    columns: Sequence[str] | None = None

    def __init__(
        self, key: str, steps: Sequence[Any], columns: Sequence[str] | None = None
    ) -> None:
        self.key = key
        self.steps = steps
        self.columns = columns

    def fit_transform(self, X: _Grouped, y: Any = None, **_: Any) -> _Grouped:
        self.fitted_, table = _learn_chain(self.steps, self._entering(X), X)
        return X.after(self.key, [table])

    def transform(self, X: _Grouped) -> _Grouped:
        return X.after(self.key, [_apply_chain(self.fitted_, self._entering(X))])

    def _entering(self, X: _Grouped) -> Table:
        table = X.entering(self.key)
        if self.columns is None:
            return table
        blocks = [block for block in table.blocks if block.levels]
        if self.columns:
            numbers = merge([block for block in table.blocks if not block.levels])
            positions = {column.name: at for at, column in enumerate(numbers.columns)}
            blocks.append(numbers.select([positions[name] for name in self.columns]))
        return Table(tuple(blocks), table.rows)


class _Learner(PickledAsData, BaseEstimator):
    def __init__(self, key: str, steps: Sequence[Any], target: Sequence[Any] = ()) -> None:
        self.key = key
        self.steps = steps
        self.target = target

    def fit(self, X: _Grouped, y: Any = None, sample_weight: Any = None) -> _Learner:
        assert X.target is not None
        self.fitted_, table = _learn_chain(self.steps[:-1], X.entering(self.key), X)
        on_target = [step for step in self.target if not isinstance(step, operate.KeepGoing)]
        self.head_ = FinalEstimator.of(prepared(self.steps[-1], X.seed), on_target, X.seed)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        self.head_.learn(Sample(table, replace(X.target, weights=weights)), None, FitBudget(X.seed))
        if X.target.classes is not None:
            self.classes_ = X.target.classes
        return self

    def _predict(self, X: _Grouped) -> np.ndarray:
        table = _apply_chain(self.fitted_, X.entering(self.key))
        return self.head_.predict(self.head_.matrix(table), self.head_.times(X.first))


class Classifier(ClassifierMixin, _Learner):
    """The edge that ends in the target. The last of `steps` is the learner.

    Of two classes, the positive one is predicted above `threshold`. It is `ReadTable`'s
    `pos_label`, or else the second. Of more, the label is the class whose probability, times its
    entry in `class_scales`, is highest.
    """

    def __init__(
        self,
        key: str,
        steps: Sequence[Any],
        target: Sequence[Any] = (),
        threshold: float | None = None,
        class_scales: Sequence[float] | None = None,
    ) -> None:
        super().__init__(key, steps, target)
        self.threshold = threshold
        self.class_scales = class_scales

    def predict_proba(self, X: _Grouped) -> np.ndarray:
        return self._predict(X)

    def predict(self, X: _Grouped) -> np.ndarray:
        scales = None if self.class_scales is None else np.asarray(self.class_scales)
        positive = self.head_.task.positive
        if self.threshold is not None:
            scales = scales_at(self.threshold, len(self.classes_), positive)
        return self.classes_[decide(self._predict(X), scales, positive)]


class Regressor(RegressorMixin, _Learner):
    """The edge that ends in the target. The last of `steps` learns it after the `target` steps."""

    def predict(self, X: _Grouped) -> np.ndarray:
        return self._predict(X)[:, 0]


def _learn_chain(
    steps: Sequence[Any], table: Table, X: _Grouped
) -> tuple[list[FittedStep | None], Table]:
    """Fit the steps in turn. Return them, with None for `operate.drop`, and their output."""
    assert X.target is not None
    fitted: list[FittedStep | None] = []
    for step in steps:
        if isinstance(step, operate.Drop):
            fitted, table = [None], Table((), table.rows)
        elif not isinstance(step, operate.KeepGoing):
            learnt = FittedStep.of(prepared(step, X.seed))
            fitted.append(learnt)
            table = learnt.learn(table, X.target, X.seed)[0]
    return fitted, table


def _apply_chain(fitted: Sequence[FittedStep | None], table: Table) -> Table:
    for step in fitted:
        table = step.apply(table)[0] if step else Table((), table.rows)
    return table
