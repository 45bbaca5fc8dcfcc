"""NumPy's functions for lazy tensors: each call adds ONNX operators to a graph."""
