"""Runs plain NumPy code on lazy tensors, to turn it into ONNX with standard operators.

ndonnx and spox were the alternatives. Neither answers NumPy's own functions, so every step would
have needed a second predict code.
"""

from autoflow.graph import elementwise  # noqa: F401 (it fills the registry)
from autoflow.graph.builder import Graph, NoOnnxForm
from autoflow.graph.lookups import interp, put, ranks, scatter, smallest, take, translate
from autoflow.graph.reducing import total
from autoflow.graph.runner import Compiled, Session
from autoflow.graph.shaping import in_batches, per_row
from autoflow.graph.tensor import Tensor, node, nodes
from autoflow.graph.wire import Ints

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
