"""A chosen workflow as a list of operations, each naming the outputs that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoflow.components.base.component import ROUTE
from autoflow.components.base.step import digest
from autoflow.saving import codec
from hdl.candidates import Step
from hdl.edges import Edge, Groups
from hdl.space import Space

# An operation's position, counted from 1, and which of its outputs. Position 0 is the table itself,
# with an output for each first group.
Ref = tuple[int, int]


class Operation(NamedTuple):
    """Operations of equal `key` make the same output from the same rows."""

    key: str
    edge: str
    step: Step
    inputs: tuple[Ref, ...]
    after_target: bool


@dataclass(frozen=True)
class Plan:
    operations: tuple[Operation, ...]
    learner: Step
    learner_inputs: tuple[Ref, ...]
    target_steps: tuple[Step, ...]
    # After each edge: what the groups that are still to be read hold.
    snapshots: dict[str, dict[str, list[Ref]]]


def plan_of(workflow: Space, first_groups: Sequence[str]) -> Plan:
    groups: Groups[Ref] = Groups({group: [(0, at)] for at, group in enumerate(first_groups)})
    operations: list[Operation] = []
    snapshots = {"data": dict(groups.held)}

    def run(edge: Edge, steps: Sequence[Step]) -> list[list[Ref]]:
        outputs = [groups.entering(edge)]
        for step in steps:
            if step.component.role == ROUTE:
                outputs = outputs if step.component.keeps_input else [[]]
                continue
            before = [operations[position - 1] for position, _ in outputs[0] if position]
            # An instance cannot be compared, but its place in the space tells which it is.
            place = (
                None
                if step.instance is None
                else (edge.key, edge.candidates[0].label, steps.index(step))
            )
            inputs = [(operations[at - 1].key if at else "", output) for at, output in outputs[0]]
            key = digest(step.name, place, codec.dumps(dict(step.parameters)), inputs)
            after_target = step.component.reads_target or any(op.after_target for op in before)
            operations.append(Operation(key, edge.key, step, tuple(outputs[0]), after_target))
            outputs = [[(len(operations), at)] for at in range(len(edge.heads))]
        return outputs

    for position, edge in enumerate(workflow.feature_edges, 1):
        groups.deliver(edge, run(edge, edge.candidates[0].steps))
        later = (*workflow.feature_edges[position:], workflow.learner_edge)
        awaited = {tail for other in later for tail in other.tails}
        snapshots[edge.key] = {
            group: held for group, held in groups.held.items() if group in awaited
        }
    *before_learner, learner = workflow.learner_edge.candidates[0].steps
    inputs = run(workflow.learner_edge, before_learner)[0]
    on_target = workflow.target_edge.candidates[0].steps if workflow.target_edge else ()
    target_steps = tuple(step for step in on_target if step.component.role != ROUTE)
    return Plan(tuple(operations), learner, tuple(inputs), target_steps, snapshots)
