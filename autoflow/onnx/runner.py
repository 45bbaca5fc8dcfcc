"""Runs graphs on ONNX Runtime."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from autoflow.onnx.builder import Graph
from autoflow.onnx.tensor import Tensor

_ONLY_FATAL_MESSAGES = 4


class Session:
    """Works in the thread that calls it, and any number of threads may call it at once."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        import onnxruntime as ort

        self._inputs = [f"input {at}" for at in range(len(inputs))]
        self._outputs = [f"output {at}" for at in range(len(outputs))]
        model = outputs[0].graph.write(
            {name: tensor.value for name, tensor in zip(self._inputs, inputs)},
            {name: tensor.value for name, tensor in zip(self._outputs, outputs)},
        )
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        # The graph has no repeats or constants left to fold, and looking for them is slow.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # A plan of memory would be kept for each number of rows that it ever saw.
        options.enable_mem_pattern = False
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self._outputs, dict(zip(self._inputs, arrays)))


class Compiled:
    """A function of arrays of rows, which is traced once for each dtype and width that it meets.

    Given tensors, it joins their graph. Keep it in a `cached_property`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._sessions: dict[Hashable, tuple[Session, bool]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arrays: Any) -> Any:
        if any(isinstance(array, Tensor) for array in arrays):
            return self.function(*arrays)
        key = tuple((array.dtype, array.shape[1:]) for array in arrays)
        with self._lock:
            if key not in self._sessions:
                graph = Graph()
                inputs = [Tensor.input(graph, dtype, *lengths) for dtype, lengths in key]
                made = self.function(*inputs)
                single = isinstance(made, Tensor)
                self._sessions[key] = Session(inputs, [made] if single else made), single
        session, single = self._sessions[key]
        return session(arrays)[0] if single else tuple(session(arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.function,)
