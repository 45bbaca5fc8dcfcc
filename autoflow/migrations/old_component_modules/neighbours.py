from autoflow.components.learners.kernel.neighbours import Neighbours

__all__ = ["Neighbours"]
