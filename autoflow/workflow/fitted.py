"""A workflow fitted on one set of rows, and its packed form, which travels between processes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autoflow.components.base.component import pasts
from autoflow.components.base.step import TableStep
from autoflow.components.base.user_estimators import UserStep
from autoflow.components.preprocessing.operate import Split
from autoflow.manager.table import PAST, Column, Selection, Table, concatenate
from autoflow.records import record
from autoflow.saving import codec
from autoflow.task.target import Target
from autoflow.workflow.final_estimator import FinalEstimator
from autoflow.workflow.plan import Ref
from autoflow.workflow.series_estimator import SeriesEstimator

Outputs = list[list[Table]]
# From a node's position, counted from 1, and its joined inputs, to its outputs.
ApplyNode = Callable[[int, Table], list[Table]]


@record("fitted step")
@dataclass(eq=False)
class FittedStep:
    """A step, with the choice of columns that it is given from its joined inputs."""

    step: Any
    # The columns that the step is given: each once, and none of the guarded ones.
    distinct: Selection = ()
    # The columns that bypass the step: those under a monotonic constraint whose order it would not
    # keep, and the pasts of series that it cannot read.
    guarded: Selection = ()
    # The names of each output's columns.
    names: list[list[str]] = field(default_factory=list)

    @classmethod
    def of(cls, step: Any) -> FittedStep:
        return cls(step if isinstance(step, TableStep | Split) else UserStep(step))

    @property
    def estimator(self) -> Any:
        return self.step.estimator if isinstance(self.step, UserStep) else self.step

    def learn(
        self, table: Table, target: Target, seed: int, deadline: float = math.inf
    ) -> list[Table]:
        self.distinct = table.distinct()
        if target.task.monotonic and not self._keeps_order:
            self.distinct, self.guarded = _free_and_constrained(table, target.task.monotonic.keys())
        elif any(block.kind == PAST for block in table.blocks) and not self._takes_pasts:
            self.distinct = tuple(own for own in self.distinct if table.blocks[own[0]].kind != PAST)
            self.guarded = table.where(lambda block, _: block.kind == PAST)
        self.step.deadline = deadline
        outputs = self._with_guarded(
            self.step.learn(table.select(self.distinct), target, seed), table
        )
        del self.step.deadline
        self.names = [[column.name for column in output.columns] for output in outputs]
        return outputs

    def apply(self, table: Table) -> list[Table]:
        return self._with_guarded(self.step.apply(table.select(self.distinct)), table)

    def check_saved(self) -> None:
        if not isinstance(self.step, TableStep | Split | UserStep):
            raise ValueError("A fitted step holds something that is no step.")

    @property
    def _takes_pasts(self) -> bool:
        return isinstance(self.step, TableStep) and self.step.component.takes is pasts

    @property
    def _keeps_order(self) -> bool:
        return isinstance(self.step, Split) or (
            isinstance(self.step, TableStep) and self.step.component.keeps_order
        )

    def _with_guarded(self, output: Table | list[Table], given: Table) -> list[Table]:
        if isinstance(output, list):
            return output
        return [concatenate([output, given.select(self.guarded)], given.rows)]


@record("node")
class Node(NamedTuple):
    """A fitted step in a workflow. Nodes of equal `id` give equal outputs, and so run once."""

    id: str
    inputs: tuple[Ref, ...]
    step: Any


@record("fold model")
@dataclass(frozen=True, eq=False)
class FoldModel:
    """A fitted workflow: its nodes in running order, and the final estimator as its `head`."""

    nodes: tuple[Node, ...]
    learner_inputs: tuple[Ref, ...]
    # A FinalEstimator, or for a forecast a SeriesEstimator.
    head: Any

    def outputs(
        self, table: Table, memo: dict[Any, Any], apply: ApplyNode | None = None
    ) -> Outputs:
        """Return the groups of the schema's `table`, and then the outputs of each node.

        `memo` holds what other models have computed from the same table. `apply`, if given, runs
        each node in place of its step.
        """
        computed = self._run(range(1, len(self.nodes) + 1), table, memo, apply)
        return list(computed.values())

    def outputs_of(self, position: int, table: Table, memo: dict[Any, Any]) -> list[Table]:
        """Return the outputs of one node, for which only the nodes that lead to it run."""
        needed = {position}
        for at in range(position, 0, -1):
            if at in needed and self.nodes[at - 1].id not in memo:
                needed.update(source for source, _ in self.nodes[at - 1].inputs)
        return self._run(sorted(needed - {0}), table, memo, None)[position]

    def _run(
        self, positions: Iterable[int], table: Table, memo: dict[Any, Any], apply: ApplyNode | None
    ) -> dict[int, list[Table]]:
        if "" not in memo:
            memo[""] = first_groups(table)
        outputs = {0: memo[""]}
        for position in positions:
            node = self.nodes[position - 1]
            if node.id not in memo:
                given = gather(outputs, node.inputs, table.rows)
                memo[node.id] = apply(position, given) if apply else node.step.apply(given)
            outputs[position] = memo[node.id]
        return outputs

    def matrix(self, table: Table, memo: dict[Any, Any]) -> Any:
        """Return the learner's input for the schema's `table`, of shape (rows, features)."""
        if self.head.constant is not None:  # Only the number of rows matters.
            return table.blocks[0].values if table.blocks else table.matrix()
        key = tuple(
            (self.nodes[at - 1].id if at else "", output) for at, output in self.learner_inputs
        )
        if key not in memo:
            memo[key] = self.head.matrix(
                gather(self.outputs(table, memo), self.learner_inputs, table.rows)
            )
        return memo[key]

    def predict(self, table: Table, memo: dict[Any, Any] | None = None) -> np.ndarray:
        return self.head.predict(
            self.matrix(table, {} if memo is None else memo), self.head.times(table)
        )

    def check_saved(self) -> None:
        steps = [node.step for node in self.nodes]
        if not isinstance(self.head, FinalEstimator | SeriesEstimator) or not all(
            isinstance(s, FittedStep) for s in steps
        ):
            raise ValueError("A fold model needs fitted steps and a final estimator.")
        _check_inputs(self.nodes, self.learner_inputs)


@record("packed fold model")
class Packed(NamedTuple):
    """A FoldModel whose parts are bytes. Most are never needed, and so are never unpacked."""

    nodes: tuple[Node, ...]
    learner_inputs: tuple[Ref, ...]
    head: bytes

    def unpack(self, shared: dict[str, FittedStep]) -> FoldModel:
        """`shared` holds, by id, the steps that other models have unpacked, and gains these."""
        for node in self.nodes:
            if node.id not in shared:
                shared[node.id] = codec.loads(node.step)
        nodes = tuple(node._replace(step=shared[node.id]) for node in self.nodes)
        return FoldModel(nodes, self.learner_inputs, codec.loads(self.head))

    def check_saved(self) -> None:
        _check_inputs(self.nodes, self.learner_inputs)


def first_groups(table: Table) -> list[Table]:
    """Split the schema's table into a table for each of its groups."""
    blocks: dict[str, list[Any]] = {}
    for block in table.blocks:
        blocks.setdefault(getattr(block.columns[0].profile, "group", ""), []).append(block)
    return [Table(tuple(held), table.rows) for held in blocks.values()]


def gather(outputs: Outputs | Mapping[int, list[Table]], refs: Sequence[Ref], rows: int) -> Table:
    """Join the outputs that `refs` name into one table."""
    return concatenate([outputs[position][output] for position, output in refs], rows)


def _free_and_constrained(table: Table, constrained: Set[str]) -> tuple[Selection, Selection]:
    """Select the distinct columns that come from no constrained one, and those that do."""
    seen: set[Hashable] = set()

    def is_new(column: Column) -> bool:
        if column.lineage in seen:
            return False
        seen.add(column.lineage)
        return True

    free = table.where(lambda _, c: constrained.isdisjoint(c.sources) and is_new(c))
    return free, table.where(lambda _, c: not constrained.isdisjoint(c.sources) and is_new(c))


def _check_inputs(nodes: Sequence[Node], learner_inputs: Sequence[Ref]) -> None:
    for position, refs in enumerate([*(node.inputs for node in nodes), learner_inputs]):
        if not all(0 <= at <= position and output >= 0 for at, output in refs):
            raise ValueError("A step reads a step that does not come before it.")
