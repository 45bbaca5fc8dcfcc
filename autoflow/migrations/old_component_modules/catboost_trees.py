from autoflow.components.learners.trees.catboost_trees import CatBoost

__all__ = ["CatBoost"]
