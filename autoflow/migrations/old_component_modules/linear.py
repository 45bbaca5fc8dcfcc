from autoflow.components.learners.linear.linear_model import Linear

__all__ = ["Linear"]
