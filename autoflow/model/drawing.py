"""Draws the ensemble: its members, the steps that they share, and their weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphviz import Digraph

from autoflow.components.base.component import SPLIT
from autoflow.hdl.titles import titles_for
from autoflow.hdl.workflow_space import marked
from autoflow.model.model import Member, Model
from autoflow.workflow.plan import Plan, plan_of
from hdl.candidates import Step
from hdl.drawing import END_STYLE, group_lines, parameter_lines, titled
from hdl.edges import SOURCE, TARGET
from hdl.picture import Picture
from hdl.space import Space

_STEP_STYLE = {"fillcolor": "#f4f4f4", "color": "#9a9a9a"}
_MEMBER_STYLE = {"fillcolor": "#e3f2e1", "color": "#5a9a55"}


class _Output(NamedTuple):
    """One output of a step: the boxes that its arrows start from, and the names of its columns."""

    boxes: list[str]
    columns: set[str]


def draw_ensemble(model: Model, workflows: Mapping[int, Space]) -> Picture:
    """Draw the members, given their workflows by trial. A step that several share is drawn once."""
    picture, titles = Picture(), titles_for(model.schema)
    picture.graph_attr.update(rankdir="LR", nodesep="0.15", ranksep="0.45")
    picture.box(SOURCE, group_lines(SOURCE, [], titles), **END_STYLE)
    groups = []
    columns = {group: [p.name for p in profiles] for group, profiles in model.schema.groups.items()}
    shown = marked(columns, model.task.monotonic_cst)
    for group, names in columns.items():
        box = f"group {group}"
        picture.box(box, group_lines(group, shown[group], titles))
        picture.arrow(SOURCE, box)
        groups.append(_Output([box], set(names)))

    steps, same_rank = _SharedSteps(groups), Digraph(graph_attr={"rank": "same"})
    for member, weight in zip(model.members, model.blend.weights):
        plan = plan_of(workflows[member.trial], list(model.schema.groups))
        box = f"trial_{member.trial}"
        steps.add_member(member, plan, box)
        lines = [_titled(plan.learner), f"trial {member.trial}", *parameter_lines([plan.learner])]
        lines += map(_titled, plan.target_steps)
        picture.box(box, lines, **_MEMBER_STYLE)
        picture.arrow(box, TARGET, [f"{weight:.0%}"], penwidth=f"{0.6 + 5 * weight:.1f}")
        same_rank.node(box)
    picture.subgraph(same_rank)
    steps.draw(picture)
    picture.box(TARGET, [*group_lines(TARGET, [], titles), *describe_blend(model)], **END_STYLE)
    return picture


class _SharedSteps:
    """Collects the members' steps by their name and edge, and the arrows between all boxes."""

    def __init__(self, groups: list[_Output]) -> None:
        self._groups = groups
        # By a step's title, name and edge: the trials of the members that have it.
        self._trials: dict[tuple[str, str, str], set[int]] = {}
        self._arrows: list[tuple[str, str]] = []

    def add_member(self, member: Member, plan: Plan, learner_box: str) -> None:
        outputs = [self._groups]
        for operation, node in zip(plan.operations, member.folds[0].nodes):
            inputs = [outputs[step][index] for step, index in operation.inputs]
            columns = [set(names) for names in node.step.names]
            if operation.step.component.role == SPLIT:
                # A split only routes columns, so the arrows pass through it.
                routes = [_boxes(i for i in inputs if i.columns & names) for names in columns]
                outputs.append(list(map(_Output, routes, columns)))
            elif _boxes(inputs) and any(columns):
                key = (operation.step.component.title, operation.step.name, operation.edge)
                self._trials.setdefault(key, set()).add(member.trial)
                self._arrows += [(box, repr(key)) for box in _boxes(inputs)]
                outputs.append([_Output([repr(key)], columns[0])])
            else:
                # No column reached the step, or it made none.
                outputs.append([_Output([], set())])
        inputs = [outputs[step][index] for step, index in plan.learner_inputs]
        self._arrows += [(box, learner_box) for box in _boxes(inputs)]

    def draw(self, picture: Picture) -> None:
        for key, trials in self._trials.items():
            title, name, _ = key
            lines = [title, f"({name})"] if title else [name]
            lines += [f"in {len(trials)} workflows"] if len(trials) > 1 else []
            picture.box(repr(key), lines, **_STEP_STYLE)
        for tail, head in dict.fromkeys(self._arrows):
            picture.arrow(tail, head, color="#b5b5b5")


def _titled(step: Step) -> str:
    return titled(step.component.title, step.name)


def _boxes(outputs: Iterable[_Output]) -> list[str]:
    return [box for output in outputs for box in output.boxes]


def describe_blend(model: Model) -> list[str]:
    """Say how the members become one prediction, and which class the threshold is about."""
    lines = model.blend.describe()
    if model.gate:
        lines.insert(1, "weights vary by row")
    if model.classes is not None and model.blend.threshold is not None:
        lines[-1] += f" for {model.task.pos_label!r}"
    return lines
