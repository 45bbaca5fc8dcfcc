"""Builds the ensemble from the best trials of a search."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autoflow.components.base.step import sample_rows
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.cross_fitting import cross_fit
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import select
from autoflow.ensemble.stacking import fit_stack
from autoflow.ensemble.threshold import choose_class_scales, cost_scales
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.identity import fingerprint_of
from autoflow.model.intervals import Intervals
from autoflow.model.model import Member, Model, interval_features
from autoflow.model.situations import OutOfFold
from autoflow.model.validation_summary import ValidationSummary, evidence_of
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.search.evaluation.scoring import out_of_fold
from autoflow.search.trial import Trial
from autoflow.task.metric import Metric
from autoflow.task.task import Task
from autoflow.training.gating import fit_gate
from autoflow.training.latency import within
from autoflow.training.params import EstimatorParams
from autoflow.training.situations import Validated
from autoflow.training.validating import ExtraPredictions, FoldRows
from autoflow.workflow.fitted import FittedStep, Packed
from autoflow.workflow.used_features import columns_of, used_part
from autoflow.workflow.workflow import Workflow, WorkflowClassifier, WorkflowRegressor

# This many rows are enough to choose a dozen weights.
_MAX_ROWS = 40_000
_MAX_CELLS = 400_000
_MAX_ROWS_FOR_INTERVALS = 12_000
_MAX_CANDIDATES_FOR_USER_METRIC = 8
# In a short search, a member must lower the error by this share for each millisecond that it adds
# to a row...
_PRICE_OF_A_MILLISECOND = 0.06
# ...and by this for being there at all.
_PRICE_OF_A_MEMBER = 0.001
_MAX_PRICE_OF_A_RIVAL = 0.002
# The share of its error that a lone fold model owes to the rows and the seed that it drew.
_FOLD_VARIANCE = 0.1


class Chosen(NamedTuple):
    """A trial that is a member of the ensemble, with the fitted models that it keeps."""

    trial: Trial
    weight: float
    models: Sequence[Packed]


class Assembled(NamedTuple):
    model: Model
    evidence: ValidationSummary
    out_of_fold: OutOfFold
    # The model's held-out predictions in each situation, which are still to be scored.
    validated: dict[str, Validated | None]


class Assembly:
    """Chooses the members, and learns how to blend them from their out-of-fold predictions."""

    def __init__(
        self, trials: Sequence[Trial], plan: FoldPlan, table: Table, schema: Schema, metric: Metric
    ) -> None:
        """`trials`, best first, have all run on the same folds."""
        self._trials, self._table, self._schema, self._metric = list(trials), table, schema, metric
        self._members_are_refitted = plan.leaves_out_some_of(table.rows)
        folds = sorted(trials[0].predicted)
        self._fold_rows = FoldRows(plan, folds, metric.target)
        rows = self._fold_rows.rows
        kept = sample_rows(len(rows), min(_MAX_ROWS, _MAX_CELLS // metric.target.n_outputs), 0)
        self._kept, self._rows = kept, rows[kept]
        # The trials that the members were chosen among, but for those that are too slow to win.
        self._rivals = [trial.number for trial in trials]
        self._predicted = {trial.number: out_of_fold(trial, folds)[kept] for trial in trials}
        self._target = metric.target.take(self._rows)
        self._objective = Objective(self._target, None if metric.is_its_loss else self._measure)

    def choose(self, params: EstimatorParams, seconds: float) -> list[Chosen]:
        """Return the members by falling weight. Predicting one row may take `seconds`."""
        trials = [trial for trial in self._trials if trial.one_row_time < seconds]
        trials = trials or [min(self._trials, key=lambda trial: trial.one_row_time)]
        if self._objective.measure:
            trials = trials[:_MAX_CANDIDATES_FOR_USER_METRIC]
        limits = params.limits
        # With no time limit, measured times are ignored, so that the result can be repeated.
        haste = 1.0 if limits.is_timed and math.isfinite(seconds) else limits.haste
        prices = np.array([haste * self._price(trial) for trial in trials])
        self._rivals = [t.number for t, p in zip(trials, prices) if p < _MAX_PRICE_OF_A_RIVAL]
        if params.most_members == 1:
            trials, prices = trials[:1], prices[:1]
        columns = np.array([self._objective.column(self._predicted[t.number]) for t in trials])
        most = int(min(params.most_members, len(trials)))
        weights = select(columns, self._objective, most, _PRICE_OF_A_MEMBER + prices, params.seed)
        chosen = []
        for at in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
            count = _folds_worth_keeping(weights[at], prices[at])
            count = 1 if self._members_are_refitted else count
            models = [model for _, model in sorted(trials[at].models.items())][:count]
            chosen.append(Chosen(trials[at], float(weights[at]), models))
        return chosen

    def blend(
        self, numbers: Sequence[int], weights: np.ndarray, shifts: np.ndarray | None = None
    ) -> tuple[Blend, np.ndarray]:
        """Return the blend of these trials, with its threshold, and its out-of-fold predictions."""
        predictions = [self._predicted[number].astype(float) for number in numbers]
        blend = Blend(weights / weights.sum(), positive=self._target.task.positive)
        # A second level would correct a refitted member for rows that it has since seen.
        if not self._members_are_refitted:
            stack = fit_stack(blend.combine(predictions, shifts), predictions, self._objective)
            blend = replace(blend, stack=stack)
        predicted = self._target.task.bounded(blend.combine(predictions, shifts))
        scales = choose_class_scales(predicted, self._metric, self._rows)
        return replace(blend, class_scales=scales), predicted

    def finish(
        self,
        chosen: Sequence[Chosen],
        params: EstimatorParams,
        seconds: float = math.inf,
        deadline: float = math.inf,
        extra: ExtraPredictions | None = None,
    ) -> Assembled:
        """Build the model from its members, and validate it.

        Predicting one row may take `seconds`. The gate must be learnt by `deadline`, a time by
        `time.monotonic`.
        """
        steps: dict[str, FittedStep] = {}
        members = tuple(
            Member(trial.number, tuple(packed.unpack(steps) for packed in models))
            for trial, _, models in chosen
        )
        weights = np.array([member.weight for member in chosen])
        self._schema = used_part(self._schema, (fold for m in members for fold in m.folds))
        self._table = columns_of(self._schema, self._table)
        model = Model(self._schema, self._target.task, members, Blend(weights))
        if math.isfinite(seconds):
            row = self._table.take(self._rows[:1])
            model = within(model, row, seconds, params.one_row_seconds)
        numbers, gate, shifts = [member.trial for member in model.members], None, None
        # A gate takes time to predict, and like a second level is for members as they were scored.
        if math.isinf(seconds) and not self._members_are_refitted and time.monotonic() < deadline:
            table = self._fold_rows.table_as_met(self._table, self._kept)
            predictions = [self._predicted[number] for number in numbers]
            gate, shifts = fit_gate(
                model,
                table,
                predictions,
                self._objective,
                self._fold_rows.folds[self._kept],
                deadline,
            )
        blend = self.blend(numbers, model.blend.weights, shifts)[0]
        predicted, decided = self._validated(blend, numbers, shifts, params, extra or {})
        sample = self._kept[self._fold_rows.counts[self._kept]]
        rows = self._fold_rows.rows[sample]
        intervals = None
        if self._target.classes is None:
            intervals = self._intervals(predicted, sample, params.seed)
        model = model.changed(blend=blend, intervals=intervals, gate=gate)
        packed = (fold for member in chosen for fold in member.models)
        model = model.changed(fingerprint=fingerprint_of(model, packed))
        model.warm_up(self._table.take(self._rows[:1]))
        return Assembled(
            model,
            evidence_of(predicted[sample], blend, self._metric, self._table, rows, decided[sample]),
            self._fold_rows.out_of_fold(predicted),
            self._fold_rows.by_situation(predicted, decided, model, extra or {}),
        )

    def _validated(
        self,
        blend: Blend,
        numbers: Sequence[int],
        shifts: np.ndarray | None,
        params: EstimatorParams,
        extra: ExtraPredictions,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return predictions and decisions for all the folds' rows, with no optimism of selection.

        The rows that the blend was chosen on are cross-fitted. Any others get the blend as it is.
        """
        trials = {trial.number: trial for trial in self._trials}
        folds = sorted(self._trials[0].predicted)
        # A member that stopped early on small folds has run them again, with its rounds fixed.
        again = {n for n in numbers if all((n, fold) in extra for fold in folds)}
        members = [
            np.concatenate([extra[n, fold] for fold in folds])
            if n in again
            else out_of_fold(trials[n], folds)
            for n in numbers
        ]
        rivals = [n for n in self._rivals if n not in numbers and not (again and trials[n].rounds)]
        predicted = self._target.task.bounded(blend.combine(members)).astype(float)
        decided = blend.decide(predicted)
        counts = self._fold_rows.counts[self._kept]
        candidates = [*(m[self._kept] for m in members), *(self._predicted[n] for n in rivals)]
        predicted[self._kept[counts]], decided[self._kept[counts]] = cross_fit(
            blend,
            [candidate[counts].astype(float) for candidate in candidates],
            None if shifts is None else shifts[counts],
            self._metric,
            self._rows[counts],
            int(min(params.most_members, len(candidates))),
        )
        return predicted, decided

    def _intervals(self, predicted: np.ndarray, places: np.ndarray, seed: int) -> Intervals:
        """Learn from the predictions at these places among the folds' rows."""
        target, rows = self._metric.target, self._fold_rows.rows
        if target.weights is not None:
            places = places[target.weights[rows[places]] > 0]
        places = places[sample_rows(len(places), _MAX_ROWS_FOR_INTERVALS, seed)]
        table = self._fold_rows.table_as_met(self._table, places)
        features = interval_features(table, predicted[places])
        return Intervals.learn(features, predicted[places, 0], target.take(rows[places]))

    def _price(self, trial: Trial) -> float:
        """Return the share of the error that one fold model must remove to be worth its time.

        A call's overhead is spread over a batch as large as the table, or of 1,000 rows.
        """
        per_row = trial.time_per_row + trial.one_row_time / min(self._table.rows, 1_000)
        return _PRICE_OF_A_MILLISECOND * 1e3 * per_row

    def _measure(self, predicted: np.ndarray) -> float:
        return self._metric(predicted, self._rows)


def as_workflow(trial: Trial, packed: Packed, schema: Schema, task: Task, seed: int) -> Workflow:
    """Return a trial's workflow as a fitted estimator of its own."""
    workflow = task.pick(WorkflowClassifier, WorkflowRegressor)(trial.settled(), schema, seed)
    scales = trial.class_scales if task.costs is None else cost_scales(task)
    return workflow._adopt(schema, packed.unpack({}), task, scales)


def _folds_worth_keeping(weight: float, price: float) -> int | None:
    """Return how many fold models a member should keep, or None for all of them.

    k of them add weight² · variance / k to the error and cost k · price. This k minimises the sum.
    """
    if not price:
        return None
    return max(2, round(weight * math.sqrt(_FOLD_VARIANCE / price)))
