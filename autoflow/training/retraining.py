"""`refit`: fit the chosen workflows on new rows, with no search."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from autoflow.components.text import embedding_cache
from autoflow.diagnostics.constraints import check_constraints_against_data
from autoflow.diagnostics.drift.summary import summarise
from autoflow.diagnostics.leakage.checks import check_leaks
from autoflow.manager.frames import locate
from autoflow.manager.problem import FitArguments, Problem
from autoflow.manager.profile import Profile
from autoflow.outcome import Fitted, SearchResult, now
from autoflow.related.schema import with_features
from autoflow.search.evaluation.fold_task import Failure, FoldTask, SharedData, sendable
from autoflow.search.evaluation.folds import plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.search import UNTIMED_CORE_SECONDS
from autoflow.search.trial import COMPLETE, Trial
from autoflow.training.assembly import Assembly, Chosen, as_workflow
from autoflow.training.labels import with_fitted_labels
from autoflow.training.ordered_categories import check_same_orders
from autoflow.training.params import EstimatorParams
from autoflow.training.situations import score_situations
from autoflow.training.structure import with_structure
from autoflow.training.tasks import with_task
from autoflow.warning_filters import silenced
from autoflow.workflow.fitter import FoldResult

# A trial that was trained on a sample, for lack of time, gets at least this many rows.
_MIN_SUBSAMPLE_ROWS = 20_000


def fit_again(
    params: EstimatorParams, record: SearchResult, old: Fitted | None, given: FitArguments
) -> tuple[SearchResult, Fitted]:
    """Return the refitted model. `old` is None if the model was loaded with fitted=False."""
    with SigtermAsInterrupt(), embedding_cache.kept() as scratch:
        record, fitted = _fit_again(params, record, given, scratch)
    return record, with_threshold_of(old, fitted) if old else fitted


def with_threshold_of(old: Fitted, fitted: Fitted) -> Fitted:
    """Keep a threshold that the user set, if the classes are the same."""
    model, was = fitted.model, old.model.blend
    if not was.is_set_by_hand or _labels(old) != _labels(fitted):
        return fitted
    blend = replace(model.blend, class_scales=was.class_scales, is_set_by_hand=True)
    return replace(fitted, model=model.changed(blend=blend))


def _labels(fitted: Fitted) -> list[Any]:
    return np.asarray(fitted.model.classes).tolist()


def as_at_fit(record: SearchResult, given: FitArguments) -> tuple[FitArguments, Any, float | None]:
    """Complete a refit's arguments by the columns that `fit` had, but for the target.

    Return them, with `X` as a DataFrame; the style of the time column; and the gap.
    """
    schema = record.space._schema
    frame = schema.frame(with_features(schema, given.X, given.related))
    timed, gap = _time_and_gap(record, given)
    named: dict[str, Any] = record.named or {}
    for role, label in named.items():
        if getattr(given, role) is None and locate(frame, [label]) != [None]:
            given = given._replace(**{role: label})
    return given._replace(X=frame, time_column=timed and timed.label), timed and timed.style, gap


def reusable_cv(cv: Any) -> Any:
    """Row positions belong to the table that they were written for, so a refit drops them."""
    return cv if isinstance(cv, Integral) or hasattr(cv, "split") else None


def _time_and_gap(record: SearchResult, given: FitArguments) -> tuple[Profile | None, float | None]:
    """Return the time column of a refit, if any, and the gap that it keeps. None is estimated."""
    task, related = record.task, record.space._schema.related
    if task and task.time_column is not None:
        timed = next((p for p in record.manager._profiles if p.name == task.time_column), None)
        # A model that has no `validation_` was fitted before gaps were estimated.
        return timed, task.gap if record.evidence.situations else None
    if given.related is not None and related and related.cutoff:
        # All rows had the same cut-off at fit, but these may have several.
        return related.cutoff.profile, record.given_gap
    return None, record.given_gap


def _fit_again(
    params: EstimatorParams, record: SearchResult, given: FitArguments, scratch: str
) -> tuple[SearchResult, Fitted]:
    old_schema, task = record.space._schema, record.task
    given, time_style, gap = as_at_fit(record, given)
    y = record.target_name if given.y is None else given.y
    given = given._replace(X=with_fitted_labels(given.X, y, task.classes if task else None), y=y)
    problem = replace(Problem.read(given, params.kind, time_style), gap=gap)
    problem, structure = with_structure(problem, record.manager._profiles)
    problem, metric = with_task(problem, record.manager, params, task, structure.hidden_entity)
    frame, target, seed = problem.frame, problem.target, params.seed
    if target.task.monotonic != (task.monotonic if task else {}):
        raise ValueError(
            "monotonic_cst, or the pos_label that it is about, has changed since the workflows "
            "were chosen. Call fit."
        )
    check_same_orders(record.manager, frame, params.monotonic)
    schema = old_schema.relearn(frame)
    cv = reusable_cv(params.cv)
    # The members of a long search keep the many fold models that they owe their lead to.
    searched = params.limits.time * params.limits.cores if params.limits.is_timed else 0
    core_seconds = max(searched, UNTIMED_CORE_SECONDS)
    plan = plan_folds(cv, frame, target, problem.groups, core_seconds, seed)
    table = schema.read(frame, training=True)
    leaks = check_leaks(schema, table, target, frame, plan.cuts, structure.series)
    check_constraints_against_data(table, target)
    job = SharedData(table, tuple(schema.groups), target, (*plan.cuts, *plan.extra), seed, scratch)
    trainer = Trainer(job, Scoring(plan, metric), params.limits.cores)
    on_all_rows = plan.leaves_out_some_of(len(frame))
    chosen = []
    for number, (weight, n_fold_models) in record.members.items():
        trial = trainer.validated(record.trials[number])
        models = list(trial.models.values())
        if on_all_rows:
            models = [trainer.fit(trial, None).model]
        elif math.isfinite(params.one_row_seconds):
            models = models[:n_fold_models]
        chosen.append(Chosen(trial, weight, models))
    assembly = Assembly([member.trial for member in chosen], plan, table, schema, metric)
    extra = {
        (member.trial.number, at): predicted
        for member in chosen
        for at in range(len(plan), len(plan) + len(plan.extra))
        if (predicted := trainer.on_extra_fold(member.trial, at)) is not None
    }
    model, evidence, out_of_fold, validated = assembly.finish(chosen, params, extra=extra)
    evidence = replace(evidence, situations=score_situations(validated, metric, problem, structure))
    best = next((m.trial for m in chosen if m.trial.number == record.best), None)
    if best is None:
        # Only a threshold needs the folds of a workflow that is no member.
        prepare = trainer.validated if metric.counts_labels else settled_trial
        best = prepare(record.trials[record.best])
    workflow = as_workflow(best, trainer.fit(best, None).model, schema, target.task, seed)
    summary = summarise(schema, table, target).of_columns(model.schema)
    record = replace(
        record, evidence=evidence, summary=summary, leaks=leaks, task=target.task, fitted_at=now()
    )
    return record, Fitted(model, workflow, out_of_fold)


class Trainer:
    def __init__(self, job: SharedData, scoring: Scoring, threads: int) -> None:
        self._job, self._scoring, self._threads = job, scoring, threads

    def validated(self, old: Trial) -> Trial:
        trial = settled_trial(old)
        for fold in range(len(self._scoring.plan)):
            self._scoring.enter(trial, fold, self.fit(trial, fold))
        trial.status = COMPLETE
        self._scoring.close(trial)
        return trial

    def on_extra_fold(self, trial: Trial, at: int) -> np.ndarray | None:
        """Return the predictions for an extra fold, or None if the workflow fails on it."""
        try:
            return self.fit(trial, at).predicted
        except ValueError:
            return None

    def fit(self, trial: Trial, fold: int | None) -> FoldResult:
        task = FoldTask(sendable(trial.workflow), fold, trial.train_rows, threads=self._threads)
        return run_here(self._job, task, trial.number)


def run_here(shared: SharedData, task: FoldTask, number: int) -> FoldResult:
    """Fit the workflow of the trial of this number in this process, or raise."""
    with threadpool_limits(task.threads), silenced():
        fit = shared.run(task)
    if isinstance(fit, Failure):
        raise ValueError(
            f"The workflow of trial {number} cannot be fitted on these rows: {fit.error}"
        )
    return fit


def settled_trial(old: Trial) -> Trial:
    """Return a new trial of the workflow, with its number of rounds fixed as it was found.

    Otherwise a learner that a deadline stopped in the search would now run on.
    """
    rows = old.train_rows and max(old.train_rows, _MIN_SUBSAMPLE_ROWS)
    return Trial(old.settled(), old.answers, old.origin, rows, old.number)
