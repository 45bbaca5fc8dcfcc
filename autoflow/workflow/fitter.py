"""Fits workflows on one table, and reuses the outputs of steps that they have in common."""

from __future__ import annotations

import time
import uuid
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from autoflow.components import catalogue
from autoflow.components.base.learner import FitBudget
from autoflow.components.base.step import digest
from autoflow.manager.table import Block, Table, concatenate
from autoflow.records import record
from autoflow.saving import codec
from autoflow.task.target import Target
from autoflow.workflow.final_estimator import FinalEstimator, Sample
from autoflow.workflow.fitted import FittedStep, FoldModel, Node, Packed, first_groups
from autoflow.workflow.plan import Operation, Plan, Ref, plan_of
from autoflow.workflow.series_estimator import SeriesEstimator
from hdl.space import Space


@record("cut")
class FoldIndices(NamedTuple):
    """The rows to train and to validate on. Equal keys stand for equal rows."""

    key: Hashable
    train: np.ndarray
    valid: np.ndarray
    # Whether even the steps that do not read the target may see only the training rows.
    strict: bool = False


@dataclass(frozen=True)
class FoldResult:
    """A fitted workflow, with its predictions for the validation rows if there are any."""

    model: Packed
    predicted: np.ndarray | None
    # The number of rounds that early stopping found, if it ran.
    rounds: int | None
    # Seconds inside the components. `fold_time` leaves out the steps that all folds share.
    fit_time: float
    fold_time: float
    predict_time: float
    one_row_time: float


class _StepResult(NamedTuple):
    """A fitted step and its outputs. If `valid` is None, `train` is for the whole table."""

    id: str
    step: FittedStep | None
    packed: bytes
    train: list[Table]
    valid: list[Table] | None
    # The bytes that it takes in the cache.
    size: int = 0
    # This tells runs apart: cross-fitting gives the training rows other values under another seed.
    run: str = ""


class Fitter:
    """Fits workflows on the schema's `table`, whose groups are `groups`, in order."""

    def __init__(
        self, table: Table, groups: Sequence[str], target: Target, seed: int, cache_bytes: int = 0
    ) -> None:
        self.table, self.groups, self.target, self.seed = table, groups, target, seed
        self.cache: LRUCache[Hashable, _StepResult] = LRUCache(
            cache_bytes, lambda result: result.size
        )
        self._seconds: dict[str, float] = {}
        # Learners keep what they derive from a fold's rows, so no two tables may share a key.
        self._name = uuid.uuid4().hex

    def fit(self, workflow: Space, fold: FoldIndices | None, budget: FitBudget) -> FoldResult:
        """Fit on the fold's training rows and predict its other rows. With no fold, fit on all."""
        self._seconds = dict.fromkeys(("shared", "fold", "predict", "one row"), 0.0)
        plan = plan_of(workflow, self.groups)
        results = [_StepResult("", None, b"", first_groups(self.table), None)]
        for operation in plan.operations:
            in_fold = fold is not None and (fold.strict or operation.depends_on_target)
            results.append(self._run(operation, results, fold if in_fold else None, budget))
        final = self._final_estimator(plan, budget.seed)
        holdout = fold and self._sample(results, plan.learner_inputs, fold, "valid")
        with self._timed("fold"):
            final.learn(
                self._sample(results, plan.learner_inputs, fold, "train"),
                holdout,
                budget.from_now(),
            )
        nodes = tuple(
            Node(result.id, op.inputs, result.step)
            for result, op in zip(results[1:], plan.operations)
        )
        predicted = None
        if fold and holdout:
            with self._timed("predict"):
                predicted = final.validate(holdout)
            if not np.isfinite(predicted).all():
                raise ValueError("The learner predicted values that are not finite.")
            with self._timed("one row"):
                one_row = self.table.take(fold.valid[:1])
                FoldModel(nodes, plan.learner_inputs, final).predict(one_row)
        packed = tuple(
            node._replace(step=result.packed) for node, result in zip(nodes, results[1:])
        )
        seconds = self._seconds
        model = Packed(packed, plan.learner_inputs, codec.dumps(final))
        return FoldResult(
            model,
            predicted,
            final.rounds,
            fit_time=seconds["shared"] + seconds["fold"],
            fold_time=seconds["fold"] + seconds["predict"],
            predict_time=seconds["predict"],
            one_row_time=seconds["one row"],
        )

    def _final_estimator(self, plan: Plan, seed: int) -> Any:
        target_steps = list(map(catalogue.build, plan.target_steps))
        kind = FinalEstimator if self.target.validation.series is None else SeriesEstimator
        return kind.of(catalogue.build(plan.learner), target_steps, seed)

    def _run(
        self,
        operation: Operation,
        results: list[_StepResult],
        fold: FoldIndices | None,
        budget: FitBudget,
    ) -> _StepResult:
        """Fit one step on the fold or, with none, once on the whole table, unless it is cached."""
        parents = [(results[position].id, output) for position, output in operation.inputs]
        key = (operation.key, fold and fold.key, tuple(parents))
        if key in self.cache:
            return self.cache[key]
        step = FittedStep.of(catalogue.build(operation.step))
        table, valid = self._joined_inputs(results, operation.inputs, fold, "train"), None
        target = self.target.take(fold.train) if fold else self.target
        with self._timed("fold" if fold else "shared"):
            train = step.learn(table, target, budget.seed if fold else self.seed, budget.deadline)
        packed = codec.dumps(step)
        if fold is not None:
            entering = self._joined_inputs(results, operation.inputs, fold, "valid")
            with self._timed("predict"):
                valid = step.apply(entering)
        blocks = {id(b.values): b for output in train + (valid or []) for b in output.blocks}
        passed_through = set() if fold else {id(block.values) for block in table.blocks}
        size = 3 * len(packed) + sum(
            b.nbytes for at, b in blocks.items() if at not in passed_through
        )
        result = _StepResult(
            digest(packed, parents), step, packed, train, valid, size, uuid.uuid4().hex
        )
        # A step that met the deadline may have made do with less.
        if size <= self.cache.maxsize and not budget.is_spent:
            self.cache[key] = result
        return result

    def _sample(
        self, results: list[_StepResult], refs: Sequence[Ref], fold: FoldIndices | None, side: str
    ) -> Sample:
        target = self.target.take(getattr(fold, side)) if fold else self.target
        inputs = tuple((results[at].run, output) for at, output in refs)
        key = (self._name, fold and fold.key, side, inputs)
        return Sample(self._joined_inputs(results, refs, fold, side), target, key)

    def _joined_inputs(
        self, results: list[_StepResult], refs: Sequence[Ref], fold: FoldIndices | None, side: str
    ) -> Table:
        """Join the outputs that `refs` name, for the fold's "train" or "valid" rows."""
        if fold is None:
            return concatenate([results[at].train[output] for at, output in refs], self.table.rows)
        rows = getattr(fold, side)
        # A side branch passes on the very blocks of the main one. Their rows are copied once.
        copies: dict[int, Any] = {}
        blocks: list[Block] = []
        for at, output in refs:
            if results[at].valid is not None:
                blocks += getattr(results[at], side)[output].blocks
                continue
            for block in results[at].train[output].blocks:
                if id(block.values) not in copies:
                    copies[id(block.values)] = block.take(rows).values
                blocks.append(block._replace(values=copies[id(block.values)]))
        return Table(tuple(blocks), len(rows))

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] += time.perf_counter() - start
