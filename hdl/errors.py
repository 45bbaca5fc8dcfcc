"""The language's one error, and helpers that make it name the place and suggest a remedy."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class HDLError(ValueError):
    """A mistake in a workflow space."""


def nearest(word: object, valid: Iterable[object]) -> str:
    """Return a sentence that suggests the valid spelling nearest to `word`."""
    options = sorted(map(str, valid))
    typed = str(word)[:200]
    close = [option for option in options if option.endswith("." + typed)]
    close += difflib.get_close_matches(typed, options, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {close[0]!r}?"
    more = ", ..." if len(options) > 20 else ""
    return f"Choose from: {', '.join(options[:20])}{more}." if options else "There are none."


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any HDLError raised inside."""
    try:
        yield
    except HDLError as error:
        raise HDLError(f"{place}: {error}") from None
