from autoflow.components.feature_generation.coordinates import Places

__all__ = ["Places"]
