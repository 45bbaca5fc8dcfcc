from autoflow.components.time.history import Holidays, RecentLevel

__all__ = ["Holidays", "RecentLevel"]
