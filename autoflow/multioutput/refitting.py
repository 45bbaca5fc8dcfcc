"""`refit` for several targets."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from autoflow.components.text import embedding_cache
from autoflow.diagnostics.drift.summary import summarise
from autoflow.manager.problem import FitArguments
from autoflow.multioutput.assembly import Assembly, Chosen, best_member
from autoflow.multioutput.columns import targets_of_new_rows
from autoflow.multioutput.final_fits import final_fits, final_tasks
from autoflow.multioutput.findings import check_targets_for_leaks, with_findings
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from autoflow.multioutput.problem import Problems, TargetValues, refuse_unsupported
from autoflow.multioutput.shared_data import SharedTargets
from autoflow.multioutput.trials import Trials
from autoflow.outcome import members_of
from autoflow.search.evaluation.fold_task import FoldTask, sendable
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.policy.proposal import Proposal
from autoflow.search.search import UNTIMED_CORE_SECONDS
from autoflow.training.noting import noting_warnings
from autoflow.training.params import EstimatorParams
from autoflow.training.retraining import (
    as_at_fit,
    reusable_cv,
    run_here,
    settled_trial,
    with_threshold_of,
)
from autoflow.training.structure import with_structure


def refit_targets(
    params: EstimatorParams, record: TargetsSearch, old: TargetsFitted | None, given: FitArguments
) -> tuple[TargetsSearch, TargetsFitted]:
    """Fit each target's members on new rows, under the weights that they have."""
    refuse_unsupported(params)
    problems = _read_again(params, record, given)
    frame, threads = problems.each[0].problem.frame, params.limits.cores
    schema = record.each[0].space._schema.relearn(frame)
    table = schema.read(frame, training=True)
    with noting_warnings([]):
        leaks = check_targets_for_leaks(problems, schema, table, math.inf)
    trials = Trials(
        problems, record.each[0].space, params.limits, 1, params.seed, keeps_all_models=True
    )
    chosen = []
    with SigtermAsInterrupt(), embedding_cache.kept() as scratch:
        shared = problems.shared_data(schema, table, params.seed, scratch)
        _validate_members(record, trials, shared, threads)
        for state, before in zip(trials.states, record.each):
            members = [state.trials[number] for number in before.members]
            chosen.append(Chosen(members, np.array([*before.weights.values()])))
        results = {}
        for job, task in final_tasks(trials, chosen).items():
            # A workflow that fails on an extra fold only leaves that situation unscored.
            with suppress(*([] if job.fold is None else [ValueError])):
                results[job] = run_here(shared, replace(task, threads=threads), job.trial)
    with noting_warnings([]):
        finished = Assembly(problems, schema, table, params.seed).finish(
            chosen, final_fits(problems, results), params.most_members
        )
    if old:
        finished = [(with_threshold_of(was, own), e) for (own, e), was in zip(finished, old.each)]
    each = (
        replace(before, best=best_member(own).number, members=members_of(fitted.model))
        for before, own, (fitted, _) in zip(record.each, chosen, finished)
    )
    summary = summarise(schema, table, problems.joint)
    return with_findings(replace(record, each=tuple(each)), problems, finished, summary, leaks)


def _read_again(params: EstimatorParams, record: TargetsSearch, given: FitArguments) -> Problems:
    manager, tasks = record.each[0].manager, [own.task for own in record.each if own.task]
    given, time_style, gap = as_at_fit(record.each[0], given)
    columns = targets_of_new_rows(given.X, given.y, record.names)
    values = TargetValues.read(columns, params.kind, tasks)
    problem = replace(values.problem(given, time_style), gap=gap)
    problem, structure = with_structure(problem, manager._profiles, values.sample())
    params = replace(params, cv=reusable_cv(params.cv))
    return Problems.of(values, problem, structure, manager, params, UNTIMED_CORE_SECONDS)


def _validate_members(
    record: TargetsSearch, trials: Trials, shared: SharedTargets, threads: int
) -> None:
    """Begin each of the record's trials anew, and run it for the targets that it serves."""
    problems = trials.problems
    for number, old in enumerate(record.trials):
        trial = trials.begin(Proposal(old, "", {}), number in record.joint, math.inf)
        users = [at for at, own in enumerate(record.each) if number in own.members]
        for target in [None] * bool(users) if trial.is_joint else users:
            own = settled_trial(record.each[users[0] if target is None else target].trials[number])
            task = FoldTask(
                sendable(own.workflow), 0, own.train_rows, threads=threads, target=target
            )
            for fold in problems.folds_of(target):
                trials.enter(
                    trial, target, fold, run_here(shared, replace(task, fold=fold), number)
                )
        for at in users:
            own, before = trials.states[at].trials[number], record.each[at].trials[number]
            own.rounds, own.train_rows = before.rounds, settled_trial(before).train_rows
