from autoflow.components.time.trends import RecentWeights, Trend

__all__ = ["RecentWeights", "Trend"]
