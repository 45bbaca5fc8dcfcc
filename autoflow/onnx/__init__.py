"""Traces NumPy code into an ONNX graph of standard operators, writes the graph, and runs it.

`tracing/` has a lazy `Tensor` on which NumPy's own functions add operators to a `Graph`. So a step
has one predict method, for arrays and for export. ndonnx and spox do not implement NumPy's
functions, so with them each step would need a second one.
"""

from autoflow.onnx.graph import Graph, NoOnnxForm
from autoflow.onnx.runner import Compiled, Session, inference_session
from autoflow.onnx.tracing import elementwise  # noqa: F401 (importing it registers its functions)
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
