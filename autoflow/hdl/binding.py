"""Gives each step of a parsed space its component and its full set of parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import is_classifier, is_regressor

from autoflow import extras
from autoflow.components import catalogue
from autoflow.components.base.component import (
    BOOSTING,
    BUILT_IN,
    DENSE,
    FORESTS,
    LEARNER,
    ROUTE,
    SPLIT,
    STEP,
    TARGET_STEP,
    USER,
)
from autoflow.task.task import CLASSIFICATION, REGRESSION
from hdl.candidates import Candidate, Step, labelled
from hdl.edges import TARGET, Edge
from hdl.errors import HDLError, located, nearest
from hdl.parameters import Parameter, in_condition_order, parse_parameters
from hdl.space import Space

PLACES = {
    STEP: "on an edge from groups to one group",
    SPLIT: "alone on an edge with two heads, such as 'cat->highC_cat,lowR_cat'",
    LEARNER: "last on the edge that ends in 'target'",
    TARGET_STEP: "on the edge 'target->target'",
    ROUTE: "on an edge with one head",
}
METHODS = {STEP: "transform", LEARNER: "predict", TARGET_STEP: "inverse_transform"}


def bind(space: Space, constants: Mapping[str, Mapping[str, Any]], task: str | None) -> Space:
    """Look up each step in the catalogue, check its place, and give it its search ranges.

    `constants` maps some components' names to parameters that apply unless the author set them.
    """
    edges = []
    for edge in space.edges:
        with located(f"Edge {edge.key!r}"):
            candidates = [_bind_candidate(edge, c, constants, task) for c in edge.candidates]
            usable = [c for c in candidates if _is_usable(c, edge.key in space.inherited)]
            edges.append(replace(edge, candidates=labelled(usable)))
    _check_learner_names(edges)
    return replace(space, edges=tuple(edges))


def learner_names(learner: Candidate) -> tuple[str, ...]:
    """Return the names by which `_for` may call a learner, the most specific first."""
    last = learner.steps[-1]
    class_name = [last.component.factory.__name__] if last.component.role == USER else []
    registered = catalogue.registered_name(last.instance)
    return learner.label, last.name, *class_name, *filter(None, [registered]), last.component.family


def _bind_candidate(
    edge: Edge, candidate: Candidate, constants: Mapping[str, Mapping[str, Any]], task: str | None
) -> Candidate:
    steps = []
    for position, step in enumerate(candidate.steps, 1):
        component = catalogue.find(step)
        step = replace(step, name=component.name, component=component)
        with located(step.name):
            _check_place(step, _role_at(edge, position == len(candidate.steps)), task)
            steps.append(_with_parameters(step, constants.get(step.name, {})))
    if len(edge.heads) > 1:
        searched = any(isinstance(value, Parameter) for value in steps[0].parameters.values())
        if searched or len(steps) > 1 or len(edge.candidates) > 1 or len(edge.heads) > 2:
            raise HDLError("a split is decided once. Give it two heads, one step and no ranges.")
    return replace(candidate, steps=tuple(steps))


def _role_at(edge: Edge, is_last: bool) -> str:
    """Return the role that a step must have at this place."""
    if len(edge.heads) > 1:
        return SPLIT
    if TARGET in edge.tails:
        return TARGET_STEP
    return LEARNER if edge.is_learner and is_last else STEP


def _check_place(step: Step, role: str, task: str | None) -> None:
    component = step.component
    if component.role == USER and role != SPLIT:
        if not hasattr(component.factory, METHODS[role]):
            raise HDLError(f"it has no {METHODS[role]} method, so it cannot stand {PLACES[role]}.")
        if role == LEARNER and task and _task_of(step) not in (task, None):
            raise HDLError(f"it is for {_task_of(step)}, but the task is {task}.")
    elif component.role != role and not (component.role == ROUTE and role in (STEP, TARGET_STEP)):
        fitting = [name for name, other in BUILT_IN.items() if other.role == role]
        place = PLACES.get(component.role, PLACES[STEP])
        raise HDLError(
            f"it belongs {place}; here a {role} is needed. {nearest(step.name, fitting)}"
        )


def _task_of(step: Step) -> str | None:
    """Return the task that a user's learner declares, or None if it declares none."""
    try:
        estimator = step.component.factory() if step.instance is None else step.instance
        if is_classifier(estimator):
            return CLASSIFICATION
        return REGRESSION if is_regressor(estimator) else None
    except (AttributeError, TypeError):
        return None


def _with_parameters(step: Step, constants: Mapping[str, Any]) -> Step:
    component, given = step.component, step.parameters
    catalogue.check_names(component.factory if step.instance is None else step.instance, given)
    own = {} if step.vanilla else parse_parameters(component.space)
    if set(given) & set(component.exclusive):
        own = {key: value for key, value in own.items() if key not in component.exclusive}
    merged = {**constants, **own, **given}
    if component.role != USER:
        values = {k: v.default if isinstance(v, Parameter) else v for k, v in merged.items()}
        try:
            component.factory(**values).check()
        except ValueError as error:
            raise HDLError(str(error)) from None
    return replace(step, parameters=in_condition_order(merged), vanilla=bool(component.space))


def _is_usable(candidate: Candidate, inherited: bool) -> bool:
    """A preset's candidate that lacks its extra is left out, and the user's own is an error."""
    for step in candidate.steps:
        extra = step.component.extra
        if extra and not extras.is_installed(extra):
            if inherited:
                return False
            raise HDLError(f"{step.name} {extras.install_hint(extra)}")
    return True


def _check_learner_names(edges: list[Edge]) -> None:
    valid = {name for learner in edges[-1].candidates for name in learner_names(learner)}
    valid |= {name for name, component in BUILT_IN.items() if component.role == LEARNER}
    valid |= {BOOSTING, FORESTS, DENSE}
    for edge in edges:
        for name in (name for c in edge.candidates for name in c.only_for + c.default_for):
            if name not in valid:
                raise HDLError(f"Edge {edge.key!r}: {name!r} is no learner. {nearest(name, valid)}")
