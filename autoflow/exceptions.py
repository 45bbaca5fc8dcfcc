"""The warnings that AutoFlow raises, for `warnings.filterwarnings`."""

__all__ = ["AutoFlowWarning", "DataWarning", "DriftWarning", "LeakWarning", "SearchWarning"]


class AutoFlowWarning(UserWarning):
    """The base of all the others."""


class DataWarning(AutoFlowWarning):
    """A table, or an argument that describes it, may not mean what was intended."""


class LeakWarning(AutoFlowWarning):
    """The cross-validated score may be better than the model will do on new rows."""


class DriftWarning(AutoFlowWarning):
    """The rows to predict are unlike those that the model learnt from."""


class SearchWarning(AutoFlowWarning):
    """The search could not do all that was asked of it."""
