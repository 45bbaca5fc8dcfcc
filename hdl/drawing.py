"""A space or a workflow as a networkx graph and as a picture."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx

from hdl.candidates import Step
from hdl.edges import SOURCE, TARGET, Edge, group_graph
from hdl.picture import Picture

LINE_WIDTH = 44
SHOWN_COLUMNS = 6
SHOWN_PARAMETERS = 4
END_STYLE = {"fillcolor": "#fdf0d5", "color": "#c99a2e"}


def edge_label(edge: Edge, head: str) -> str:
    names = list(dict.fromkeys(candidate.name for candidate in edge.candidates))
    label = names[0] if len(names) == 1 else "{" + ", ".join(names) + "}"
    return f"{label}: {head}" if len(edge.heads) > 1 else label


def to_graph(edges: Sequence[Edge], first_groups: Sequence[str]) -> nx.DiGraph:
    """Build the DAG from `data` to `target`. An in-place edge is its node's `in_place`."""
    graph = nx.DiGraph()
    for group in first_groups:
        graph.add_edge(SOURCE, group, label=f"data_manager: {group}", candidates=[])
    graph.update(group_graph(edges))
    for edge in edges:
        names = [candidate.name for candidate in edge.candidates]
        if edge.in_place:
            graph.nodes[edge.heads[0]]["in_place"] = names
            continue
        for link in ((tail, head) for tail in edge.tails for head in edge.heads):
            about = graph.edges[link]
            label = edge_label(edge, link[1])
            about["label"] = f"{about['label']}; {label}" if "label" in about else label
            about["candidates"] = about.get("candidates", []) + names
    return graph


def draw(
    edges: Sequence[Edge],
    first_groups: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    notes: Mapping[str, Sequence[str]] | None = None,
) -> Picture:
    """Draw the groups in `columns`, each with its column names, and `notes` under edges' labels."""
    picture = Picture()
    picture.box(SOURCE, [SOURCE], **END_STYLE)
    for group, names in columns.items():
        picture.box(group, [group, *column_lines(names)])
    picture.box(TARGET, [TARGET], **END_STYLE)
    looped = {edge.heads[0] for edge in edges if edge.in_place}

    def arrow(tail: str, head: str, lines: Sequence[str] = (), **style: str) -> None:
        # Graphviz puts a loop and its label on the right, and would run other arrows through them.
        if tail != head:
            style |= {"tailport": "s"} if tail in looped else {}
            style |= {"headport": "n"} if head in looped else {}
        picture.arrow(tail, head, lines, **style)

    for group in first_groups:
        arrow(SOURCE, group, [f"data_manager: {group}"], fontcolor="#7a7a7a")
    drawn = {*columns, TARGET}
    for edge in edges:
        tails = [tail for tail in edge.tails if tail in drawn]
        if len(tails) > 1:
            picture.box(edge.key, [], shape="point", width="0.08", height="0.08")
            for tail in tails:
                arrow(tail, edge.key, arrowhead="none")
            tails = [edge.key]
        for head in [head for head in edge.heads if head in drawn]:
            lines = textwrap.wrap(edge_label(edge, head), LINE_WIDTH, break_long_words=False)
            arrow(tails[0], head, [*lines, *(notes or {}).get(edge.key, ())])
    return picture


def parameter_lines(steps: Sequence[Step]) -> list[str]:
    """Return the first few parameters of a chosen candidate, as wrapped lines."""
    values = [f"{key}={_short(value)}" for step in steps for key, value in step.parameters.items()]
    more = ["…"] if len(values) > SHOWN_PARAMETERS else []
    return textwrap.wrap(", ".join(values[:SHOWN_PARAMETERS] + more), LINE_WIDTH - 8)


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:60]


def column_lines(names: Sequence[str]) -> list[str]:
    """Return the first few column names, as short lines."""
    shown = [name if len(name) <= 28 else name[:27] + "…" for name in names[:SHOWN_COLUMNS]]
    if len(names) > SHOWN_COLUMNS:
        shown.append(f"… {len(names):,} in all")
    lines: list[str] = []
    for name in shown:
        if lines and len(lines[-1]) + len(name) < 32:
            lines[-1] += f", {name}"
        else:
            lines.append(name)
    return lines
