from autoflow.components.learners.trees.xgboost_trees import XGBoost

__all__ = ["XGBoost"]
