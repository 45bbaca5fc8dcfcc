from autoflow.components.learners.trees.boosting import HistGradientBoosting, LightGBM

__all__ = ["HistGradientBoosting", "LightGBM"]
