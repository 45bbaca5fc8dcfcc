"""Keeps the warnings of `fit` for the report."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from autoflow.warning_filters import recorded


@contextmanager
def noting_warnings(texts: list[str]) -> Iterator[None]:
    """Add each warning to `texts`, and raise it once, as from the caller of `fit`."""
    with recorded() as caught:
        yield
    for warning in caught:
        text = getattr(warning.message, "saved_as", None) or str(warning.message)
        if issubclass(warning.category, UserWarning) and text not in texts:
            texts.append(text)
            warnings.warn(warning.message, stacklevel=5)
