"""A workflow fitted on one set of rows, and its packed form, which travels between processes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autoflow import pickling
from autoflow.components.foreign import ForeignStep
from autoflow.components.operate import Split
from autoflow.components.step import TableStep
from autoflow.manager.table import Table, concatenate
from autoflow.task.target import Target
from autoflow.workflow.head import Head
from autoflow.workflow.plan import Ref

Outputs = list[list[Table]]


class FittedStep:
    """A step behind the join of its inputs."""

    def __init__(self, step: Any) -> None:
        self.step = step if isinstance(step, TableStep | Split) else ForeignStep(step)

    @property
    def estimator(self) -> Any:
        return self.step.estimator if isinstance(self.step, ForeignStep) else self.step

    def learn(self, table: Table, target: Target, seed: int) -> list[Table]:
        self.distinct = table.distinct()
        outputs = _listed(self.step.learn(table.select(self.distinct), target, seed))
        self.names = [[column.name for column in output.columns] for output in outputs]
        return outputs

    def apply(self, table: Table) -> list[Table]:
        return _listed(self.step.apply(table.select(self.distinct)))


class Node(NamedTuple):
    """Nodes of equal `id` are the same fitted step on the same input, so one run serves all."""

    id: str
    inputs: tuple[Ref, ...]
    step: Any


@dataclass(frozen=True, eq=False)
class FoldModel:
    nodes: tuple[Node, ...]
    learner_inputs: tuple[Ref, ...]
    head: Head

    def outputs(self, table: Table, memo: dict[Any, Any]) -> Outputs:
        """Every node's output. `memo` holds what other models computed from the same table."""
        if "" not in memo:
            memo[""] = first_groups(table)
        outputs = [memo[""]]
        for node in self.nodes:
            if node.id not in memo:
                memo[node.id] = node.step.apply(gather(outputs, node.inputs, table.rows))
            outputs.append(memo[node.id])
        return outputs

    def matrix(self, table: Table, memo: dict[Any, Any]) -> np.ndarray:
        key = tuple(
            (self.nodes[at - 1].id if at else "", output) for at, output in self.learner_inputs
        )
        if key not in memo:
            memo[key] = self.head.matrix(
                gather(self.outputs(table, memo), self.learner_inputs, table.rows)
            )
        return memo[key]

    def predict(self, table: Table) -> np.ndarray:
        return self.head.predict(self.matrix(table, {}))


class Packed(NamedTuple):
    """A FoldModel whose steps and head are bytes. Most are never needed, and so never unpacked."""

    nodes: tuple[Node, ...]
    learner_inputs: tuple[Ref, ...]
    head: bytes

    def unpack(self, shared: dict[str, FittedStep]) -> FoldModel:
        for node in self.nodes:
            if node.id not in shared:
                shared[node.id] = pickling.loads(node.step)
        nodes = tuple(node._replace(step=shared[node.id]) for node in self.nodes)
        return FoldModel(nodes, self.learner_inputs, pickling.loads(self.head))


def first_groups(table: Table) -> list[Table]:
    """The schema's table, cut into its groups."""
    blocks: dict[str, list[Any]] = {}
    for block in table.blocks:
        blocks.setdefault(getattr(block.columns[0].profile, "group", ""), []).append(block)
    return [Table(tuple(held), table.rows) for held in blocks.values()]


def gather(outputs: Outputs, refs: Sequence[Ref], rows: int) -> Table:
    return concatenate([outputs[position][output] for position, output in refs], rows)


def _listed(output: Table | list[Table]) -> list[Table]:
    return output if isinstance(output, list) else [output]
