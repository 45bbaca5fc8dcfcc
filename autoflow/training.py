"""From the arguments of `fit` or `refit` to a fitted model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from autoflow import pickling
from autoflow.hdl.hdl_constructor import HDL_Constructor, presets
from autoflow.manager.data_manager import DataManager
from autoflow.manager.problem import Problem
from autoflow.manager.schema import Schema
from autoflow.model.assembly import Assembly, Wishes, median_seconds
from autoflow.model.retraining import retrained
from autoflow.outcome import Fitted, Record
from autoflow.search.folds import plan_folds
from autoflow.search.job import Failure, Job, Task
from autoflow.search.ledger import Ledger
from autoflow.search.limits import Limits, cores_for, positive
from autoflow.search.search import UNTIMED_CORE_SECONDS, Request, Search
from autoflow.search.trial import Trial
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.trust.leaks import check_leaks
from autoflow.trust.summary import summarise
from autoflow.workflow.fitted import Packed
from autoflow.workflow.workflow import Workflow, WorkflowClassifier, WorkflowRegressor


def search_and_fit(
    settings: Mapping[str, Any],
    started: float,
    task: str,
    X: Any,
    y: Any,
    descriptions: Any,
    sample_weight: Any,
    groups: Any,
) -> tuple[Record, Fitted]:
    """`settings` are the estimator's parameters."""
    request, wishes = _read_settings(settings, started)
    heard: list[str] = []
    with Search(request) as search:
        with _noting_warnings(heard):
            problem = Problem.read(X, y, task, descriptions, sample_weight, groups)
            metric = Metric(settings["metric"], problem.target, problem.frame)
            manager = DataManager(
                problem.frame,
                None,
                problem.descriptions,
                settings["highR_nan_threshold"],
                highC_cat_threshold=settings["highC_cat_threshold"],
                task=task,
            )
            search.prepare(
                problem, HDL_Constructor(settings["DAG_workflow"]).build(manager), metric
            )
            known = search.space._schema, search.table, problem.target
            leaks = check_leaks(*known, problem.frame, problem.groups, search.ledger.plan.cuts)
            if not manager.column2feature_groups:
                warnings.warn(
                    "No column is left as a feature, so the model predicts a constant.",
                    stacklevel=2,
                )
        with threadpool_limits(1):
            caveat = search.run()
            ledger, schema = search.ledger, search.space._schema
            best = ledger.shortlist()[0]
            search.start_refit(best)
            is_limited = math.isfinite(wishes.one_row_seconds)
            read_seconds = (
                median_seconds(lambda: schema.read(problem.frame.iloc[:1])) if is_limited else 0
            )
            with _noting_warnings(heard):
                if caveat:
                    warnings.warn(caveat, stacklevel=2)
                model, evidence = Assembly(
                    ledger.shortlist(), ledger.plan, search.table, schema, metric
                ).choose(wishes, read_seconds)
            packed = search.refitted() or next(iter(best.models.values()))
    members = {
        m.trial: (float(w), len(m.folds)) for m, w in zip(model.members, model.blend.weights)
    }
    trials, ids = (
        tuple(trial.summary() for trial in ledger.trials),
        tuple(problem.descriptions.get("id", ())),
    )
    record = Record(
        manager,
        search.space,
        trials,
        best.number,
        members,
        evidence,
        problem.target_name,
        ids,
        tuple(heard),
        summarise(*known),
        leaks,
    )
    return record, Fitted(model, _workflow(best, packed, schema, problem.target, request.seed))


def fit_again(
    settings: Mapping[str, Any], record: Record, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Record, Fitted]:
    assert record.manager.task is not None
    problem = Problem.read(
        X, record.target_name if y is None else y, record.manager.task, None, sample_weight, groups
    )
    frame, target = problem.frame, problem.target
    seed, threads = _seed(settings["random_state"]), cores_for(settings["n_jobs"])
    schema = record.space._schema.relearn(frame)
    # Row positions belong to the table that they were written for.
    cv = (
        settings["cv"]
        if isinstance(settings["cv"], Integral) or hasattr(settings["cv"], "split")
        else None
    )
    plan = plan_folds(cv, frame, target, problem.groups, UNTIMED_CORE_SECONDS, seed)
    plan = replace(plan, cuts=plan.cuts[: plan.first])
    job = Job(schema.read(frame, training=True), tuple(schema.groups), target, plan.cuts, seed)
    metric = Metric(settings["metric"], target, frame)
    trials = retrained(
        [record.trials[number] for number in record.members],
        job,
        Ledger(plan, target),
        metric,
        threads,
    )
    weights, folds = zip(*record.members.values())
    folds = folds if settings["max_predict_ms"] else (plan.first,) * len(folds)
    model, evidence = Assembly(trials, plan, job.table, schema, metric).keep(
        np.array(weights), folds, seed
    )
    best = record.trials[record.best]
    with threadpool_limits(threads):
        fit = job.run(Task(pickling.dumps(best.settled()), None, threads=threads))
    if isinstance(fit, Failure):
        raise ValueError(f"The best workflow cannot be fitted on these rows: {fit.error}")
    return replace(record, evidence=evidence), Fitted(
        model, _workflow(best, fit.model, schema, target, seed)
    )


def _read_settings(settings: Mapping[str, Any], started: float) -> tuple[Request, Wishes]:
    limits = Limits.read(
        *(
            settings[n]
            for n in ("time_limit", "max_trials", "trial_time_limit", "memory_limit", "n_jobs")
        )
    )
    seed, space = _seed(settings["random_state"]), settings["DAG_workflow"]
    preset = space if isinstance(space, str) and space in presets() else ""
    most = positive("max_ensemble_size", settings["max_ensemble_size"], whole=True)
    latency = positive("max_predict_ms", settings["max_predict_ms"]) / 1e3
    request = Request(
        limits,
        started,
        seed,
        settings["cv"],
        preset,
        settings["store"],
        settings["client"],
        bool(settings["verbose"]),
    )
    return request, Wishes(most, latency, limits.is_timed, seed)


def _seed(random_state: Any) -> int:
    # Each fold adds its number to it, and libraries take 31 bits.
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % 2**30
    return int(
        check_random_state(
            np.random.RandomState() if random_state is None else random_state
        ).randint(2**30)
    )


def _workflow(trial: Trial, packed: Packed, schema: Schema, target: Target, seed: int) -> Workflow:
    kind = WorkflowRegressor if target.classes is None else WorkflowClassifier
    return kind(trial.settled(), schema, seed)._adopt(schema, packed.unpack({}), target.task)


@contextmanager
def _noting_warnings(heard: list[str]) -> Iterator[None]:
    """Keep the warnings for the report, and raise each once, at the caller of `fit`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for warning in caught:
        if issubclass(warning.category, UserWarning) and str(warning.message) not in heard:
            heard.append(str(warning.message))
            warnings.warn(warning.message, stacklevel=5)
