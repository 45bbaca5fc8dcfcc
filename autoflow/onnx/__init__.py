"""Runs plain NumPy code on lazy tensors, to turn it into ONNX with standard operators.

ndonnx and spox were the alternatives. Neither answers NumPy's own functions, so every step would
have needed a second predict code.
"""

from autoflow.onnx.graph import Graph, NoOnnxForm
from autoflow.onnx.runner import Compiled, Session, inference_session
from autoflow.onnx.tracing import elementwise  # noqa: F401 (it fills the registry)
from autoflow.onnx.tracing.lookups import interp, put, ranks, scatter, smallest, take, translate
from autoflow.onnx.tracing.reductions import total
from autoflow.onnx.tracing.shaping import in_batches, per_row
from autoflow.onnx.tracing.strings import WHITESPACE, escape, matches, split, strip
from autoflow.onnx.tracing.tensor import Tensor, node, nodes
from autoflow.onnx.writer import Ints

__all__ = [
    "WHITESPACE",
    "Compiled",
    "Graph",
    "Ints",
    "NoOnnxForm",
    "Session",
    "Tensor",
    "escape",
    "in_batches",
    "inference_session",
    "interp",
    "matches",
    "node",
    "nodes",
    "per_row",
    "put",
    "ranks",
    "scatter",
    "smallest",
    "split",
    "strip",
    "take",
    "total",
    "translate",
]
