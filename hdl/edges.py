"""Edges, and the order in which they run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from hdl.candidates import Candidate
from hdl.errors import HDLError

SOURCE = "data"
TARGET = "target"


@dataclass(frozen=True)
class Edge:
    tails: tuple[str, ...]
    heads: tuple[str, ...]
    candidates: tuple[Candidate, ...] = ()

    @property
    def key(self) -> str:
        return f"{','.join(self.tails)}->{','.join(self.heads)}"

    @property
    def in_place(self) -> bool:
        return self.tails == self.heads

    @property
    def is_learner(self) -> bool:
        return self.heads == (TARGET,) and not self.in_place

    def to_dict(self) -> Any:
        written = [candidate.to_dict() for candidate in self.candidates]
        return written[0] if len(written) == 1 else written


def parse_key(key: Any, aliases: Mapping[str, str]) -> Edge:
    if not isinstance(key, str) or key.count("->") != 1:
        raise HDLError("an edge is written 'tail->head', 'a,b->head' or 'tail->a,b'.")
    tails, heads = (
        tuple(aliases.get(name.strip(), name.strip()) for name in side.split(","))
        for side in key.split("->")
    )
    if not all(tails + heads):
        raise HDLError("a group's name is empty.")
    if len(set(tails)) < len(tails) or len(set(heads)) < len(heads):
        raise HDLError("a group stands twice on one side.")
    if SOURCE in tails + heads:
        raise HDLError(f"{SOURCE!r} stands for the whole table. Give the group another name.")
    if (TARGET in tails and tails + heads != (TARGET, TARGET)) or (TARGET in heads and heads[1:]):
        raise HDLError("only 'target->target' may leave the target, and a learner has one head.")
    if set(tails) & set(heads) and len(tails + heads) > 2:
        raise HDLError("it is a cycle. An in-place edge has one group, as in 'num->num'.")
    return Edge(tails, heads)


def group_graph(edges: Iterable[Edge]) -> nx.DiGraph:
    """Groups and the edges between them. An in-place edge adds only its node."""
    graph = nx.DiGraph()
    for edge in edges:
        graph.add_nodes_from(edge.tails)
        if not edge.in_place:
            graph.add_edges_from((tail, head) for tail in edge.tails for head in edge.heads)
    return graph


def in_running_order(edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """An in-place edge runs after all that enters its group and before all that leaves it."""
    graph = group_graph(edges)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = nx.find_cycle(graph)
        keys = [next(e.key for e in edges if t in e.tails and h in e.heads) for t, h in cycle]
        raise HDLError(
            f"The edges {', '.join(map(repr, keys))} form a cycle. Send one of them to a new group."
        )
    depth = {g: at for at, level in enumerate(nx.topological_generations(graph)) for g in level}

    def position(edge: Edge) -> tuple[bool, int, bool, str]:
        return edge.is_learner, max(map(depth.__getitem__, edge.tails)), not edge.in_place, edge.key

    return tuple(sorted(edges, key=position))
