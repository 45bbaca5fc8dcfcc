"""Takes out of a space the candidates that its task rules out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from autoflow.components.base.component import BUILT_IN, LEARNER, ROUTE, USER
from autoflow.hdl.binding import learner_names
from autoflow.hdl.propagation import ColumnPropagation
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.task.task import Task
from hdl.candidates import Candidate, labelled
from hdl.edges import TARGET, Edge
from hdl.errors import HDLError, nearest
from hdl.space import Space
from hdl.walk import suited

# Says why a candidate cannot stand on an edge, or returns "" if it can.
Objection = Callable[[Edge, Candidate], str]


def narrowed(space: Space, schema: Schema, task: Task | None) -> Space:
    """Remove the candidates that need a time column which the task lacks, or break a constraint.

    With no task yet, what the author wrote stays, since it may be meant for a time column.
    """
    before = space
    if task is None or task.time_column is None:
        space = _without(space, lambda e, c: _lacks_time(c, task, e.key in before.inherited))
    elif not any(p.name == task.time_column and p.style for p in schema.profiles):
        space = _without(space, lambda edge, c: _cannot_read_times(c, task))
    if task is not None and task.monotonic:
        propagation = ColumnPropagation(space, schema, not task.n_classes, task.monotonic)
        space = _without(space, lambda edge, c: _breaks_monotonicity(edge, c, propagation, task))
        space = _without_orphans(space, before.learner_edge.candidates)
    return space


def check_constraints(task: Task, profiles: Sequence[Profile]) -> None:
    """Check `monotonic_cst` against the profiles of all columns, unused ones included."""
    by_name = {profile.name: profile for profile in profiles if profile.kind != "target"}
    if task.monotonic and task.n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs a number or two classes, but the target has {task.n_classes} "
            "classes. Leave it out, or merge the classes into two."
        )
    for name in task.monotonic:
        if name not in by_name:
            raise ValueError(
                f"monotonic_cst names {name!r}, which is no feature. {nearest(name, by_name)}"
            )
        if (kind := by_name[name].kind) in ("cat", "text"):
            raise ValueError(
                f"monotonic_cst names {name!r}, which is read as "
                f"{'text' if kind == 'text' else 'a category'} and so has no order. "
                "In place of the sign, list its categories from the lowest prediction to the "
                "highest, or give the column an ordered categorical dtype."
            )


def _without(space: Space, objection: Objection) -> Space:
    edges = []
    for edge in space.edges:
        objections = [objection(edge, candidate) for candidate in edge.candidates]
        if all(objections):
            raise HDLError(f"Edge {edge.key!r}: {objections[0]}")
        kept = [c for c, against in zip(edge.candidates, objections) if not against]
        edges.append(replace(edge, candidates=labelled(kept)))
    return replace(space, edges=tuple(edges))


def _lacks_time(candidate: Candidate, task: Task | None, is_inherited: bool) -> str:
    for step in candidate.steps:
        if step.component.needs_time and (task is not None or is_inherited):
            return f"{step.name} needs the order of the rows. Pass time_column to fit."
    return ""


def _cannot_read_times(candidate: Candidate, task: Task) -> str:
    for step in candidate.steps:
        if step.component.reads_times:
            return (
                f"{step.name} reads the time column {task.time_column!r} at predict, but "
                "column_descriptions keeps it from being a date or a number. Leave it out of those."
            )
    return ""


def _breaks_monotonicity(
    edge: Edge, candidate: Candidate, propagation: ColumnPropagation, task: Task
) -> str:
    if TARGET in edge.tails:
        return (
            _target_breaks_monotonicity(candidate, task)
            if propagation.suits_target(candidate)
            else ""
        )
    for position, step in enumerate(candidate.steps):
        component = step.component
        if edge.is_learner and position == len(candidate.steps) - 1:
            if not component.keeps_order:
                able = [n for n, c in BUILT_IN.items() if c.role == LEARNER and c.keeps_order]
                return f"{step.name} cannot keep monotonic_cst. These can: {', '.join(able)}."
        elif component.role == USER:
            # A built-in step lets a constrained column pass by. A user's is meant to get them all.
            entering = propagation.entering[edge.key]
            given = propagation.through(candidate.steps[:position], entering)[0]
            constrained = propagation.profiles(filter(propagation.is_constrained, given))
            if names := [profile.name for profile in constrained]:
                return (
                    f"{step.name} may not keep the order of {names}, which monotonic_cst "
                    "constrains. Put those columns in a group that does not pass this step."
                )
    return ""


def _target_breaks_monotonicity(candidate: Candidate, task: Task) -> str:
    for step in candidate.steps:
        component = step.component
        if component.role != ROUTE and not component.keeps_order:
            return f"{step.name} cannot keep monotonic_cst. Use target.log, or no target step."
        if task.time_column in task.monotonic and component.reads_times:
            return f"{step.name} cannot keep monotonic_cst on the time column. Leave out one."
    return ""


def _without_orphans(space: Space, learners: Sequence[Candidate]) -> Space:
    """Drop the candidates that were only for learners which have gone."""

    def used(edge: Edge, by: Sequence[Candidate]) -> set[str]:
        return {c.label for learner in by for c in suited(edge, learner_names(learner))}

    edges = []
    for edge in space.edges[:-1]:
        orphans = used(edge, learners) - used(edge, space.learner_edge.candidates)
        kept = [candidate for candidate in edge.candidates if candidate.label not in orphans]
        edges.append(replace(edge, candidates=labelled(kept or edge.candidates)))
    return replace(space, edges=(*edges, space.learner_edge))
