"""The ensemble as a picture: its members, the steps that they share, and their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphviz import Digraph

from autoflow.components.base.component import SPLIT
from autoflow.model.model import Model
from autoflow.workflow.plan import Ref, plan_of
from hdl.drawing import END_STYLE, column_lines, parameter_lines
from hdl.edges import SOURCE, TARGET
from hdl.picture import Picture
from hdl.space import Space

_STEP_STYLE = {"fillcolor": "#f4f4f4", "color": "#9a9a9a"}
_MEMBER_STYLE = {"fillcolor": "#e3f2e1", "color": "#5a9a55"}


def draw_ensemble(model: Model, workflows: Mapping[int, Space]) -> Picture:
    """`workflows` are by trial. A step is drawn once for all that run it on the same edge."""
    picture, groups = Picture(), list(model.schema.groups)
    picture.graph_attr.update(rankdir="LR", nodesep="0.15", ranksep="0.45")
    picture.box(SOURCE, [SOURCE], **END_STYLE)
    for group, profiles in model.schema.groups.items():
        picture.box(
            f"group {group}", [group, *column_lines([profile.name for profile in profiles])]
        )
        picture.arrow(SOURCE, f"group {group}")
    users: dict[tuple[str, str], set[int]] = {}
    arrows: dict[tuple[str, str], None] = {}
    for member, weight in zip(model.members, model.blend.weights):
        plan = plan_of(workflows[member.trial], groups)
        # The boxes that each operation's outputs come from. Splits only route, and are not drawn.
        origins: list[list[list[str]]] = [[[f"group {group}"] for group in groups]]

        def feeding(refs: Sequence[Ref]) -> list[str]:
            return [box for at, output in refs for box in origins[at][output]]  # noqa: B023

        sources = [[{p.name for p in profiles} for profiles in model.schema.groups.values()]]
        for operation, node in zip(plan.operations, member.folds[0].nodes):
            if operation.step.component.role == SPLIT:
                parts = [
                    (origins[at][output], sources[at][output]) for at, output in operation.inputs
                ]
                origins.append(
                    [
                        [box for boxes, held in parts if held & set(names) for box in boxes]
                        for names in node.step.names
                    ]
                )
            elif not feeding(operation.inputs) or not any(node.step.names):
                # No column came this way, or the step made none.
                origins.append([[]])
            else:
                key = (operation.step.name, operation.edge)
                users.setdefault(key, set()).add(member.trial)
                arrows |= {(box, repr(key)): None for box in feeding(operation.inputs)}
                origins.append([[repr(key)]])
            sources.append(list(map(set, node.step.names)))
        name = f"trial_{member.trial}"
        on_target = [f"on {step.name}" for step in plan.target_steps]
        picture.box(
            name,
            [
                f"{plan.learner.name} (trial {member.trial})",
                *parameter_lines([plan.learner]),
                *on_target,
            ],
            **_MEMBER_STYLE,
        )
        arrows |= {(box, name): None for box in feeding(plan.learner_inputs)}
        picture.arrow(name, TARGET, [f"{weight:.0%}"], penwidth=f"{0.6 + 5 * weight:.1f}")
    members_in_line = Digraph(graph_attr={"rank": "same"})
    for member in model.members:
        members_in_line.node(f"trial_{member.trial}")
    picture.subgraph(members_in_line)
    for key, members in users.items():
        shared = [f"in {len(members)} members"] if len(members) > 1 else []
        picture.box(repr(key), [*key, *shared], **_STEP_STYLE)
    for tail, head in arrows:
        picture.arrow(tail, head, color="#b5b5b5")
    picture.box(TARGET, [TARGET, *describe_blend(model)], **END_STYLE)
    return picture


def describe_blend(model: Model) -> list[str]:
    """How the members become one prediction. A threshold goes with the class that it is for."""
    lines = model.blend.describe()
    if model.gate:
        lines.insert(1, "weights vary by row")
    if model.classes is not None and model.blend.threshold is not None:
        lines[-1] += f" for {model.task.pos_label!r}"
    return lines
