"""Turns the trials into a model for each target."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from autoflow.components.base.step import digest, sample_rows
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.stacking import fit_stack
from autoflow.ensemble.threshold import choose_class_scales
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.intervals import Intervals
from autoflow.model.model import Member, Model, interval_features
from autoflow.model.validation_summary import ValidationSummary, evidence_of
from autoflow.multioutput.joint import JointEstimator, JointFoldModel
from autoflow.multioutput.problem import Problems, TargetProblem, naming_warnings
from autoflow.multioutput.weights import Candidates, own_weights, shared_weights
from autoflow.outcome import Fitted
from autoflow.saving import codec
from autoflow.search.evaluation.scoring import out_of_fold
from autoflow.search.trial import Trial
from autoflow.training.situations import score_situations
from autoflow.training.validating import FoldRows
from autoflow.workflow.fitted import FittedStep, FoldModel, Packed
from autoflow.workflow.used_features import columns_of, used_part
from autoflow.workflow.workflow import WorkflowClassifier, WorkflowRegressor

# These many rows are enough to fix a dozen weights.
_MAX_ROWS, _MAX_CELLS = 20_000, 400_000
_MIN_ROWS_TO_CROSS_FIT = 20
# The models of the targets' errors together read about this many rows, each at least the second.
_INTERVAL_ROWS, _MIN_INTERVAL_ROWS = 40_000, 2_000
# A member of one target keeps all its fold models from this weight on, and fewer below it.
_WEIGHT_FOR_ALL_FOLDS, _MIN_FOLDS = 0.25, 2
# A learner that stops early on the rows that it is scored on gains about this much log-likelihood
# in each fold by chance. A joint learner stops once for all targets, so each gains next to none.
_OPTIMISM_PER_FOLD = 2.0


class Chosen(NamedTuple):
    """One target's members, the heaviest first."""

    trials: list[Trial]
    weights: np.ndarray
    # The trials that they were chosen among, and those trials' shared weights. A refit has none.
    rivals: Sequence[Trial] = ()
    prior: np.ndarray | None = None
    # The rivals' `Candidates.optimism`.
    optimism: np.ndarray = np.zeros(0)


class FinalFits(NamedTuple):
    """What one target's members gave after the search."""

    # By trial: the model that has seen all rows.
    on_all_rows: dict[int, Packed]
    # By trial and by the target's own number for an extra fold: the predictions.
    extra: dict[tuple[int, int], np.ndarray]


