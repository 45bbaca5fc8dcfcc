"""Runs plain NumPy code on lazy tensors, to turn it into ONNX with standard operators.

ndonnx and spox were the alternatives. Neither answers NumPy's own functions, so every step would
have needed a second predict code.
"""

from autoflow.onnx import elementwise  # noqa: F401 (it fills the registry)
from autoflow.onnx.builder import Graph, NoOnnxForm
from autoflow.onnx.lookups import interp, put, ranks, scatter, smallest, take, translate
from autoflow.onnx.reducing import total
from autoflow.onnx.runner import Compiled, Session
from autoflow.onnx.shaping import in_batches, per_row
from autoflow.onnx.tensor import Tensor, node, nodes
from autoflow.onnx.wire import Ints

__all__ = [
    "Compiled",
    "Graph",
    "Ints",
    "NoOnnxForm",
    "Session",
    "Tensor",
    "in_batches",
    "interp",
    "node",
    "nodes",
    "per_row",
    "put",
    "ranks",
    "scatter",
    "smallest",
    "take",
    "total",
    "translate",
]
