from autoflow.components.feature_generation.formula import Formula

__all__ = ["Formula"]
