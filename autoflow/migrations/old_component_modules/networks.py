from autoflow.components.learners.neural.mlp import MLP, RealMLP, TabularNetwork

__all__ = ["MLP", "RealMLP", "TabularNetwork"]
