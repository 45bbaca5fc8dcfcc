"""Runs graphs on ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from autoflow.onnx.graph import Graph
from autoflow.onnx.tracing.tensor import Tensor

_ONLY_FATAL_MESSAGES = 4


def inference_session(model: bytes | Path, optimize: bool) -> Any:
    """Open an `onnxruntime.InferenceSession` that runs on the CPU, in the thread that calls it."""
    import onnxruntime as ort

    # The variable comes too late if the program imported ONNX Runtime before AutoFlow.
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise a memory plan is kept for every batch size that the session has seen.
    options.enable_mem_pattern = False
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Session:
    """Computes traced outputs from arrays. Any number of threads may call it at once."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._inputs = [f"input {index}" for index in range(len(inputs))]
        self._outputs = [f"output {index}" for index in range(len(outputs))]
        model = outputs[0].graph.write(
            {name: tensor.value for name, tensor in zip(self._inputs, inputs)},
            {name: tensor.value for name, tensor in zip(self._outputs, outputs)},
        )
        # Tracing leaves no duplicates or constants to fold, and looking for them is slow.
        self._session = inference_session(model, optimize=False)

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self._outputs, dict(zip(self._inputs, arrays)))


class Compiled:
    """Runs a NumPy function on ONNX Runtime, tracing it once for each dtype and row shape.

    Called with tensors, it adds the function to their graph. Keep it in a `cached_property`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._sessions: dict[Hashable, Session] = {}

    def __call__(self, *arrays: Any) -> Any:
        if any(isinstance(array, Tensor) for array in arrays):
            return self.function(*arrays)
        signature = tuple((array.dtype, array.shape[1:]) for array in arrays)
        # There is no lock, which a forked child could inherit while it is held. Threads that
        # arrive together each build a session, and the last one is kept.
        if signature not in self._sessions:
            graph = Graph()
            inputs = [Tensor.input(graph, dtype, *row_shape) for dtype, row_shape in signature]
            traced = self.function(*inputs)
            outputs = [traced] if isinstance(traced, Tensor) else traced
            self._sessions[signature] = Session(inputs, outputs)
        results = self._sessions[signature](arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.function,)
