"""A chosen workflow as a list of operations, each naming the outputs that it reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoflow.components.aggregators import is_aggregator
from autoflow.components.base.component import ROUTE
from autoflow.components.base.step import digest
from autoflow.saving import codec
from hdl.candidates import Step
from hdl.edges import SOURCE, Edge
from hdl.space import Space
from hdl.traversal import Groups

# A reference to an output: an operation's position, counted from 1, and which of its outputs.
# Position 0 is the input table, which has an output for each of its groups.
Ref = tuple[int, int]


class Operation(NamedTuple):
    """One step on its inputs. Operations of equal `key` make the same output from the same rows."""

    key: str
    edge: str
    step: Step
    inputs: tuple[Ref, ...]
    # Whether it or an earlier step reads the target, so that it must be fitted in each fold.
    depends_on_target: bool


@dataclass(frozen=True)
class Plan:
    operations: tuple[Operation, ...]
    learner: Step
    learner_inputs: tuple[Ref, ...]
    target_steps: tuple[Step, ...]
    # For "data" and after each edge, the contents of the groups that a later edge will read.
    snapshots: dict[str, dict[str, list[Ref]]]


def plan_of(workflow: Space, first_groups: Sequence[str]) -> Plan:
    """List a workflow's operations. `first_groups` are the input table's groups, in order."""
    groups: Groups[Ref] = Groups({group: [(0, at)] for at, group in enumerate(first_groups)})
    operations: list[Operation] = []
    snapshots = {SOURCE: dict(groups.contents)}

    def run_edge(edge: Edge, entering: list[Ref]) -> list[list[Ref]]:
        return _add_operations(operations, edge, edge.candidates[0].steps, entering)

    edges, learner_edge = workflow.feature_edges, workflow.learner_edge
    last_read = {tail: at for at, edge in enumerate([*edges, learner_edge]) for tail in edge.tails}
    for position, edge in enumerate(edges):
        groups.traverse([edge], run_edge)
        snapshots[edge.key] = {
            group: refs
            for group, refs in groups.contents.items()
            if last_read.get(group, -1) > position
        }
    *before_learner, learner = learner_edge.candidates[0].steps
    entering = groups.entering(learner_edge)
    learner_inputs = _add_operations(operations, learner_edge, before_learner, entering)[0]
    on_target = workflow.target_edge.candidates[0].steps if workflow.target_edge else ()
    target_steps = tuple(step for step in on_target if step.component.role != ROUTE)
    return Plan(tuple(operations), learner, tuple(learner_inputs), target_steps, snapshots)


def _add_operations(
    operations: list[Operation], edge: Edge, steps: Sequence[Step], entering: Sequence[Ref]
) -> list[list[Ref]]:
    """Append an operation for each step of a chain, and return the outputs for each head."""
    # An output that arrives by two paths is read once. Else each fork and join would double it.
    outputs = [list(dict.fromkeys(entering))]
    table, aggregated = outputs[0], list[Ref]()
    for step in steps:
        if step.component.role == ROUTE:
            if not step.component.keeps_input:
                outputs = [[]]
            continue
        inputs = table if is_aggregator(step) else outputs[0]
        # A user's instance cannot be compared, but its place in the space tells which it is.
        place = None
        if step.instance is not None:
            place = (edge.key, edge.candidates[0].label, steps.index(step))
        input_keys = [(operations[at - 1].key if at else "", output) for at, output in inputs]
        key = digest(step.name, place, codec.dumps(dict(step.parameters)), input_keys)
        depends_on_target = step.component.reads_target or any(
            operations[at - 1].depends_on_target for at, _ in inputs if at
        )
        operations.append(Operation(key, edge.key, step, tuple(inputs), depends_on_target))
        outputs = [[(len(operations), output)] for output in range(len(edge.heads))]
        if is_aggregator(step):
            # Aggregators stand first in a chain. Each reads the table, and their columns add up.
            aggregated = outputs[0] = aggregated + outputs[0]
    return outputs
