"""The one traversal of a DAG of feature groups.

Checking a space, choosing a workflow, planning its fit and running it as a pipeline all pass
something along the edges: column states, references to outputs, or tables. `Groups` does the
passing, and each caller says only what one edge does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from hdl.edges import Edge

Item = TypeVar("Item")


class Groups(Generic[Item]):
    """The items that have arrived in each feature group.

    >>> groups = Groups({"cat": ["colour"], "num": ["size"]})
    >>> groups.traverse([Edge(("cat",), ("num",))], lambda edge, names: [map(str.upper, names)])
    >>> groups.contents["num"]
    ['size', 'COLOUR']
    """

    def __init__(self, contents: Mapping[str, Iterable[Item]]) -> None:
        self.contents = {group: list(items) for group, items in contents.items()}

    def entering(self, edge: Edge) -> list[Item]:
        """Return the items that are now in the edge's tails."""
        return [item for tail in edge.tails for item in self.contents.get(tail, ())]

    def traverse(
        self,
        edges: Iterable[Edge],
        run_edge: Callable[[Edge, list[Item]], Sequence[Iterable[Item]] | None],
    ) -> None:
        """Run `edges`, which must be in running order.

        `run_edge` gets an edge and the items that enter it. It returns the items for each of the
        edge's heads, or None to skip the edge. The output of an in-place edge replaces what its
        group held, and any other output is added to it.
        """
        for edge in edges:
            outputs = run_edge(edge, self.entering(edge))
            if outputs is None:
                continue
            for head, items in zip(edge.heads, outputs, strict=True):
                earlier = [] if edge.in_place else self.contents.get(head, [])
                self.contents[head] = [*earlier, *items]
