"""`fit` and `refit` for several targets."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from autoflow.components.base.component import USER
from autoflow.components.text import embedding_cache
from autoflow.diagnostics.drift.summary import Summary, summarise
from autoflow.diagnostics.leakage.checks import LeakChecks, check_leaks
from autoflow.exceptions import DataWarning, SearchWarning
from autoflow.hdl import preparing
from autoflow.hdl.hdl_constructor import HDL_Constructor
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import locate
from autoflow.manager.problem import FitArguments
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.validation_summary import ValidationSummary
from autoflow.multioutput.assembly import Assembly, Chosen, best_member, choose_members
from autoflow.multioutput.columns import targets_of_new_rows
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from autoflow.multioutput.problem import Problems, TargetValues, naming_warnings
from autoflow.multioutput.search import Job, Search
from autoflow.multioutput.shared_data import SharedTargets
from autoflow.multioutput.trials import Trials
from autoflow.outcome import Fitted, SearchResult, now
from autoflow.related.schema import with_features
from autoflow.search.evaluation.fold_task import Failure, FoldTask, sendable
from autoflow.search.execution.choosing import executor_for
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.policy.proposal import Proposal
from autoflow.search.progress import SearchProgress
from autoflow.search.search import UNTIMED_CORE_SECONDS, cells_of_text
from autoflow.search.trial import Trial
from autoflow.training.noting import noting_warnings
from autoflow.training.params import EstimatorParams
from autoflow.training.related_tables import add_related_features
from autoflow.training.retraining import time_and_gap
from autoflow.training.structure import with_ids_reread, with_structure
from autoflow.warning_filters import silenced
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldResult

_SHARE_FOR_LEAK_CHECKS = 0.05
_SPARE_SECONDS = 0.2
_NOT_CHECKED = LeakChecks(("There was no time to check this target for leaks.",), (), ())
# A model is warned of if members of this much weight have not seen all rows.
_WEIGHT_NOT_REFITTED = 0.3


def fit_targets(
    settings: EstimatorParams,
    given: FitArguments,
    columns: pd.DataFrame,
    earlier: Sequence[Trial],
    started: float,
) -> tuple[TargetsSearch, TargetsFitted]:
    """`columns` are the targets, and `started` is on the monotonic clock."""
    _refuse_unsupported(settings)
    limits, heard = settings.limits, list[str]()
    with ExitStack() as stack, threadpool_limits(1):
        sigterm = stack.enter_context(SigtermAsInterrupt())
        with noting_warnings(heard):
            problems, manager, space = _read(settings, given, columns)
            frame = problems.each[0].problem.frame
            has_user_code = any(step.component.role == USER for step in space._space.steps)
            cells = frame.size + problems.joint.matrix.size + cells_of_text(space._schema)
            executor, workers = executor_for(limits, settings.client, cells, has_user_code, started)
            workers_alive = stack.enter_context(ExitStack())
            workers_alive.callback(executor.pool.close)
            # A download does not count against the time.
            before, space = executor.now(), preparing.prepare(space)
            executor.started += executor.now() - before
            schema, table = space._schema, space._schema.read(frame, training=True)
            scratch = stack.enter_context(embedding_cache.kept())
            shared = _shared(problems, schema, table, settings.seed, scratch)
            executor.pool.install(shared)
            leaks = _check_leaks(problems, schema, table, _SHARE_FOR_LEAK_CHECKS * limits.time)
            summary = summarise(schema, table, problems.joint)
        trials = Trials(problems, space, limits, workers, settings.seed, earlier)
        search = Search(trials, executor, shared)
        with silenced():
            _run_showing_progress(search, trials, settings.verbose)
            # All that is left is to build the model, which is what a SIGTERM asks for.
            sigterm.is_armed = False
            if not problems.refits_members:
                workers_alive.close()
            caveat = search.close()
        with noting_warnings(heard):
            if caveat:
                warnings.warn(caveat, SearchWarning, stacklevel=2)
            candidates = [
                [trial for trial in state.ranked if trial.models] or state.shortlist()
                for state in trials.states
            ]
            chosen = choose_members(problems, candidates, settings.most_members)
            jobs = _refit_jobs(trials, chosen)
            with silenced():
                refitted = _by_target(search.refitted(jobs), len(chosen))
            _warn_if_not_refitted(problems, chosen, refitted)
            workers_alive.close()
            finished = Assembly(problems, schema, table, settings.seed).finish(
                chosen,
                refitted,
                settings.most_members,
                executor.started + limits.time - _SPARE_SECONDS,
            )
    common = problems.each[0].problem
    records = [
        SearchResult(
            manager=manager,
            space=space,
            trials=tuple(trial.summary() for trial in state.trials),
            best=best_member(own).number,
            members=_members_of(fitted),
            evidence=evidence,
            target_name=problem.name,
            id_columns=tuple(common.descriptions.get("id", ())),
            warnings=_warnings_about(problem.name, heard),
            named=common.named,
            given_gap=common.gap,
        )
        for problem, state, own, (fitted, evidence) in zip(
            problems.each, trials.states, chosen, finished
        )
    ]
    joint = tuple(trial.number for trial in trials.shared if trial.is_joint)
    record = TargetsSearch(tuple(records), tuple(trials.overall.trials), joint)
    return _with_findings(record, problems, finished, summary, leaks)


def refit_targets(
    settings: EstimatorParams, record: TargetsSearch, old: TargetsFitted | None, given: FitArguments
) -> tuple[TargetsSearch, TargetsFitted]:
    """Fit each target's members on new rows, under the weights that they have."""
    _refuse_unsupported(settings)
    problems = _read_again(settings, record, given)
    frame, threads = problems.each[0].problem.frame, settings.limits.cores
    schema = record.each[0].space._schema.relearn(frame)
    table = schema.read(frame, training=True)
    with noting_warnings([]):
        leaks = _check_leaks(problems, schema, table, math.inf)
    trials = Trials(
        problems, record.each[0].space, settings.limits, 1, settings.seed, keeps_all_models=True
    )
    with SigtermAsInterrupt(), embedding_cache.kept() as scratch:
        shared = _shared(problems, schema, table, settings.seed, scratch)

        def run(job: Job, trial: Trial) -> FoldResult:
            task = FoldTask(sendable(trial.settled()), job.fold, trial.train_rows, threads=threads)
            with threadpool_limits(threads), silenced():
                result = shared.run(replace(task, target=job.target))
            if isinstance(result, Failure):
                raise ValueError(
                    f"The workflow of trial {job.trial} cannot be fitted on these rows: "
                    f"{result.error}"
                )
            return result

        refits: dict[Job, Packed] = {}
        for number, old_trial in enumerate(record.trials):
            trial = trials.begin(Proposal(old_trial, "", {}), number in record.joint, math.inf)
            users = [at for at, own in enumerate(record.each) if number in own.members]
            for target in [None] * bool(users) if trial.is_joint else users:
                own = record.each[users[0] if target is None else target].trials[number]
                folds = range(len(problems.plan)) if target is None else problems.each[target].folds
                for fold in folds:
                    trials.enter(trial, target, fold, run(Job(number, target, fold), own))
                if problems.refits_members:
                    job = Job(number, target, None)
                    refits[job] = run(job, own).model
            for at in users:
                trials.states[at].trials[number].rounds = record.each[at].trials[number].rounds
    chosen = [
        Chosen(
            [state.trials[number] for number in before.members],
            np.array([*before.weights.values()]),
        )
        for state, before in zip(trials.states, record.each)
    ]
    with noting_warnings([]):
        finished = Assembly(problems, schema, table, settings.seed).finish(
            chosen, _by_target(refits, len(chosen)), settings.most_members
        )
    if old:
        finished = [(_with_threshold(own, was), e) for (own, e), was in zip(finished, old.each)]
    each = (
        replace(before, best=best_member(own).number, members=_members_of(fitted))
        for before, own, (fitted, _) in zip(record.each, chosen, finished)
    )
    summary = summarise(schema, table, problems.joint)
    return _with_findings(replace(record, each=tuple(each)), problems, finished, summary, leaks)


