"""Turns the search's likely members into one model."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoflow.components.step import sample_rows
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.intervals import Intervals
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import select
from autoflow.ensemble.stacking import fit_stack
from autoflow.ensemble.threshold import tune_class_scales
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.evidence import Evidence, evidence_of
from autoflow.model.model import Member, Model, interval_features
from autoflow.search.folds import FoldPlan
from autoflow.search.trial import Trial
from autoflow.task.metric import Metric
from autoflow.workflow.fitted import FittedStep

# Enough to fix a dozen weights.
_MOST_ROWS = 40_000
_MOST_CELLS = 400_000
_MOST_FOR_OWN_METRIC = 8
# A member must lower the error by this share for each millisecond that it adds to a row...
_PRICE_OF_A_MILLISECOND = 0.06
# ...and by this for being there at all.
_PRICE_OF_A_MEMBER = 0.0001
# The share of its error that a lone fold model owes to the rows and the seed that it drew.
_FOLD_VARIANCE = 0.1


@dataclass(frozen=True)
class Wishes:
    most_members: float
    one_row_seconds: float
    # Whether measured times may count. With no time limit they do not, unless a latency is set.
    reads_clock: bool
    seed: int


class Assembly:
    def __init__(
        self, trials: Sequence[Trial], plan: FoldPlan, table: Table, schema: Schema, metric: Metric
    ) -> None:
        """`trials`, best first, have all run on the same folds."""
        self._trials, self._table, self._schema, self._metric = list(trials), table, schema, metric
        folds = list(trials[0].fold_scores)
        rows = plan.rows(folds)
        kept = sample_rows(len(rows), min(_MOST_ROWS, _MOST_CELLS // metric.target.n_outputs), 0)
        self._rows = rows[kept]
        self._predicted = {t.number: plan.out_of_fold(t.predicted, folds)[kept] for t in trials}
        self._target = metric.target.take(self._rows)
        is_own = not metric.is_its_loss
        self._loss = Objective(self._target, self._measure if is_own else None)
        self._steps: dict[str, FittedStep] = {}

    def choose(self, wishes: Wishes, read_seconds: float) -> tuple[Model, Evidence]:
        """`read_seconds` is what it takes to read one row, before any model sees it."""
        seconds = wishes.one_row_seconds - read_seconds
        trials = [t for t in self._trials if t.one_row_time < 0.7 * seconds]
        trials = trials or [min(self._trials, key=lambda trial: trial.one_row_time)]
        if wishes.most_members == 1 or self._loss.measure:
            trials = trials[: 1 if wishes.most_members == 1 else _MOST_FOR_OWN_METRIC]
        columns = np.array([self._loss.column(self._predicted[trial.number]) for trial in trials])
        fold_prices = np.array([_fold_price(t, self._table.rows) for t in trials])
        fold_prices *= wishes.reads_clock
        prices = _PRICE_OF_A_MEMBER + fold_prices
        weights = select(
            columns, self._loss, int(min(wishes.most_members, len(trials))), prices, wishes.seed
        )
        chosen = [at for at in np.argsort(-weights, kind="stable") if weights[at]]
        members = [
            self._member(trials[at], _folds_worth_keeping(weights[at], fold_prices[at]))
            for at in chosen
        ]
        weights = weights[chosen]
        if math.isfinite(seconds):
            members = self._within(seconds, members, weights, wishes)
        return self._finish(members, weights[: len(members)], wishes.seed)

    def keep(self, weights: np.ndarray, folds: Sequence[int], seed: int) -> tuple[Model, Evidence]:
        """With all trials as members, at these weights and with at most so many fold models."""
        return self._finish(list(map(self._member, self._trials, folds)), weights, seed)

    def _finish(
        self, members: Sequence[Member], weights: np.ndarray, seed: int
    ) -> tuple[Model, Evidence]:
        predictions = [self._predicted[member.trial].astype(float) for member in members]
        blend = Blend(weights / weights.sum())
        blend = replace(blend, stack=fit_stack(blend.combine(predictions), predictions, self._loss))
        predicted, intervals = blend.combine(predictions), None
        if self._metric.counts_labels:
            blend = replace(
                blend, class_scales=tune_class_scales(predicted, self._target, self._measure)
            )
        if not self._target.n_classes:
            some = sample_rows(len(predicted), 12_000, seed)
            features = interval_features(self._table.take(self._rows[some]), predicted[some])
            intervals = Intervals.learn(
                features, predicted[some, 0] - self._target.values[some], seed
            )
        model = Model(self._schema, self._target.task, tuple(members), blend, intervals)
        return model, evidence_of(predicted, blend, self._metric, self._table, self._rows)

    def _within(
        self, seconds: float, members: list[Member], weights: np.ndarray, wishes: Wishes
    ) -> list[Member]:
        """Give up fold models, which cost the least accuracy, and then the lightest members."""
        row = self._table.take(self._rows[:1])
        while True:
            model = Model(
                self._schema, self._target.task, tuple(members), Blend(weights[: len(members)])
            )
            # The margin is for the second level, and for a machine that is busier later.
            over = 1.3 * _one_row_seconds(model, row) / max(seconds, 1e-9)
            most = max(len(member.folds) for member in members)
            if over <= 1:
                return members
            if most > 2 or (len(members) == 1 and most == 2):
                most = max(int(most / over), min(2, most - 1))
                members = [member._replace(folds=member.folds[:most]) for member in members]
            elif len(members) > 1:
                members = members[: max(1, int(len(members) / over))]
            else:
                warnings.warn(
                    "Even the quickest single model is too slow for "
                    f"max_predict_ms={1e3 * wishes.one_row_seconds:g}. "
                    "It is kept. Raise the limit, or offer quicker steps.",
                    stacklevel=2,
                )
                return members

    def _member(self, trial: Trial, most_folds: int | None) -> Member:
        # Under time-ordered folds, the last have seen the most rows.
        kept = list(trial.models.values())[::-1][:most_folds]
        return Member(trial.number, tuple(packed.unpack(self._steps) for packed in kept))

    def _measure(self, predicted: np.ndarray) -> float:
        return self._metric(predicted, self._rows)


def median_seconds(call: Callable[[], object], times: int = 5) -> float:
    marks = [time.perf_counter()]
    for _ in range(times):
        call()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks)))


def _one_row_seconds(model: Model, row: Table) -> float:
    return median_seconds(lambda: model.predict(row))


def _fold_price(trial: Trial, rows: int) -> float:
    # A batch is taken to be about as large as the training table, up to a point.
    per_row = trial.time_per_row + trial.one_row_time / min(rows, 1_000)
    return _PRICE_OF_A_MILLISECOND * 1e3 * per_row


def _folds_worth_keeping(weight: float, price: float) -> int | None:
    """k fold models add weight² · variance / k to the error, and k · price. This k is the best."""
    return max(2, round(weight * math.sqrt(_FOLD_VARIANCE / price))) if price else None
