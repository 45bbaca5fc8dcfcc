"""What a space's steps need before a search: their downloads, and the seconds they take once."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from autoflow import downloads, extras
from autoflow.components.base.component import LEARNER, STEP, Algorithm
from autoflow.exceptions import SearchWarning
from autoflow.hdl.propagation import ColumnPropagation
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from hdl.candidates import Candidate, Step, labelled
from hdl.edges import Edge
from hdl.errors import HDLError
from hdl.parameters import Parameter
from hdl.space import Space


def prepare(space: WorkflowSpace) -> WorkflowSpace:
    """Download what is needed by the steps that columns reach.

    If that fails, a preset's candidate is left out with a warning, and the user's own is an error.
    """
    problems: dict[str, str] = {}

    def is_ready(edge: Edge, candidate: Candidate) -> bool:
        for name, step, _ in _active_steps(space._propagation, edge, candidate):
            if name in problems and edge.key in space._space.inherited:
                return False
            try:
                _prepare(step, is_users=edge.key not in space._space.inherited)
            except ValueError as error:
                if edge.key not in space._space.inherited:
                    raise HDLError(f"Edge {edge.key!r}: {error}") from error
                problems[name] = str(error)
                return False
        return True

    kept = [[c for c in edge.candidates if is_ready(edge, c)] for edge in space._space.edges]
    if not problems:
        return space
    for name, problem in problems.items():
        warnings.warn(f"{name} is left out of the search. {problem}", SearchWarning, stacklevel=2)
    edges = (replace(e, candidates=labelled(own)) for e, own in zip(space._space.edges, kept))
    narrower = replace(space._space, edges=tuple(edges))
    return WorkflowSpace(narrower, space._schema, space._task, space._monotonic)


def _prepare(step: Algorithm, is_users: bool) -> None:
    """Download for a preset's step only if its library came with our extra."""
    extra = step.component.extra
    if is_users or not extra or not downloads.are_allowed():
        return step.prepare()
    with suppress(ValueError), downloads.only_if(False):
        return step.prepare()
    if others := extras.brought_by(extra):
        raise ValueError(
            f"It needs a download, and its library may have come with {others[0]}, not with the "
            f"extra {extra!r}. Fit once with a space that names it, to download it."
        )
    step.prepare()


def setup_seconds(workflow: Space, schema: Schema) -> dict[str, float]:
    """Estimate, by step name, the core seconds of the work that is done once for all folds."""
    # Following a wide table's columns takes long, and few workflows have such work.
    if not any(map(_has_setup, workflow.steps)):
        return {}
    propagation = ColumnPropagation(workflow, schema, is_regression=True)
    seconds: dict[str, float] = {}
    for edge in workflow.feature_edges:
        for name, step, profiles in _active_steps(propagation, edge, edge.candidates[0]):
            if own := step.setup_seconds(profiles):
                seconds[name] = seconds.get(name, 0.0) + own
    return seconds


def _has_setup(step: Step) -> bool:
    component = step.component
    return component.role == STEP and component.factory.setup_seconds is not Algorithm.setup_seconds


def _active_steps(
    propagation: ColumnPropagation, edge: Edge, candidate: Candidate
) -> Iterator[tuple[str, Algorithm, list[Profile]]]:
    """Yield each built-in component that gets columns: its name, an instance, and the columns."""
    states = propagation.entering.get(edge.key, frozenset())
    for position, step in enumerate(candidate.steps):
        if step.component.role in (STEP, LEARNER):
            given = propagation.through(candidate.steps[:position], states)[0]
            is_learner = step.component.role == LEARNER
            taken = (state for state in given if is_learner or propagation.takes(step, state))
            if profiles := propagation.profiles(taken):
                values = step.parameters.items()
                defaults = {k: v.default if isinstance(v, Parameter) else v for k, v in values}
                yield step.name, step.component.factory(**defaults), profiles
