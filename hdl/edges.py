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
    """An edge takes the columns of the groups in `tails`, and gives its output to `heads`."""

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
    """Read a key such as "a,b->c" as an edge with no candidates. `aliases` rename groups."""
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
    leaves_target = TARGET in tails and tails + heads != (TARGET, TARGET)
    if leaves_target or (TARGET in heads and len(heads) > 1):
        raise HDLError("only 'target->target' may leave the target, and a learner has one head.")
    if set(tails) & set(heads) and len(tails + heads) > 2:
        raise HDLError("it is a cycle. An in-place edge has one group, as in 'num->num'.")
    return Edge(tails, heads)


def group_graph(edges: Iterable[Edge]) -> nx.DiGraph:
    """Return the graph of the groups. An in-place edge adds only its node."""
    graph = nx.DiGraph()
    for edge in edges:
        graph.add_nodes_from(edge.tails)
        if not edge.in_place:
            graph.add_edges_from((tail, head) for tail in edge.tails for head in edge.heads)
    return graph


def in_running_order(edges: Sequence[Edge]) -> tuple[Edge, ...]:
    """Sort the edges. An in-place edge runs after those into its group, and before those out."""
    graph = group_graph(edges)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = nx.find_cycle(graph)
        keys = [next(e.key for e in edges if t in e.tails and h in e.heads) for t, h in cycle]
        raise HDLError(
            f"The edges {', '.join(map(repr, keys))} form a cycle. Send one of them to a new group."
        )
    generations = enumerate(nx.topological_generations(graph))
    depths = {group: depth for depth, groups in generations for group in groups}

    def position(edge: Edge) -> tuple[bool, int, bool, str]:
        depth = max(depths[tail] for tail in edge.tails)
        return edge.is_learner, depth, not edge.in_place, edge.key

    return tuple(sorted(edges, key=position))
