"""Finds out which stored trials still apply once the space has been edited.

A trial applies if the edited space can choose a workflow that runs the same steps, with the same
parameters, on the same inputs. Its scores and fitted models are then still right.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autoflow.components import catalogue
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.storage.identity import digest_of
from autoflow.search.trial import COMPLETE, PRUNED, STOPPED, Trial, pick_trial
from autoflow.workflow.plan import plan_of
from hdl.candidates import Candidate, Step
from hdl.parameters import Parameter
from hdl.space import Space
from hdl.walk import Question

_RUN_AGAIN_PER_LEARNER = 2


def in_space(trial: Trial, space: WorkflowSpace) -> Trial | None:
    """Return the trial as one of this space, with its results, or None if it does not apply."""
    chosen = pick_trial(space, _Imitator(trial.workflow), trial.origin)[0]
    groups = list(space._schema.groups)
    if _work_digest(chosen.workflow, groups) != _work_digest(trial.workflow, groups):
        return None
    return replace(trial, workflow=chosen.workflow, answers=chosen.answers)


def with_new_leaders_reopened(trials: Sequence[Trial]) -> list[Trial]:
    """Mark as stopped, and so to be run again, the best trials whose models were thrown away.

    They lost their models to better trials, which may since have been set aside.
    """
    with_models = [trial for trial in trials if trial.status == COMPLETE and trial.models]
    without_models = [t for t in trials if t.status in (COMPLETE, PRUNED) and not t.models]
    without_models.sort(key=lambda trial: (trial.status != COMPLETE, -trial.partial_score))
    reopened: set[Trial] = set()
    per_learner: Counter[str] = Counter()
    for trial in without_models:
        leads = all(_outscores(trial, other) for other in with_models)
        if leads and per_learner[trial.learner] < _RUN_AGAIN_PER_LEARNER:
            per_learner[trial.learner] += 1
            reopened.add(trial)
    return [replace(trial, status=STOPPED) if trial in reopened else trial for trial in trials]


class _Imitator:
    """A chooser that answers as a stored workflow did, wherever the space allows that."""

    def __init__(self, workflow: Space) -> None:
        self._learner = workflow.learner_edge.candidates[0]
        self._by_edge = {edge.key: edge.candidates[0] for edge in workflow.edges}

    def __call__(self, question: Question) -> Any:
        edge = question.edge
        old = self._learner if edge.is_learner else self._by_edge.get(edge.key)
        if question.step is None:
            wanted = _labels_to_try(question, old)
        else:
            wanted = _values_to_try(question, old)
        return next(filter(question.admits, wanted), question.parameter.default)


def _labels_to_try(question: Question, old: Candidate | None) -> list[str]:
    if old is None:
        # The edge is new, so the stored workflow is the one in which it does nothing.
        return ["operate.keep_going" if question.edge.in_place else "operate.drop"]
    alike = [candidate for candidate in question.edge.candidates if candidate.name == old.name]
    # Candidates of one name differ in their constants and ranges.
    alike.sort(key=lambda candidate: not all(map(_contains, candidate.steps, old.steps)))
    return [candidate.label for candidate in alike]


def _values_to_try(question: Question, old: Candidate | None) -> list[Any]:
    if old is None:
        return []
    for candidate in question.edge.candidates:
        for step, old_step in zip(candidate.steps, old.steps):
            if step is question.step and question.key in (values := _parameters(old_step)):
                return [values[question.key]]
    return []


def _contains(step: Step, old: Step) -> bool:
    """Tell whether some values of the step's ranges make it the old step."""
    old_values, values = _parameters(old), {}
    for key, value in step.parameters.items():
        if not isinstance(value, Parameter):
            values[key] = value
        elif value.applies(values):
            if key not in old_values or not value.contains(old_values[key]):
                return False
            values[key] = old_values[key]
    return _step_digest(replace(step, parameters=values)) == _step_digest(old)


def _parameters(step: Step) -> dict[str, Any]:
    """Return all parameters of a chosen step, those that it left at their defaults too."""
    built = catalogue.build(step)
    return built.get_params() if hasattr(built, "get_params") else dict(step.parameters)


def _step_digest(step: Step) -> str:
    built = catalogue.build(step)
    return digest_of([step.name, built, None if hasattr(built, "get_params") else step.parameters])


def _work_digest(workflow: Space, groups: Sequence[str]) -> str:
    """Digest what a workflow computes. Edges that only pass columns on or drop them add nothing."""
    plan = plan_of(workflow, groups)
    operations = [(_step_digest(operation.step), operation.inputs) for operation in plan.operations]
    last_steps = [_step_digest(step) for step in (*plan.target_steps, plan.learner)]
    return digest_of([operations, plan.learner_inputs, last_steps])


def _outscores(trial: Trial, complete: Trial) -> bool:
    folds = trial.fold_scores
    return sum(folds.values()) > sum(complete.fold_scores[fold] for fold in folds)
