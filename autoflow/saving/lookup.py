"""Finds by name what stands above saving: the public classes, and the migrations.

A file decides which of them are needed, so none is imported before a file asks for it.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from autoflow.records import RECORDS, Layout


def public(name: str) -> Any:
    """Return `autoflow.<name>`."""
    return getattr(import_module("autoflow"), name)


def public_name(cls: type) -> str | None:
    """Return the name under which `autoflow` exports this very class, if it does."""
    is_exported = cls.__name__ in public("__all__") and public(cls.__name__) is cls
    return cls.__name__ if is_exported else None


def migration(name: str) -> Any:
    """Import a module of `autoflow.migrations`. Call it only on meeting an old file."""
    return import_module(f"autoflow.migrations.{name}")


def layout_named(name: str) -> Layout | None:
    """Return the layout of a record, after importing the module that defines it if need be."""
    for exported in public("__all__"):
        if name in RECORDS:
            break
        public(exported)
    if name not in RECORDS:
        migration("old_records")
    return RECORDS.get(name)
