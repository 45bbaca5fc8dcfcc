"""Runs all members in one ONNX Runtime session, fed by the few parts that run in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import TracedLevels
from autoflow.components.base.learner import Learner
from autoflow.manager.table import SPARSE, Block, Table
from autoflow.model.tracing import UNKNOWN_ROWS, member_means
from autoflow.workflow.fitted import FoldModel

# A call of the session gets as many rows as keep its largest tensor this small, within bounds.
_MAX_VALUES_PER_CALL = 1_000_000
_MIN_ROWS, _MAX_ROWS = 32, 1_024

# A feed computes one input of the session from a table, given the memo of the steps run so far.
Feed = Callable[[Table, dict[Any, Any]], np.ndarray]


class Predictor:
    """Predicts with all members. It never changes, so any number of threads may call it."""

    def __init__(self, members: Sequence[Sequence[FoldModel]], sample: Table) -> None:
        """`sample` has one row, from which the shapes of the NumPy parts' outputs are learnt."""
        fallback = _NumpyFallback(sample)
        each = member_means(members, fallback.table(), fallback)
        means: Any = np.concatenate(each, axis=1)
        # The members of different targets may differ in their number of classes.
        ends = np.cumsum([0, *(mean.shape[1] for mean in each)]).tolist()
        self._columns = [slice(start, end) for start, end in pairwise(ends)]
        needed = fallback.graph.needed([means.name])
        inputs = [(tensor, feed) for tensor, feed in fallback.inputs if tensor.name in needed]
        self._feeds = [(feed, tensor.dtype) for tensor, feed in inputs]
        self._session = onnx.Session([tensor for tensor, _ in inputs], [means])
        rows = _MAX_VALUES_PER_CALL // fallback.graph.widest
        self._rows_per_call = int(np.clip(rows, _MIN_ROWS, _MAX_ROWS))

    def __call__(self, table: Table, threads: int) -> list[np.ndarray]:
        """Return each member's predictions, of shape (n_rows, n_columns)."""
        side_by_side = self._run(table, threads)
        return [side_by_side[:, columns] for columns in self._columns]

    def _run(self, table: Table, threads: int) -> np.ndarray:
        # The NumPy parts stay in the caller's thread, since users' objects are among them.
        memo: dict[Any, Any] = {}
        arrays = [np.asarray(feed(table, memo), dtype) for feed, dtype in self._feeds]
        if table.rows <= _MIN_ROWS:
            return self._session(arrays)[0]
        threads = min(threads, table.rows // _MIN_ROWS)
        n_calls = threads * math.ceil(table.rows / (threads * self._rows_per_call))
        parts = zip(*(np.array_split(array, n_calls) for array in arrays))
        if threads == 1:
            results = list(map(self._session, parts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(self._session, parts))
        return np.concatenate([outputs[0] for outputs in results])


class _NumpyFallback:
    """Runs parts in NumPy, and gives the graph an input for each of their outputs."""

    def __init__(self, sample: Table) -> None:
        self.graph = onnx.Graph()
        self.inputs: list[tuple[onnx.Tensor, Feed]] = []
        self._sample = sample
        self._memo: dict[Any, Any] = {}

    def table(self) -> Table:
        return self._table(lambda table, _: table)

    def excludes(self, part: Any, given: Table) -> bool:
        # These have an ONNX form, but NumPy reads each distinct string once and keeps terms sparse.
        if isinstance(part, Learner):
            return any(block.kind == SPARSE for block in given.blocks)
        return getattr(part, "reads_spelling", False)

    def for_step(self, fold: FoldModel, position: int, error: onnx.NoOnnxForm) -> list[Table]:
        # Only splits have two outputs, and they can always be traced.
        return [self._table(lambda table, memo: fold.outputs_of(position, table, memo)[0])]

    def for_learner(self, fold: FoldModel, error: onnx.NoOnnxForm) -> Any:
        return self._input(fold.predict)

    def _table(self, compute: Callable[[Table, dict[Any, Any]], Table]) -> Table:
        def traced(index: int, block: Block) -> Block:
            if block.kind == SPARSE:
                return block
            values = self._input(lambda table, memo: compute(table, memo).blocks[index].values)
            counts = tuple(TracedLevels(len(levels)) for levels in block.levels)
            return block._replace(values=values, levels=counts)

        blocks = compute(self._sample, self._memo).blocks
        return Table(tuple(traced(*pair) for pair in enumerate(blocks)), UNKNOWN_ROWS)

    def _input(self, feed: Feed) -> Any:
        sample = feed(self._sample, self._memo)
        self.inputs.append((onnx.Tensor.input(self.graph, sample.dtype, sample.shape[1]), feed))
        return self.inputs[-1][0]
