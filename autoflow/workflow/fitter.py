"""Fits workflows on one table, and reuses the outputs of steps that they have in common."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from autoflow import pickling
from autoflow.components import catalogue
from autoflow.components.learner import Effort
from autoflow.components.step import digest
from autoflow.manager.table import Table, concatenate
from autoflow.task.target import Target
from autoflow.workflow.fitted import FittedStep, FoldModel, Node, Packed, first_groups
from autoflow.workflow.head import Head
from autoflow.workflow.plan import Operation, Ref, plan_of
from hdl.space import Space


class Cut(NamedTuple):
    """The rows to train and to validate on. Equal keys stand for equal rows."""

    key: Hashable
    train: np.ndarray
    valid: np.ndarray
    # Whether even the steps that do not read the target may see only the training rows.
    strict: bool = False


@dataclass(frozen=True)
class Fit:
    model: Packed
    predicted: np.ndarray | None
    rounds: int | None
    # Seconds inside the components. `fold_time` leaves out the steps that all folds share.
    fit_time: float
    fold_time: float
    predict_time: float
    one_row_time: float


class _Made(NamedTuple):
    """A step's outputs: for the whole table if `valid` is None, else for the two sides of a cut."""

    id: str
    step: FittedStep | None
    packed: bytes
    train: list[Table]
    valid: list[Table] | None
    size: int = 0


class Fitter:
    def __init__(
        self, table: Table, groups: Sequence[str], target: Target, seed: int, cache_bytes: int = 0
    ) -> None:
        self.table, self.groups, self.target, self.seed = table, groups, target, seed
        self.cache: LRUCache[Hashable, _Made] = LRUCache(cache_bytes, lambda made: made.size)
        self.spent: dict[str, float] = {}

    def fit(self, workflow: Space, cut: Cut | None, effort: Effort) -> Fit:
        """With no cut, fit on all rows."""
        self.spent = dict.fromkeys(("shared", "fold", "predict", "one row"), 0.0)
        plan = plan_of(workflow, self.groups)
        made = [_Made("", None, b"", first_groups(self.table), None)]
        for operation in plan.operations:
            in_fold = cut is not None and (cut.strict or operation.after_target)
            made.append(self._run(operation, made, cut if in_fold else None, effort.seed))
        head = Head(catalogue.build(plan.learner), list(map(catalogue.build, plan.target_steps)))
        train, target = self._side(made, plan.learner_inputs, cut, "train"), self.target
        holdout = predicted = None
        if cut is not None:
            holdout = self._side(made, plan.learner_inputs, cut, "valid"), target.take(cut.valid)
            target = target.take(cut.train)
        with self._timed("fold"):
            head.learn(train, target, holdout, effort.from_now())
        nodes = tuple(Node(m.id, op.inputs, m.step) for m, op in zip(made[1:], plan.operations))
        if cut is not None and holdout is not None:
            with self._timed("predict"):
                predicted = head.predict(head.matrix(holdout[0]))
            if not np.isfinite(predicted).all():
                raise ValueError("The learner predicted values that are not finite.")
            with self._timed("one row"):
                FoldModel(nodes, plan.learner_inputs, head).predict(self.table.take(cut.valid[:1]))
        packed = tuple(node._replace(step=m.packed) for node, m in zip(nodes, made[1:]))
        shared, fold, predict, one_row = self.spent.values()
        model = Packed(packed, plan.learner_inputs, pickling.dumps(head))
        return Fit(model, predicted, head.rounds, shared + fold, fold + predict, predict, one_row)

    def _run(self, operation: Operation, made: list[_Made], cut: Cut | None, seed: int) -> _Made:
        parents = [(made[position].id, output) for position, output in operation.inputs]
        key = (operation.key, cut and cut.key, tuple(parents))
        if key in self.cache:
            return self.cache[key]
        step = FittedStep(catalogue.build(operation.step))
        table, valid = self._side(made, operation.inputs, cut, "train"), None
        with self._timed("fold" if cut else "shared"):
            target = self.target.take(cut.train) if cut else self.target
            train = step.learn(table, target, seed if cut else self.seed)
        packed = pickling.dumps(step)
        if cut is not None:
            entering = self._side(made, operation.inputs, cut, "valid")
            with self._timed("predict"):
                valid = step.apply(entering)
        shared = set() if cut else {id(block.values) for block in table.blocks}
        blocks = [block for output in train + (valid or []) for block in output.blocks]
        size = 3 * len(packed) + sum(b.values.nbytes for b in blocks if id(b.values) not in shared)
        result = _Made(digest(packed, parents), step, packed, train, valid, size)
        if size <= self.cache.maxsize:
            self.cache[key] = result
        return result

    def _side(self, made: list[_Made], refs: Sequence[Ref], cut: Cut | None, side: str) -> Table:
        if cut is None:
            return concatenate([made[at].train[output] for at, output in refs], self.table.rows)
        rows = getattr(cut, side)
        tables = [
            made[at].train[output].take(rows)
            if made[at].valid is None
            else getattr(made[at], side)[output]
            for at, output in refs
        ]
        return concatenate(tables, len(rows))

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.spent[name] += time.perf_counter() - start
