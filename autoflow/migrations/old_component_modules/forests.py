from autoflow.components.learners.trees.forests import ExtraTrees, RandomForest

__all__ = ["ExtraTrees", "RandomForest"]
