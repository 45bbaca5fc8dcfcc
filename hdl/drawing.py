"""Turns a space or a workflow into a networkx graph, or into a picture."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx

from hdl.candidates import Step
from hdl.edges import SOURCE, TARGET, Edge, group_graph
from hdl.picture import Picture

LINE_WIDTH = 50
SHOWN_COLUMNS = 6
SHOWN_PARAMETERS = 4
END_STYLE = {"fillcolor": "#fdf0d5", "color": "#c99a2e"}


class Titles(NamedTuple):
    """Gives the plain words that stand beside HDL names. An empty title shows the name alone."""

    of_group: Callable[[str], str]
    of_candidate: Callable[[str], str]


def titled(title: str, name: str) -> str:
    return f"{title} ({name})" if title else name


def edge_label(edge: Edge, head: str) -> str:
    """Return the HDL names of an edge's candidates, and for a split the head that they go to."""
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
    titles: Titles,
    notes: Mapping[str, Sequence[str]] | None = None,
) -> Picture:
    """Draw the groups in `columns`, each with its column names, and `notes` under edges' labels."""
    picture = Picture()
    picture.box(SOURCE, group_lines(SOURCE, [], titles), **END_STYLE)
    for group, names in columns.items():
        picture.box(group, group_lines(group, names, titles))
    picture.box(TARGET, group_lines(TARGET, [], titles), **END_STYLE)
    for group in first_groups:
        picture.arrow(SOURCE, group)
    drawn = {*columns, TARGET}
    for edge in edges:
        # The label is a node of its own, since Graphviz runs other arrows through an edge's label.
        lines = [*_candidate_lines(edge, titles), *(notes or {}).get(edge.key, ())]
        picture.caption(edge.key, lines)
        if edge.in_place:
            picture.arrow(edge.heads[0], edge.key, dir="both", minlen="0", style="dashed")
            continue
        for tail in filter(drawn.__contains__, edge.tails):
            picture.arrow(tail, edge.key, arrowhead="none")
        for head in filter(drawn.__contains__, edge.heads):
            picture.arrow(edge.key, head)
    return picture


def group_lines(group: str, columns: Sequence[str], titles: Titles) -> list[str]:
    """Return the lines of a group's box: its title and name, and its first few columns."""
    title = titles.of_group(group)
    # A bare name would look like one of the columns below it.
    return [titled(title, group) if title or not columns else f"{group}:", *_column_lines(columns)]


def _candidate_lines(edge: Edge, titles: Titles) -> list[str]:
    """Return a wrapped line for each candidate. Several candidates become a list."""
    names = dict.fromkeys(candidate.name for candidate in edge.candidates)
    is_choice = len(names) > 1
    lines = ["one of:"] if is_choice else []
    for name in names:
        first, others = ("• ", "   ") if is_choice else ("", "")
        # A long chain may break between its steps.
        text = titled(titles.of_candidate(name), name.replace("|", " | "))
        lines += textwrap.wrap(
            text, LINE_WIDTH, initial_indent=first, subsequent_indent=others, break_long_words=False
        )
    return lines


def parameter_lines(steps: Sequence[Step]) -> list[str]:
    """Return the first few parameters of a chosen candidate, as wrapped lines."""
    values = [f"{key}={_short(value)}" for step in steps for key, value in step.parameters.items()]
    more = ["…"] if len(values) > SHOWN_PARAMETERS else []
    return textwrap.wrap(", ".join(values[:SHOWN_PARAMETERS] + more), LINE_WIDTH - 10)


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:60]


def _column_lines(names: Sequence[str]) -> list[str]:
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
