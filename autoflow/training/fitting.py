"""`fit`: read the table, search the space, and assemble the model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from autoflow.diagnostics.constraints import check_constraints_against_data
from autoflow.diagnostics.drift.summary import summarise
from autoflow.diagnostics.leakage.checks import check_leaks
from autoflow.exceptions import DataWarning, SearchWarning
from autoflow.hdl.hdl_constructor import HDL_Constructor
from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import as_frame
from autoflow.manager.problem import FitArguments, Problem
from autoflow.outcome import Fitted, SearchResult, members_of, now
from autoflow.search.execution.threads import native_libraries
from autoflow.search.policy import budget
from autoflow.search.search import Search, SearchConfig
from autoflow.search.trial import Trial
from autoflow.training.assembly import Assembly, Chosen, as_workflow
from autoflow.training.latency import median_seconds
from autoflow.training.noting import noting_warnings
from autoflow.training.ordered_categories import read_as_ranks
from autoflow.training.params import EstimatorParams
from autoflow.training.related_tables import add_related_features
from autoflow.training.situations import score_situations
from autoflow.training.structure import KnownTarget, Structure, with_ids_reread, with_structure
from autoflow.training.tasks import with_task

# Whether workers pay is decided before it is known how many features related tables give.
_USUAL_RELATED_FEATURES = 200


def search_and_fit(
    params: EstimatorParams, given: FitArguments, earlier: Sequence[Trial], started: float
) -> tuple[SearchResult, Fitted]:
    """Run all of `fit`, and return what was searched and what was fitted.

    `earlier` holds another model's best trials, to try first. `started` is the time at which `fit`
    was called, by `time.monotonic`.
    """
    config = SearchConfig(
        limits=params.limits,
        started=started,
        seed=params.seed,
        cv=params.cv,
        description=params.space,
        store=params.store,
        client=params.client,
        verbose=params.verbose,
        earlier=tuple(earlier),
    )
    warning_texts: list[str] = []
    with Search(config) as search, native_libraries().limit(limits=1):
        with noting_warnings(warning_texts):
            frame = as_frame(given.X, given.descriptions)
            problem = Problem.read(given._replace(X=frame), params.kind)
            has_related = given.related is not None
            related_cells = len(frame) * _USUAL_RELATED_FEATURES if has_related else 0
            search.start_workers(frame.size + related_cells)
            problem, manager, structure = read_columns(problem, params)
            read_as_ranks(manager, frame, params.monotonic)
            problem, metric = with_task(problem, manager, params, entity=structure.hidden_entity)
            problem, description = complete_features(problem, manager, params, given.related)
            frame = problem.frame
            space = HDL_Constructor(description).build(manager, problem.target.task)
            search.prepare(problem, space, metric)
            context, table, target = search.state.context, search.table, problem.target
            schema = context.space._schema
            summary = summarise(schema, table, target)
            check_constraints_against_data(table, target)
            leaks = check_leaks(schema, table, target, frame, context.plan.cuts, structure.series)
        caveat = search.run()
        shortlist = search.state.shortlist()
        best = shortlist[0]
        search.start_refit(best)
        with noting_warnings(warning_texts):
            if caveat:
                warnings.warn(caveat, SearchWarning, stacklevel=2)
            seconds = params.one_row_seconds
            if math.isfinite(seconds):
                seconds -= median_seconds(lambda: schema.read(frame.iloc[:1]))
            assembly = Assembly(shortlist, context.plan, table, schema, metric)
            chosen = assembly.choose(params, seconds)
            if context.refits_members:
                chosen = _on_all_rows(chosen, search)
            extra = search.run_extra_folds({member.trial: member.weight for member in chosen})
            end = search.executor.started + params.limits.time
            deadline = end - budget.assembly_seconds(search.state)
            model, evidence, out_of_fold, validated = assembly.finish(
                chosen, params, seconds, deadline, extra
            )
            situations = score_situations(validated, metric, problem, structure)
        packed = search.refitted().get(best.number) or best.models[min(best.models)]
    record = SearchResult(
        manager=manager,
        space=context.space,
        trials=tuple(trial.summary() for trial in search.state.trials),
        best=best.number,
        members=members_of(model),
        evidence=replace(evidence, situations=situations),
        target_name=problem.target_name,
        id_columns=tuple(problem.descriptions.get("id", ())),
        warnings=tuple(warning_texts),
        summary=summary.of_columns(model.schema),
        leaks=leaks,
        task=target.task,
        named=problem.named,
        fitted_at=now(),
        given_gap=problem.gap,
    )
    workflow = as_workflow(best, packed, schema, target.task, params.seed)
    return record, Fitted(model, workflow, out_of_fold)


def read_columns(
    problem: Problem, params: EstimatorParams, others: Sequence[KnownTarget] = ()
) -> tuple[Problem, DataManager, Structure]:
    """Find each column's group, and how the rows depend on each other. See `with_structure`."""
    manager = DataManager(
        problem.frame,
        None,
        problem.descriptions,
        params.nan_threshold,
        highC_cat_threshold=params.levels_threshold,
        task=params.kind,
    )
    problem, structure = with_structure(problem, manager._profiles, others)
    return *with_ids_reread(problem, manager, structure, params), structure


def complete_features(
    problem: Problem, manager: DataManager, params: EstimatorParams, related: Any
) -> tuple[Problem, Mapping[str, Any]]:
    """Add any related tables' features. Return the problem, and the description of the space."""
    description = HDL_Constructor(params.space)._description()
    if related is not None:
        problem, description = add_related_features(problem, manager, related, description)
    if not manager.column2feature_groups:
        message = "No column is left as a feature, so the model predicts a constant."
        warnings.warn(message, DataWarning, stacklevel=2)
    return problem, description


def _on_all_rows(chosen: Sequence[Chosen], search: Search) -> list[Chosen]:
    """Fit the members again on all rows, and leave out any that the time does not suffice for."""
    for member in chosen:
        search.start_refit(member.trial)
    models = search.refitted(budget.assembly_seconds(search.state))
    finished = [member for member in chosen if member.trial.number in models]
    if finished:
        return [member._replace(models=[models[member.trial.number]]) for member in finished]
    warnings.warn(
        "The members could not be fitted on all rows in time, so the model has not seen the rows "
        "that the folds leave out. Call refit(X, y), or raise time_limit.",
        SearchWarning,
        stacklevel=2,
    )
    return list(chosen)
