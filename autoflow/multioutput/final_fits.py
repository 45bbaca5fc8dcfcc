"""The fits that only the chosen members run: on all rows, and on the folds of other situations."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence

from autoflow.exceptions import SearchWarning
from autoflow.multioutput.assembly import Chosen, FinalFits
from autoflow.multioutput.problem import Problems
from autoflow.multioutput.search import Job
from autoflow.multioutput.trials import Trials
from autoflow.search.evaluation.fold_task import FoldTask, sendable
from autoflow.workflow.fitter import FoldResult

# A model is warned of if members of this much weight have not seen all rows.
_WEIGHT_NOT_REFITTED = 0.3


def final_tasks(trials: Trials, chosen: Sequence[Chosen]) -> dict[Job, FoldTask]:
    """Return the fits on all rows first, if they are due, and the heaviest members first."""
    problems, factor = trials.problems, trials.overall.context.rules.refit_factor
    weights: dict[Job, float] = {}
    tasks: dict[Job, FoldTask] = {}
    for at, (problem, own) in enumerate(zip(problems.each, chosen)):
        folds: list[int | None] = [None] if problems.refits_members else []
        for trial, weight in zip(own.trials, own.weights):
            shared = trials.shared[trial.number]
            for fold in [*folds, *problem.extra_folds]:
                job = Job(trial.number, None if shared.is_joint else at, fold)
                weights[job] = weights.get(job, 0) + weight
                if job not in tasks:
                    seconds = shared.learner_seconds * (factor if fold is None else 1)
                    workflow = sendable(trial.settled())
                    tasks[job] = FoldTask(
                        workflow, fold, trial.train_rows, seconds, target=job.target
                    )
    order = sorted(tasks, key=lambda job: (job.fold is not None, -weights[job]))
    return {job: tasks[job] for job in order}


def final_fits(problems: Problems, results: Mapping[Job, FoldResult]) -> list[FinalFits]:
    """Sort the results of `final_tasks` by target."""
    fits = [FinalFits({}, {}) for _ in problems.each]
    for job, result in results.items():
        for at in range(len(fits)) if job.target is None else [job.target]:
            problem = problems.each[at]
            if job.fold is None:
                fits[at].on_all_rows[job.trial] = result.model
            elif job.fold in problem.extra_folds:
                own_fold = len(problem.folds) + problem.extra_folds.index(job.fold)
                predicted = problems.predicted_for(at, job.fold, result, job.target is None)
                fits[at].extra[job.trial, own_fold] = predicted
    return fits


def warn_if_not_refitted(
    problems: Problems, chosen: Sequence[Chosen], fits: Sequence[FinalFits]
) -> None:
    late = sum(
        own.weights @ [trial.number not in fit.on_all_rows for trial in own.trials]
        > _WEIGHT_NOT_REFITTED
        for own, fit in zip(chosen, fits)
    )
    if problems.refits_members and late:
        warnings.warn(
            f"The members of {late} of the targets could not be fitted on all rows in time, so "
            "they have not seen the rows that the folds leave out. Call refit(X, y), or raise "
            "time_limit.",
            SearchWarning,
            stacklevel=2,
        )
