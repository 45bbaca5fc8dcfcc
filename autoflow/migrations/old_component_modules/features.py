from autoflow.components.feature_generation.combinations import (
    Aggregates,
    Arithmetic,
    CategoryPairs,
    CodesAsCategories,
)

__all__ = ["Aggregates", "Arithmetic", "CategoryPairs", "CodesAsCategories"]