def _refuse_unsupported(settings: EstimatorParams) -> None:
    is_set = {
        "monotonic_cst": bool(settings.monotonic),
        "max_predict_ms": math.isfinite(settings.one_row_seconds),
        "store": settings.store is not None,
    }
    for name in filter(is_set.get, is_set):
        raise ValueError(
            f"{name} is not supported with several targets. Leave it unset, or fit a model for "
            "each target."
        )


def _read(
    settings: EstimatorParams, given: FitArguments, columns: pd.DataFrame
) -> tuple[Problems, DataManager, WorkflowSpace]:
    values = TargetValues.read(columns, settings.kind)
    problem = values.problem(given)
    manager = DataManager(
        problem.frame,
        None,
        problem.descriptions,
        settings.nan_threshold,
        highC_cat_threshold=settings.levels_threshold,
        task=settings.kind,
    )
    problem, structure = with_structure(problem, manager._profiles)
    problem, manager = with_ids_reread(problem, manager, structure, settings)
    description = HDL_Constructor(settings.space)._description()
    if given.related is not None:
        problem, description = add_related_features(problem, manager, given.related, description)
    if not manager.column2feature_groups:
        message = "No column is left as a feature, so the model predicts constants."
        warnings.warn(message, DataWarning, stacklevel=2)
    limits = settings.limits
    core_seconds = limits.time * limits.cores if limits.is_timed else UNTIMED_CORE_SECONDS
    problems = Problems.of(values, problem, structure, manager, settings, core_seconds)
    space = HDL_Constructor(description).build(manager, problems.each[0].target.task)
    return problems, manager, space


