"""A whole space: parsed from a dict, extended from a preset, checked and ordered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx

from hdl.candidates import Step, parse_candidates
from hdl.edges import TARGET, Edge, group_graph, in_running_order, parse_key
from hdl.errors import HDLError, located, nearest
from hdl.limits import MAX_EDGES, check_size


@dataclass(frozen=True)
class Space:
    """A search space: its edges in running order, with the learner's edge last.

    A workflow is a Space too, with one candidate on each edge and a constant for each parameter.
    """

    edges: tuple[Edge, ...]
    # The keys of the edges that came from a preset, not from the author.
    inherited: frozenset[str] = frozenset()

    @property
    def learner_edge(self) -> Edge:
        return self.edges[-1]

    @property
    def feature_edges(self) -> tuple[Edge, ...]:
        return tuple(edge for edge in self.edges if TARGET not in edge.heads)

    @property
    def target_edge(self) -> Edge | None:
        return next((edge for edge in self.edges if TARGET in edge.tails), None)

    @property
    def steps(self) -> list[Step]:
        """Every step of every candidate."""
        return [step for edge in self.edges for c in edge.candidates for step in c.steps]

    def to_dict(self) -> dict[str, Any]:
        return {edge.key: edge.to_dict() for edge in self.edges}


def parse(
    description: Any,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> Space:
    """Read an HDL dict. `_extends` may name one of `presets`, and `aliases` rename groups."""
    if not isinstance(description, Mapping):
        raise HDLError(f"A space is a dict of edges, not a {type(description).__name__}.")
    check_size(description)
    if (n_edges := len(description.keys() - {"_extends"})) > MAX_EDGES:
        raise HDLError(f"The space has {n_edges:,} edges; the limit is {MAX_EDGES}.")
    own = _parse_edges(description, aliases or {})
    inherited = _inherit(description, own, presets or {}, aliases or {})
    edges = [edge for edge in own if edge.candidates] + inherited
    learners = [edge.key for edge in edges if edge.is_learner]
    if len(learners) != 1:
        heads = {head for edge in edges for head in edge.heads}
        typos = [key for key in heads if nearest(key, [TARGET]).startswith("Did")]
        hint = f" Is {typos[0]!r} meant to be 'target'?" if typos and not learners else ""
        raise HDLError(
            f"Exactly one edge, the learner's, must end in 'target'; found {learners or 'none'}."
            f"{hint} Join several groups as in 'num,extra->target'."
        )
    return Space(in_running_order(edges), frozenset(edge.key for edge in inherited))


def _parse_edges(description: Mapping[Any, Any], aliases: Mapping[str, str]) -> list[Edge]:
    """Parse the author's own edges. One that is set to None is returned with no candidates."""
    edges: dict[str, Edge] = {}
    for key, written in description.items():
        if key == "_extends":
            continue
        if str(key).startswith("_") and "->" not in str(key):
            raise HDLError(f"Unknown key {key!r}. {nearest(key, ['_extends'])}")
        with located(f"Edge {key!r}"):
            edge = parse_key(key, aliases)
            if edge.key in edges:
                raise HDLError("it is written twice. Put its candidates in one list.")
            candidates = () if written is None else parse_candidates(written)
            edges[edge.key] = replace(edge, candidates=candidates)
    return list(edges.values())


def _inherit(
    description: Mapping[str, Any],
    own: Sequence[Edge],
    presets: Mapping[str, Mapping[str, Any]],
    aliases: Mapping[str, str],
) -> list[Edge]:
    """Return the preset's edges that the author neither replaced nor removed."""
    name = description.get("_extends")
    if name is not None and (not isinstance(name, str) or name not in presets):
        raise HDLError(f"`_extends` names no preset: {name!r}. {nearest(name, presets)}")
    preset = parse(presets[name], presets, aliases).edges if name else ()
    for edge in own:
        if not edge.candidates and not any(_replaces(edge, old) for old in preset):
            hint = nearest(edge.key, [old.key for old in preset]) if name else "Add `_extends`."
            raise HDLError(f"Edge {edge.key!r} is None, but no preset has it to remove. {hint}")
    kept = [old for old in preset if not any(_replaces(edge, old) for edge in own)]
    # A preset's side branch goes too, once the author's edges no longer read it.
    graph = group_graph([*kept, *(edge for edge in own if edge.candidates)])
    useful = nx.ancestors(graph, TARGET) | {TARGET} if TARGET in graph else set(graph)
    return [old for old in kept if useful & set(old.heads) or not useful & set(old.tails)]


def _replaces(new: Edge, old: Edge) -> bool:
    """Tell whether the author's edge takes the place of the preset's.

    "num->a" replaces "num->b", but not the in-place "num->num". One learner edge replaces any.
    """
    if new.is_learner or old.is_learner:
        return new.is_learner and old.is_learner
    return set(new.tails) == set(old.tails) and new.in_place == old.in_place
