"""`fit` for several targets."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from autoflow.components.base.component import USER
from autoflow.components.text import embedding_cache
from autoflow.diagnostics.drift.summary import summarise
from autoflow.exceptions import SearchWarning
from autoflow.hdl import preparing
from autoflow.hdl.hdl_constructor import HDL_Constructor
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.manager.problem import FitArguments
from autoflow.multioutput.assembly import Assembly, best_member, choose_members
from autoflow.multioutput.final_fits import final_fits, final_tasks, warn_if_not_refitted
from autoflow.multioutput.findings import check_targets_for_leaks, with_findings
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from autoflow.multioutput.problem import Problems, TargetValues, refuse_unsupported
from autoflow.multioutput.search import Search
from autoflow.multioutput.trials import Trials
from autoflow.outcome import SearchResult, members_of
from autoflow.search.execution.choosing import executor_for
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.progress import SearchProgress
from autoflow.search.search import UNTIMED_CORE_SECONDS, cells_of_text
from autoflow.search.trial import Trial
from autoflow.training.fitting import complete_features, read_columns
from autoflow.training.noting import noting_warnings
from autoflow.training.params import EstimatorParams
from autoflow.warning_filters import preserved, silenced

_SHARE_FOR_LEAK_CHECKS = 0.05
_SPARE_SECONDS = 0.2


def fit_targets(
    params: EstimatorParams,
    given: FitArguments,
    columns: pd.DataFrame,
    earlier: Sequence[Trial],
    started: float,
) -> tuple[TargetsSearch, TargetsFitted]:
    """`columns` are the targets, and `started` is on the monotonic clock."""
    refuse_unsupported(params)
    limits, heard = params.limits, list[str]()
    with ExitStack() as stack, preserved(), threadpool_limits(1):
        sigterm = stack.enter_context(SigtermAsInterrupt())
        with noting_warnings(heard):
            problems, manager, space = _read(params, given, columns)
            frame = problems.each[0].problem.frame
            has_user_code = any(step.component.role == USER for step in space._space.steps)
            cells = frame.size + problems.joint.matrix.size + cells_of_text(space._schema)
            executor, workers = executor_for(limits, params.client, cells, has_user_code, started)
            workers_alive = stack.enter_context(ExitStack())
            workers_alive.callback(executor.pool.close)
            # A download does not count against the time.
            before, space = executor.now(), preparing.prepare(space)
            executor.started += executor.now() - before
            schema, table = space._schema, space._schema.read(frame, training=True)
            scratch = stack.enter_context(embedding_cache.kept())
            shared = problems.shared_data(schema, table, params.seed, scratch)
            executor.pool.install(shared)
            leaks = check_targets_for_leaks(
                problems, schema, table, _SHARE_FOR_LEAK_CHECKS * limits.time
            )
            summary = summarise(schema, table, problems.joint)
        trials = Trials(problems, space, limits, workers, params.seed, earlier)
        search = Search(trials, executor, shared)
        with silenced():
            _run_showing_progress(search, trials, params.verbose)
            # All that is left is to build the model, which is what a SIGTERM asks for.
            sigterm.is_armed = False
            if not problems.refits_members and not problems.plan.extra:
                workers_alive.close()
            caveat = search.close()
        with noting_warnings(heard):
            if caveat:
                warnings.warn(caveat, SearchWarning, stacklevel=2)
            candidates = [
                [trial for trial in state.ranked if trial.models] or state.shortlist()
                for state in trials.states
            ]
            joint = tuple(trial.number for trial in trials.shared if trial.is_joint)
            chosen = choose_members(problems, candidates, joint, params.most_members)
            with silenced():
                fits = final_fits(problems, search.run_in_order(final_tasks(trials, chosen)))
            warn_if_not_refitted(problems, chosen, fits)
            workers_alive.close()
            finished = Assembly(problems, schema, table, params.seed).finish(
                chosen,
                fits,
                params.most_members,
                executor.started + limits.time - _SPARE_SECONDS,
            )
    common = problems.each[0].problem
    records = [
        SearchResult(
            manager=manager,
            space=space,
            trials=tuple(trial.summary() for trial in state.trials),
            best=best_member(own).number,
            members=members_of(fitted.model),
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
    record = TargetsSearch(tuple(records), tuple(trials.overall.trials), joint)
    return with_findings(record, problems, finished, summary, leaks)


def _read(
    params: EstimatorParams, given: FitArguments, columns: pd.DataFrame
) -> tuple[Problems, DataManager, WorkflowSpace]:
    values = TargetValues.read(columns, params.kind)
    problem, manager, structure = read_columns(values.problem(given), params, values.sample())
    problem, description = complete_features(problem, manager, params, given.related)
    limits = params.limits
    core_seconds = limits.time * limits.cores if limits.is_timed else UNTIMED_CORE_SECONDS
    problems = Problems.of(values, problem, structure, manager, params, core_seconds)
    space = HDL_Constructor(description).build(manager, problems.each[0].target.task)
    return problems, manager, space


def _run_showing_progress(search: Search, trials: Trials, verbose: bool) -> None:
    if not verbose:
        search.run(lambda now: None)
        return
    name = f"mean {trials.problems.each[0].metric.name}"
    with closing(SearchProgress(trials.overall, name)) as progress:
        search.run(progress.update)


def _warnings_about(name: Any, heard: Sequence[str]) -> tuple[str, ...]:
    """Return the warnings about all targets, and those about this one without its name."""
    texts = (text.removeprefix(f"Target {name!r}: ") for text in heard)
    return tuple(text for text in texts if not text.startswith("Target "))