def _read_again(settings: EstimatorParams, record: TargetsSearch, given: FitArguments) -> Problems:
    first, tasks = record.each[0], [own.task for own in record.each if own.task]
    schema, manager = first.space._schema, first.manager
    frame = schema.frame(with_features(schema, given.X, given.related))
    values = TargetValues.read(
        targets_of_new_rows(frame, given.y, record.names), settings.kind, tasks
    )
    named: dict[str, Any] = first.named or {}
    for role, label in named.items():
        if getattr(given, role) is None and locate(frame, [label]) != [None]:
            given = given._replace(**{role: label})
    timed, gap = time_and_gap(first, given)
    given = given._replace(X=frame, time_column=timed and timed.label)
    problem = values.problem(given, timed and timed.style)
    problem = replace(problem, gap=gap)
    problem, structure = with_structure(problem, manager._profiles)
    # Row positions belong to the table that they were written for.
    cv = settings.cv if isinstance(settings.cv, Integral) or hasattr(settings.cv, "split") else None
    settings = replace(settings, cv=cv)
    return Problems.of(values, problem, structure, manager, settings, UNTIMED_CORE_SECONDS)


def _shared(
    problems: Problems, schema: Schema, table: Table, seed: int, scratch: str
) -> SharedTargets:
    return SharedTargets(
        table,
        tuple(schema.groups),
        problems.joint,
        problems.plan.cuts,
        seed,
        scratch,
        targets=tuple(own.target for own in problems.each),
        known=problems.known,
    )


def _check_leaks(
    problems: Problems, schema: Schema, table: Table, seconds: float
) -> list[LeakChecks]:
    """Check as many targets as there is time for, each on the rows that have it."""
    deadline, found = time.monotonic() + seconds, list[LeakChecks]()
    for own in problems.each:
        if found and time.monotonic() > deadline:
            found.append(_NOT_CHECKED)
            continue
        rows, place = np.flatnonzero(own.known), np.cumsum(own.known) - 1
        frame, series = own.problem.frame, problems.structure.series
        given = (table, own.target, frame)
        if len(rows) < table.rows:
            given, series = (table.take(rows), own.target.take(rows), frame.iloc[rows]), None
        folds = [
            cut._replace(train=place[cut.train], valid=place[cut.valid]) for cut in own.plan.cuts
        ]
        with naming_warnings(own.name):
            found.append(check_leaks(schema, *given, folds, series))
    return found


