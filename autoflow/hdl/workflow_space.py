"""A space that is bound to the catalogue and to one table."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import networkx as nx

import hdl
from autoflow.components import catalogue
from autoflow.hdl.propagation import ColumnPropagation
from autoflow.hdl.routes import Routes
from autoflow.hdl.titles import titles_for
from autoflow.manager.schema import Schema
from autoflow.records import record
from autoflow.saving.pickles import PickledAsData
from autoflow.task.task import CLASSIFICATION
from hdl import drawing, walk
from hdl.candidates import Candidate, Step
from hdl.edges import TARGET, Edge
from hdl.picture import Picture


@record("workflow space", fields=("_space", "_schema", "_task", "_monotonic"))
class WorkflowSpace(PickledAsData):
    """The workflows that may be searched for one table. `HDL_Constructor.build` makes it."""

    def __init__(
        self,
        space: hdl.Space,
        schema: Schema,
        task: str | None,
        monotonic: Mapping[str, int] | None = None,
    ) -> None:
        self._space, self._schema, self._task = space, schema, task
        self._monotonic = dict(monotonic or {})
        self._propagation.reached_groups()
        usable = tuple(c for c in space.learner_edge.candidates if c.label in self._routes)
        last = replace(space.learner_edge, candidates=usable)
        self._space = replace(space, edges=(*space.edges[:-1], last))

    @property
    def graph(self) -> nx.DiGraph:
        """A networkx graph of the groups that columns reach, with a `label` on each edge."""
        graph = drawing.to_graph(self._reached_edges(), list(self._schema.groups))
        return graph.subgraph({"data", TARGET, *self._propagation.reached_groups()}).copy()

    def columns_by_group(self) -> dict[str, list[str]]:
        """Return the names of the table's columns that can reach each group."""
        reached = self._propagation.reached_groups()
        return {group: [p.name for p in profiles] for group, profiles in reached.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the whole space as HDL, with every range. It can be edited and passed back."""
        return written(self._space)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON or YAML, according to the path's extension."""
        hdl.write(self.to_dict(), path)

    def draw(self) -> Picture:
        """Draw the space as a `graphviz.Digraph`. It shows in a notebook, and has `save`."""
        first = self._schema.groups
        columns = {
            group: [p.name for p in first.get(group, [])]
            for group in self._propagation.reached_groups()
        }
        shown = marked(columns, self._monotonic)
        return drawing.draw(self._reached_edges(), list(first), shown, titles_for(self._schema))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.draw()._repr_mimebundle_(**options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_space", "_schema", "_task", "_monotonic")}

    def _pick(self, chooser: walk.Chooser) -> hdl.Space:
        return walk.pick(self._space, chooser, lambda learner: self._routes[learner.label])

    def _reached_edges(self) -> list[Edge]:
        reached, edges = self._propagation.reached_groups(), []
        for edge in self._space.edges:
            if TARGET in edge.tails:
                if suitable := self._propagation.target_candidates(edge.candidates):
                    edges.append(replace(edge, candidates=tuple(suitable)))
            elif edge.is_learner or reached.keys() & edge.tails:
                edges.append(edge)
        return edges

    @cached_property
    def _propagation(self) -> ColumnPropagation:
        return ColumnPropagation(
            self._space, self._schema, self._task != CLASSIFICATION, self._monotonic
        )

    @cached_property
    def _routes(self) -> dict[str, Routes]:
        """The routes by learner. A preset's learner that has none is left out; a user's fails."""
        edge, found, problems = self._space.learner_edge, {}, []
        for learner in edge.candidates:
            cautious = Routes(self._propagation, learner, optimistic=False)
            optimistic = Routes(self._propagation, learner, optimistic=True)
            if not cautious.obstacle():
                found[learner.label] = cautious
            elif obstacle := optimistic.obstacle():
                problems.append(f"Edge {edge.key!r}: {learner.label} cannot run. {obstacle}")
            else:
                found[learner.label] = optimistic
        if problems and not (found and edge.key in self._space.inherited):
            raise hdl.HDLError(problems[0])
        return found


def marked(columns: Mapping[str, list[str]], signs: Mapping[str, int]) -> dict[str, list[str]]:
    """For a picture, list each group's constrained columns first, with their direction."""
    return {
        group: [f"{name} ({signs[name]:+})" for name in names if name in signs]
        + [name for name in names if name not in signs]
        for group, names in columns.items()
    }


def written(space: hdl.Space) -> dict[str, Any]:
    """Return the space as a dict, in which an instance of a registered class goes by its name."""

    def by_name(candidate: Candidate) -> Candidate:
        return replace(candidate, steps=tuple(map(_by_name, candidate.steps)))

    edges = (replace(edge, candidates=tuple(map(by_name, edge.candidates))) for edge in space.edges)
    return hdl.Space(tuple(edges)).to_dict()


def changed_parameters(instance: Any) -> dict[str, Any]:
    """Return the parameters that differ from the class's defaults."""
    accepted = inspect.signature(type(instance)).parameters
    values = instance.get_params(deep=False) if hasattr(instance, "get_params") else {}
    return {
        key: value
        for key, value in values.items()
        if key not in accepted or repr(accepted[key].default) != repr(value)
    }


def _by_name(step: Step) -> Step:
    name = catalogue.registered_name(step.instance)
    if name is None:
        return step
    return Step(name, {**changed_parameters(step.instance), **step.parameters}, vanilla=True)
