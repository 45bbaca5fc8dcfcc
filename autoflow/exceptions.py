"""The warnings that AutoFlow raises, for `warnings.filterwarnings`."""

__all__ = ["AutoFlowWarning", "DataWarning", "DriftWarning", "LeakWarning", "SearchWarning"]


class AutoFlowWarning(UserWarning):
    """The base of all the others.

    A model keeps the warnings of its fit, for the report. One that quotes a cell, which may be
    personal, is `saved_as` a text that does not.
    """

    def __init__(self, *args: object, saved_as: str | None = None) -> None:
        super().__init__(*args)
        self.saved_as = saved_as


class DataWarning(AutoFlowWarning):
    """A table, or an argument that describes it, may not mean what was intended."""


class LeakWarning(AutoFlowWarning):
    """The cross-validated score may be better than the model will do on new rows."""


class DriftWarning(AutoFlowWarning):
    """The rows to predict are unlike those that the model learnt from."""


class SearchWarning(AutoFlowWarning):
    """The search could not do all that was asked of it."""
