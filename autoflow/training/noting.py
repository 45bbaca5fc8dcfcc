"""Keeps the warnings of `fit` for the report."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_warnings(heard: list[str]) -> Iterator[None]:
    """Each is added to `heard`, and raised once, at the caller of `fit`."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    for warning in caught:
        if issubclass(warning.category, UserWarning) and str(warning.message) not in heard:
            heard.append(str(warning.message))
            warnings.warn(warning.message, stacklevel=5)
