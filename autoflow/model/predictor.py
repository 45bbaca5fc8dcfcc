"""One ONNX Runtime session for all members, fed by the few parts that run in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import TracedLevels
from autoflow.components.base.learner import Learner
from autoflow.manager.table import SPARSE, Block, Table
from autoflow.model.tracing import UNKNOWN_ROWS, member_means
from autoflow.workflow.fitted import FoldModel

# A call gets as many rows as keep its widest value this small, within these bounds.
_CELLS_A_CALL = 1_000_000
_FEWEST_ROWS, _MOST_ROWS = 32, 1_024

# Computes one of the session's inputs from a table, and what was computed from it before.
Feed = Callable[[Table, dict[Any, Any]], np.ndarray]


class Predictor:
    """Never changes once made, so any number of threads may call it."""

    def __init__(self, members: Sequence[Sequence[FoldModel]], sample: Table) -> None:
        """`sample` has a row, to show what the parts outside the session give."""
        outside = _Outside(sample)
        means: Any = np.stack(member_means(members, outside.table(), outside), axis=1)
        needed = outside.graph.needed([means.name])
        inputs = [(tensor, feed) for tensor, feed in outside.inputs if tensor.name in needed]
        self._feeds = [(feed, tensor.dtype) for tensor, feed in inputs]
        self._session = onnx.Session([tensor for tensor, _ in inputs], [means])
        self._rows = int(np.clip(_CELLS_A_CALL // outside.graph.widest, _FEWEST_ROWS, _MOST_ROWS))

    def __call__(self, table: Table, threads: int) -> np.ndarray:
        """The members' predictions, as (members, rows, columns)."""
        # The NumPy parts stay in the caller's thread, since users' objects are among them.
        memo: dict[Any, Any] = {}
        arrays = [np.asarray(feed(table, memo), dtype) for feed, dtype in self._feeds]
        if table.rows <= _FEWEST_ROWS:
            return self._session(arrays)[0].swapaxes(0, 1)
        threads = min(threads, table.rows // _FEWEST_ROWS)
        calls = threads * -(-table.rows // (threads * self._rows))
        parts = zip(*(np.array_split(array, calls) for array in arrays))
        if threads == 1:
            found = list(map(self._session, parts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                found = list(pool.map(self._session, parts))
        return np.concatenate([outputs[0] for outputs in found]).swapaxes(0, 1)


class _Outside:
    """Makes an input of the graph for each thing that NumPy computes."""

    def __init__(self, sample: Table) -> None:
        self.graph = onnx.Graph()
        self.inputs: list[tuple[onnx.Tensor, Feed]] = []
        self._sample = sample
        self._memo: dict[Any, Any] = {}

    def table(self) -> Table:
        return self._table(lambda table, _: table)

    def keeps_out(self, part: Any, given: Table) -> bool:
        # These have an ONNX form, but NumPy reads each distinct string once and keeps terms sparse.
        if isinstance(part, Learner):
            return any(block.kind == SPARSE for block in given.blocks)
        return getattr(part, "reads_spelling", False)

    def step(self, fold: FoldModel, position: int, why: onnx.NoOnnxForm) -> list[Table]:
        # Only splits have two outputs, and they can always be traced.
        return [self._table(lambda table, memo: fold.outputs_of(position, table, memo)[0])]

    def head(self, fold: FoldModel, why: onnx.NoOnnxForm) -> Any:
        return self._input(fold.predict)

    def _table(self, compute: Callable[[Table, dict[Any, Any]], Table]) -> Table:
        def traced(at: int, block: Block) -> Block:
            if block.kind == SPARSE:
                return block
            values = self._input(lambda table, memo: compute(table, memo).blocks[at].values)
            levels = tuple(TracedLevels(len(own)) for own in block.levels)
            return block._replace(values=values, levels=levels)

        blocks = compute(self._sample, self._memo).blocks
        return Table(tuple(traced(*pair) for pair in enumerate(blocks)), UNKNOWN_ROWS)

    def _input(self, feed: Feed) -> Any:
        sample = feed(self._sample, self._memo)
        self.inputs.append((onnx.Tensor.input(self.graph, sample.dtype, sample.shape[1]), feed))
        return self.inputs[-1][0]
