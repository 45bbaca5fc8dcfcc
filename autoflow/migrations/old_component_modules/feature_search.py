from autoflow.components.feature_generation.search import FeatureSearch

__all__ = ["FeatureSearch"]