def _run_showing_progress(search: Search, trials: Trials, verbose: bool) -> None:
    if not verbose:
        search.run(lambda now: None)
        return
    name = f"mean {trials.problems.each[0].metric.name}"
    with closing(SearchProgress(trials.overall, name)) as progress:
        search.run(progress.update)


def _refit_jobs(trials: Trials, chosen: Sequence[Chosen]) -> dict[Job, FoldTask]:
    """Return the members' fits on all rows if they are due, the heaviest first."""
    if not trials.problems.refits_members:
        return {}
    weights: dict[Job, float] = {}
    tasks: dict[Job, FoldTask] = {}
    for at, own in enumerate(chosen):
        for trial, weight in zip(own.trials, own.weights):
            shared = trials.shared[trial.number]
            job = Job(trial.number, None if shared.is_joint else at, None)
            weights[job] = weights.get(job, 0) + weight
            if job not in tasks:
                seconds = trials.overall.context.rules.refit_factor * shared.learner_seconds
                workflow = sendable(trial.settled())
                tasks[job] = FoldTask(workflow, None, trial.train_rows, seconds, target=job.target)
    return {job: tasks[job] for job in sorted(tasks, key=lambda job: -weights[job])}


def _by_target(models: dict[Job, Packed], count: int) -> list[dict[int, Packed]]:
    refits = {job: model for job, model in models.items() if job.fold is None}
    return [
        {job.trial: model for job, model in refits.items() if job.target in (None, at)}
        for at in range(count)
    ]


def _warn_if_not_refitted(
    problems: Problems, chosen: Sequence[Chosen], refitted: Sequence[dict[int, Packed]]
) -> None:
    late = sum(
        own.weights @ [trial.number not in models for trial in own.trials] > _WEIGHT_NOT_REFITTED
        for own, models in zip(chosen, refitted)
    )
    if problems.refits_members and late:
        warnings.warn(
            f"The members of {late} of the targets could not be fitted on all rows in time, so "
            "they have not seen the rows that the folds leave out. Call refit(X, y), or raise "
            "time_limit.",
            SearchWarning,
            stacklevel=2,
        )


def _members_of(fitted: Fitted) -> dict[int, tuple[float, int]]:
    members = zip(fitted.model.members, fitted.model.blend.weights)
    return {member.trial: (float(weight), len(member.folds)) for member, weight in members}


def _warnings_about(name: Any, heard: Sequence[str]) -> tuple[str, ...]:
    """Return the warnings about all targets, and those about this one without its name."""
    texts = (text.removeprefix(f"Target {name!r}: ") for text in heard)
    return tuple(text for text in texts if not text.startswith("Target "))


def _with_threshold(fitted: Fitted, old: Fitted) -> Fitted:
    """Keep a threshold that the user set, if the classes are the same."""
    model, was = fitted.model, old.model
    if not was.blend.is_set_by_hand or not np.array_equal(model.classes, was.classes):  # type: ignore[arg-type]
        return fitted
    blend = replace(model.blend, class_scales=was.blend.class_scales, is_set_by_hand=True)
    return replace(fitted, model=replace(model, blend=blend))


def _with_findings(
    record: TargetsSearch,
    problems: Problems,
    finished: Sequence[tuple[Fitted, ValidationSummary]],
    summary: Summary,
    leaks: Sequence[LeakChecks],
) -> tuple[TargetsSearch, TargetsFitted]:
    """Enter what the training rows showed in each target's record."""
    parts = TargetsFitted(tuple(fitted for fitted, _ in finished))
    fitted_at = now()
    summary, each = summary.of_columns(parts.schema), []
    for before, own, (_, evidence), checks in zip(record.each, problems.each, finished, leaks):
        base_rate = own.target.take(np.flatnonzero(own.known)).best_constant()
        own_summary = replace(summary, base_rate=tuple(base_rate.tolist()))
        each.append(
            replace(
                before,
                evidence=evidence,
                summary=own_summary,
                leaks=checks,
                task=own.target.task,
                fitted_at=fitted_at,
            )
        )
    return replace(record, each=tuple(each)), parts
