"""Reads the rows of a fit once, and gives each target its task, its metric and its folds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.data_manager import DataManager
from autoflow.manager.problem import FitArguments, Problem
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.manager.target import check_learnable, find_missing_marks, read_target
from autoflow.multioutput.columns import known_rows, naming_target
from autoflow.multioutput.joint import own_part
from autoflow.multioutput.joint_target import JointTarget
from autoflow.multioutput.shared_data import SharedTargets, with_known_rows
from autoflow.search.evaluation.folds import FoldPlan, plan_folds
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.task import REGRESSION, Task
from autoflow.training.labels import with_fitted_labels
from autoflow.training.params import EstimatorParams
from autoflow.training.structure import KnownTarget, Structure
from autoflow.training.tasks import with_task
from autoflow.warning_filters import recorded
from autoflow.workflow.fitter import FoldResult

# If the planned folds would score fewer values of some target, every row is validated.
_FEWEST_SCORED_VALUES, _FOLDS_IF_SCARCE = 30, 3
# The entity and the gap are sought in about this many values, and in at least this many targets.
_VALUES_FOR_STRUCTURE, _FEWEST_FOR_STRUCTURE = 200_000, 4


def refuse_unsupported(params: EstimatorParams) -> None:
    is_set = {
        "monotonic_cst": bool(params.monotonic),
        "max_predict_ms": math.isfinite(params.one_row_seconds),
        "store": params.store is not None,
    }
    for name in filter(is_set.get, is_set):
        raise ValueError(
            f"{name} is not supported with several targets. Leave it unset, or fit a model for "
            "each target."
        )


@dataclass(frozen=True, eq=False)
class TargetValues:
    """The targets as they were read. Each has a row for every row of the table.

    Where `known`, of shape (rows, targets), is false, a target holds one of its other values, which
    nothing is trained or scored on.
    """

    names: tuple[Hashable, ...]
    targets: tuple[Target, ...]
    known: np.ndarray

    @classmethod
    def read(
        cls, columns: pd.DataFrame, kind: str, earlier: Sequence[Task] | None = None
    ) -> TargetValues:
        """`earlier` are the tasks of the model that is being refitted."""
        targets, masks = [], []
        for at, (name, values) in enumerate(columns.items()):
            with naming_target(name):
                masks.append(known := known_rows(values, kind))
                if not known.any():
                    raise ValueError("All its values are missing. Leave it out.")
                _warn_of_marks(name, values, kind)
                values = values[known].infer_objects()
                if earlier:
                    values = with_fitted_labels(values.to_frame(0), 0, earlier[at].classes)[0]
                target = read_target(values, kind)
            filled = np.resize(target.values, len(known))
            filled[known] = target.values
            targets.append(replace(target, values=filled))
        names, known = tuple(columns.columns), np.column_stack(masks)
        for at, name in enumerate(names):
            with naming_target(name), naming_warnings(name):
                if targets[at].n_classes == 1:
                    targets[at], known[0, at] = _with_absent_class(targets[at], targets), False
                else:
                    check_learnable(targets[at].take(np.flatnonzero(known[:, at])))
        return cls(names, tuple(targets), known)

    def sample(self) -> list[KnownTarget]:
        """Return all targets of a small table, and else some that are evenly spread among them."""
        count = max(_FEWEST_FOR_STRUCTURE, _VALUES_FOR_STRUCTURE // len(self.known))
        return [*zip(self.targets, self.known.T)][:: math.ceil(len(self.targets) / count)]

    def problem(self, given: FitArguments, time_style: Any = None) -> Problem:
        """Read the other arguments. The problem's target is the joint one."""
        problem = Problem.read(given._replace(y=np.zeros(len(self.known))), REGRESSION, time_style)
        common = problem.target
        if common.weights is not None:
            for name, total in zip(self.names, common.weights @ self.known):
                if not total:
                    raise ValueError(f"Target {name!r}: Every row that has it weighs nothing.")
        first = replace(self.targets[0], weights=common.weights, validation=common.validation)
        joint = JointTarget.of([first, *self.targets[1:]], self.known)
        return replace(problem, target=joint, target_name=self.names)


@dataclass(frozen=True, eq=False)
class TargetProblem:
    """One target, as the search and the ensemble see it."""

    problem: Problem
    metric: Metric
    # Of shape (rows,): whether the row has a value.
    known: np.ndarray
    # The shared folds that have values of it on both sides, and those folds without its missing
    # rows. Its trials number their folds by position in these.
    folds: tuple[int, ...]
    plan: FoldPlan
    # The shared folds behind `plan.extra`, which are numbered on from the search's.
    extra_folds: tuple[int, ...]

    @property
    def name(self) -> Hashable:
        return self.problem.target_name

    @property
    def target(self) -> Target:
        return self.problem.target