class _Rows:
    """One target's validated rows, and a sample of them that is small enough to choose by."""

    def __init__(self, problem: TargetProblem, trial: Trial) -> None:
        self.folds = sorted(trial.predicted)
        self.all = FoldRows(problem.plan, self.folds, problem.metric.target)
        counted = np.flatnonzero(self.all.counts)
        most = min(_MAX_ROWS, _MAX_CELLS // problem.target.n_outputs)
        # These are places among the folds' rows, and those are rows of the table.
        self.places = counted[sample_rows(len(counted), most, 0)]
        self.sample = self.all.rows[self.places]
        self.objective = Objective(problem.metric.target.take(self.sample))

    def predicted(self, trial: Trial) -> np.ndarray:
        return out_of_fold(trial, self.folds).astype(float)

    def columns(self, trials: Sequence[Trial]) -> np.ndarray:
        return np.array([self.objective.column(self.predicted(t)[self.places]) for t in trials])

    def candidates(self, trials: Sequence[Trial], joint: Collection[int]) -> Candidates:
        flattered = [bool(trial.rounds) and trial.number not in joint for trial in trials]
        per_row = _OPTIMISM_PER_FOLD * len(self.folds) / len(self.all.rows)
        return Candidates(self.columns(trials), self.objective, per_row * np.array(flattered))


def choose_members(
    problems: Problems, rivals: Sequence[Sequence[Trial]], joint: Collection[int], most: float
) -> list[Chosen]:
    """`rivals` has, for each target, the trials that have run on the same folds.

    `joint` has the numbers of those that were fitted to all targets at once.
    """
    each = [_Rows(p, own[0]).candidates(own, joint) for p, own in zip(problems.each, rivals)]
    numbers = [[trial.number for trial in own] for own in rivals]
    shared: dict[int, float] = {}
    if common := sorted(set.intersection(*map(set, numbers))):
        places = [[own.index(number) for number in common] for own in numbers]
        of_common = [
            Candidates(own.columns[at], own.objective, own.optimism[at])
            for own, at in zip(each, places)
        ]
        shared = dict(zip(common, shared_weights(of_common)))
    chosen = []
    for trials, own in zip(rivals, each):
        prior = np.array([shared.get(trial.number, 0.0) for trial in trials])
        weights = own_weights(own, prior, most)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        members = [trials[at] for at in order]
        chosen.append(Chosen(members, weights[order], trials, prior, own.optimism))
    return chosen


class Assembly:
    """Builds the targets' models. What several of them hold is unpacked once."""

    def __init__(self, problems: Problems, schema: Schema, table: Table, seed: int) -> None:
        self._problems, self._schema, self._table, self._seed = problems, schema, table, seed
        self._steps: dict[str, FittedStep] = {}
        self._unpacked: dict[int, FoldModel] = {}
        # By the id of an unpacked learner: a digest of its fold model's bytes.
        self._digests: dict[int, str] = {}

    def finish(
        self,
        chosen: Sequence[Chosen],
        fits: Sequence[FinalFits],
        most_members: float,
        deadline: float = math.inf,
    ) -> list[tuple[Fitted, ValidationSummary]]:
        """Return each target's model, and how it did in validation.

        A target that is behind the schedule for `deadline`, on the monotonic clock, gets no
        calibration, intervals of one width, and scores that are not cross-fitted.
        """
        members = [self._members(at, own, fits[at].on_all_rows) for at, own in enumerate(chosen)]
        schema = used_part(self._schema, (f for own in members for m in own for f in m.folds))
        table, started, finished = columns_of(schema, self._table), time.monotonic(), []
        for at, (problem, own) in enumerate(zip(self._problems.each, chosen)):
            due = started + (deadline - started) * (at + 1) / len(chosen)
            model = Model(schema, problem.target.task, members[at], Blend(own.weights))
            with naming_warnings(problem.name):
                is_late = time.monotonic() > due
                finished.append(
                    self._finish(problem, own, model, table, fits[at], most_members, is_late)
                )
        return finished

    def _members(
        self, target: int, chosen: Chosen, refitted: Mapping[int, Packed]
    ) -> tuple[Member, ...]:
        members = []
        for trial, weight in zip(chosen.trials, chosen.weights):
            packed = [model for _, model in sorted(trial.models.items())]
            if self._problems.refits_members:
                packed = [refitted.get(trial.number, packed[0])]
            elif not isinstance(self._unpack(packed[0], target), JointFoldModel):
                count = math.ceil(len(packed) * weight / _WEIGHT_FOR_ALL_FOLDS)
                packed = packed[: max(_MIN_FOLDS, count)]
            members.append(Member(trial.number, tuple(self._unpack(p, target) for p in packed)))
        return tuple(members)

    def _unpack(self, packed: Packed, target: int) -> FoldModel:
        if id(packed) not in self._unpacked:
            model = self._unpacked[id(packed)] = packed.unpack(self._steps)
            self._digests[id(model.head.learner)] = digest(
                packed.head, *(node.step for node in packed.nodes)
            )
        model = self._unpacked[id(packed)]
        if not isinstance(model.head, JointEstimator):
            return model
        task = self._problems.each[target].target.task
        return JointFoldModel.of(model, self._problems.joint.start_of(target), task)

    def _finish(
        self,
        problem: TargetProblem,
        chosen: Chosen,
        model: Model,
        table: Table,
        fits: FinalFits,
        most_members: float,
        is_late: bool,
    ) -> tuple[Fitted, ValidationSummary]:
        rows = _Rows(problem, chosen.trials[0])
        task, metric, places = model.task, problem.metric, rows.places
        blend = Blend(chosen.weights, positive=task.positive)
        predictions = [rows.predicted(trial) for trial in chosen.trials]
        # A calibration would correct a refitted member for rows that it has since seen. But only
        # it can turn a joint learner's means into the medians or quantiles that a metric asks for.
        needs_shift = not task.loss.is_mean and any(
            isinstance(member.folds[0], JointFoldModel) for member in model.members
        )
        if needs_shift or not (self._problems.refits_members or is_late):
            mean = blend.combine(predictions)[places]
            blend = replace(blend, stack=fit_stack(mean, [], rows.objective))
        predicted = task.bounded(blend.combine(predictions))
        scales = choose_class_scales(predicted[places], metric, rows.sample)
        blend = replace(blend, class_scales=scales)
        decided = blend.decide(predicted)
        if not is_late and len(places) >= _MIN_ROWS_TO_CROSS_FIT:
            predicted[places], decided[places] = _cross_fit(
                problem, chosen, blend, rows, most_members
            )
        intervals = (
            None if task.n_classes else self._intervals(problem, predicted, table, rows, is_late)
        )
        folds = [self._digests[id(f.head.learner)] for m in model.members for f in m.folds]
        fingerprint = digest(folds, str(problem.name), codec.dumps(blend.stack))
        model = replace(model, blend=blend, intervals=intervals, fingerprint=fingerprint)
        evidence = evidence_of(
            predicted[places], blend, metric, table, rows.sample, decided[places]
        )
        validated = rows.all.by_situation(predicted, decided, model, fits.extra)
        situations = score_situations(validated, metric, problem.problem, self._problems.structure)
        workflow = self._best_workflow(model, chosen)
        fitted = Fitted(model, workflow, rows.all.out_of_fold(predicted))
        return fitted, replace(evidence, situations=situations)

    def _intervals(
        self,
        problem: TargetProblem,
        predicted: np.ndarray,
        table: Table,
        rows: _Rows,
        is_late: bool,
    ) -> Intervals:
        target, places = problem.metric.target, rows.places
        if target.weights is not None:
            places = places[target.weights[rows.sample] > 0]
        most = max(_MIN_INTERVAL_ROWS, _INTERVAL_ROWS // len(self._problems.each))
        places = places[sample_rows(len(places), most, self._seed)]
        features = interval_features(rows.all.table_as_met(table, places), predicted[places])
        given = features, predicted[places, 0], target.take(rows.all.rows[places])
        return Intervals((), np.zeros(0)).calibrated(*given) if is_late else Intervals.learn(*given)

    def _best_workflow(self, model: Model, chosen: Chosen) -> Any:
        best = best_member(chosen)
        kind = model.task.pick(WorkflowClassifier, WorkflowRegressor)
        fold = model.members[chosen.trials.index(best)].folds[0]
        workflow = kind(best.settled(), self._schema, self._seed)
        return workflow._adopt(self._schema, fold, model.task, model.blend.class_scales)


def best_member(chosen: Chosen) -> Trial:
    return max(chosen.trials, key=lambda trial: np.nan_to_num(trial.partial_score, nan=-np.inf))


def _cross_fit(
    problem: TargetProblem, chosen: Chosen, blend: Blend, rows: _Rows, most_members: float
) -> tuple[np.ndarray, np.ndarray]:
    """Predict and decide each part of the sample by weights and a threshold from the others."""
    trials, target = chosen.rivals or chosen.trials, rows.objective.target
    predictions = [rows.predicted(trial)[rows.places] for trial in trials]
    columns = rows.columns(trials)
    predicted, decided = np.empty_like(predictions[0]), np.zeros(len(rows.places), np.int64)
    for train, held in target.parts():
        own = blend
        if chosen.prior is not None:
            objective = Objective(target.take(train))
            # The columns are in units of the whole sample's spread.
            objective.scale = rows.objective.scale
            candidates = Candidates(columns[:, train], objective, chosen.optimism)
            own = replace(own, weights=own_weights(candidates, chosen.prior, most_members))
        combined = target.task.bounded(own.combine(predictions))
        scales = choose_class_scales(combined[train], problem.metric, rows.sample[train])
        predicted[held] = combined[held]
        decided[held] = replace(own, class_scales=scales).decide(combined[held])
    return predicted, decided
