"""Enters the results of folds in a trial, and scores it."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

import numpy as np

from autoflow.ensemble.threshold import choose_class_scales
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.search.trial import COMPLETE, FAILED, Trial
from autoflow.task.metric import Metric
from autoflow.workflow.fitter import FoldResult


@dataclass(frozen=True)
class Scoring:
    plan: FoldPlan
    metric: Metric

    def enter(self, trial: Trial, fold: int, result: FoldResult) -> None:
        """Add one fold's predictions, model, score and times to the trial."""
        assert result.predicted is not None
        done = len(trial.models)
        trial.predicted[fold], trial.models[fold] = result.predicted, result.model
        trial.fold_scores[fold] = self.of_fold(trial, fold)
        trial.fit_time += result.fit_time
        trial.predict_time += result.predict_time
        per_row = max(result.predict_time - result.one_row_time, 0) / len(result.predicted)
        trial.fold_time = _running_mean(result.fold_time, trial.fold_time, done)
        trial.time_per_row = _running_mean(per_row, trial.time_per_row, done)
        trial.one_row_time = min(result.one_row_time, trial.one_row_time if done else math.inf)
        if result.rounds:
            trial.fold_rounds[fold] = result.rounds
            trial.rounds = round(statistics.median(trial.fold_rounds.values()))

    def of_fold(self, trial: Trial, fold: int) -> float:
        return self.metric(_as_decided(trial, [fold]), self.plan.cuts[fold].valid)

    def close(self, trial: Trial) -> None:
        """Tune an ended trial's threshold and, if the trial is complete, give it its score."""
        folds = sorted(trial.predicted)
        if not folds:
            return
        rows = self.plan.rows(folds)
        if self.metric.counts_labels:
            trial.class_scales = choose_class_scales(out_of_fold(trial, folds), self.metric, rows)
            trial.fold_scores = {fold: self.of_fold(trial, fold) for fold in folds}
        trial.fold_scores = dict(sorted(trial.fold_scores.items()))
        if trial.status != COMPLETE:
            return
        trial.score = float(np.mean(list(trial.fold_scores.values())))
        try:
            if not math.isfinite(trial.score):
                # A fold may lack a class, and then all are scored as one.
                trial.score = self.metric.strictly(_as_decided(trial, folds), rows)
            if not math.isfinite(trial.score):
                raise ValueError(f"it gave {trial.score}.")
        except (ValueError, ZeroDivisionError) as error:
            trial.status, trial.score = FAILED, math.nan
            trial.error = f"The metric {self.metric.name} could not score it: {error}"


def out_of_fold(trial: Trial, folds: list[int] | range) -> np.ndarray:
    return np.concatenate([trial.predicted[fold] for fold in folds])


def _as_decided(trial: Trial, folds: list[int]) -> np.ndarray:
    """Return the predictions, scaled so that the highest of a row is the class it is given."""
    predicted = out_of_fold(trial, folds)
    return predicted if trial.class_scales is None else predicted * trial.class_scales


def _running_mean(value: float, mean: float, count: int) -> float:
    return (value + count * mean) / (count + 1) if count else value