@dataclass(frozen=True, eq=False)
class Problems:
    """All that is known of a fit's targets before any workflow runs."""

    joint: JointTarget
    plan: FoldPlan
    each: tuple[TargetProblem, ...]
    structure: Structure

    @classmethod
    def of(
        cls,
        values: TargetValues,
        problem: Problem,
        structure: Structure,
        manager: DataManager,
        params: EstimatorParams,
        core_seconds: float,
    ) -> Problems:
        common, problems, metrics = problem.target, [], []
        for name, target in zip(values.names, values.targets):
            target = replace(target, weights=common.weights, validation=common.validation)
            own = replace(problem, target=target, target_name=name)
            with naming_target(name):
                own, metric = with_task(own, manager, params, entity=structure.hidden_entity)
            problems.append(own)
            metrics.append(metric)
        targets = [own.target for own in problems]
        joint = JointTarget.of(targets, values.known)
        plan = _plan(replace(problem, target=joint), targets, values.known, params, core_seconds)
        each = []
        for own, metric, known in zip(problems, metrics, values.known.T):
            cuts = {at: with_known_rows(cut, known) for at, cut in enumerate(plan.cuts)}
            cuts = {at: cut for at, cut in cuts.items() if len(cut.train) and len(cut.valid)}
            if not cuts:
                raise ValueError(
                    f"Target {own.target_name!r}: No fold has values of it both to train and to "
                    f"validate on; it has {known.sum():,} in all. Add values, or leave it out."
                )
            extra = {
                at: cut._replace(key=shared.key)
                for at, shared in enumerate(plan.extra, len(plan))
                for cut in [with_known_rows(shared, known)]
                if min(len(cut.train), len(cut.valid)) >= _FEWEST_SCORED_VALUES
            }
            own_plan = FoldPlan(tuple(cuts.values()), extra=tuple(extra.values()))
            each.append(TargetProblem(own, metric, known, tuple(cuts), own_plan, tuple(extra)))
        if structure.entity:
            # It was measured on one of the targets, so the others must not be warned of it.
            structure = replace(structure, entity=structure.entity._replace(correlation=0.0))
        return cls(joint, plan, tuple(each), structure)

    @property
    def refits_members(self) -> bool:
        """Whether the folds leave out so many rows that members are fitted again on all."""
        return self.plan.leaves_out_some_of(len(self.joint.values))

    def folds_of(self, target: int | None) -> Sequence[int]:
        """Return the shared folds that a trial runs for this target, or for all at once."""
        return range(len(self.plan)) if target is None else self.each[target].folds

    def predicted_for(
        self, target: int, fold: int, result: FoldResult, is_joint: bool
    ) -> np.ndarray:
        """Return what a shared fold predicts for those of its rows that have this target."""
        assert result.predicted is not None
        own, predicted = self.each[target], result.predicted
        if is_joint:
            valid = (*self.plan.cuts, *self.plan.extra)[fold].valid
            predicted = own_part(
                predicted[own.known[valid]], self.joint.start_of(target), own.target.task
            )
        return predicted.astype(own.target.task.pick(np.float32, float))

    def shared_data(self, schema: Schema, table: Table, seed: int, scratch: str) -> SharedTargets:
        return SharedTargets(
            table,
            tuple(schema.groups),
            self.joint,
            (*self.plan.cuts, *self.plan.extra),
            seed,
            scratch,
            targets=tuple(own.target for own in self.each),
            known=np.column_stack([own.known for own in self.each]),
        )


@contextmanager
def naming_warnings(name: Hashable) -> Iterator[None]:
    """Say which target each warning is about."""
    with recorded() as caught:
        yield
    for warning in caught:
        if issubclass(warning.category, UserWarning):
            warnings.warn(f"Target {name!r}: {warning.message}", warning.category, stacklevel=3)


def _warn_of_marks(name: Hashable, values: pd.Series, kind: str) -> None:
    count, marks = find_missing_marks(values, kind)
    if count:
        warnings.warn(
            f"Target {name!r}: {count:,} values that are written as {marks} count as missing. If "
            "that is a real value, rename it or change its unit.",
            DataWarning,
            stacklevel=2,
        )


def _with_absent_class(target: Target, all_targets: Sequence[Target]) -> Target:
    """Give a label that never varies the two classes that the other labels have.

    A metric is first tried on all classes. So the first row gets the absent one, and must then
    count as missing.
    """
    (only,) = np.asarray(target.classes).tolist()
    for other in all_targets:
        labels = np.asarray(other.classes).tolist()
        if len(labels) == 2 and only in labels:
            message = f"It is {only!r} in every row, and so will always be predicted so."
            warnings.warn(message, DataWarning, stacklevel=2)
            values = np.full(len(target.values), labels.index(only))
            values[0] = 1 - values[0]
            return Target(values, other.task)
    raise ValueError(f"It has only one class, {only!r}. Leave it out.")


def _plan(
    problem: Problem,
    targets: Sequence[Target],
    known: np.ndarray,
    params: EstimatorParams,
    core_seconds: float,
) -> FoldPlan:
    """Plan the folds. Classes are stratified by the target that has the rarest."""
    leading, rarest = problem.target, np.inf
    for target, rows in zip(targets, known.T):
        counts = np.bincount(target.values[rows]) if target.n_classes else np.zeros(1)
        if len(counts) > 1 and 1 < counts.min() < rarest:
            leading, rarest = target, counts.min()
    # The joint learners cost far less than one learner for each target would.
    core_seconds /= len(targets) ** 0.5

    def planned(cv: Any) -> FoldPlan:
        return plan_folds(cv, problem.frame, leading, problem.groups, core_seconds, params.seed)

    plan = planned(params.cv)
    is_scarce = known[plan.rows(range(len(plan)))].sum(axis=0).min() < _FEWEST_SCORED_VALUES
    may_validate_more = leading.times is None and 2 * plan.validated < len(known)
    if params.cv is None and is_scarce and may_validate_more:
        return planned(_FOLDS_IF_SCARCE)
    return plan
