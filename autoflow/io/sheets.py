"""The command line still imports this name from here."""

from autoflow.io.dialect import Dialect

__all__ = ["Dialect"]
