"""The command line."""

from autoflow.cli.commands import app

__all__ = ["app"]
