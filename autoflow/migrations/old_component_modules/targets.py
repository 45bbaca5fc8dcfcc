from autoflow.components.preprocessing.target_transforms import LogTarget, StandardTarget

__all__ = ["LogTarget", "StandardTarget"]
