"""Operations on tensors of strings, built from the few string operators that ONNX has."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autoflow.onnx.graph import Graph
from autoflow.onnx.tracing.lookups import put
from autoflow.onnx.tracing.shaping import per_row
from autoflow.onnx.tracing.tensor import Tensor, node, nodes

# These are all the characters that Python's `str.strip` removes.
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Unicode never assigns these two characters, so they can mark the end of a string.
_MARK = "\uffff\ufffe"
# This bounds the time that one cell can take. A round removes at least one character at each end.
_MAX_STRIP_ROUNDS = 1_000


def matches(strings: Tensor, pattern: str) -> Any:
    """Tell whether each whole string matches a regular expression in RE2's syntax."""
    return node("RegexFullMatch", [strings], bool, strings.shape, pattern=pattern)


def escape(characters: Iterable[str]) -> str:
    """Write characters so that they stand for themselves in an RE2 character class."""
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in characters)


def split(strings: Tensor, **options: Any) -> list[Any]:
    """Split (n,) strings into (n, max_pieces) pieces, padded with "", and (n,) counts of pieces.

    With no `delimiter`, it splits at runs of plain spaces, and drops those at both ends.
    """
    return nodes("StringSplit", [strings], [(object, (None, None)), (np.int64, (None,))], **options)


def strip(strings: Tensor) -> Tensor:
    """Remove all whitespace from both ends of (n,) strings, as `str.strip` does."""
    strings = _strip_spaces(strings)
    # Other whitespace is rare and slow to remove, so only the strings that have it enter the loop.
    padded = np.flatnonzero(_is_padded(strings))
    return put(strings, padded, _repeat_while(_is_padded, _strip_round, strings[padded]))


def _is_padded(strings: Tensor) -> Any:
    space = f"[{escape(WHITESPACE)}]"
    return matches(strings, f"(?s){space}.*|.*{space}")


def _strip_spaces(strings: Tensor) -> Tensor:
    return _piece(split(strings, maxsplit=0)[0], 0)


def _strip_round(strings: Any) -> Tensor:
    """Remove each kind of whitespace once from both ends, by splitting at it beside the mark."""
    for space in WHITESPACE.replace(" ", ""):
        pieces, counts = split(_join(_MARK, strings), delimiter=_MARK + space, maxsplit=1)
        strings = np.where(counts == 2, _piece(pieces, 1), strings)
        pieces, counts = split(_join(strings, _MARK), delimiter=space + _MARK, maxsplit=1)
        strings = np.where(counts == 2, pieces[:, 0], strings)
    return _strip_spaces(strings)


def _join(first: Any, second: Any) -> Tensor:
    return node("StringConcat", [first, second], object, (None,))


def _piece(pieces: Any, index: int) -> Any:
    """Return one column of the pieces, which is "" if no string had so many."""
    return np.hstack([pieces, per_row(np.full(index + 1, ""), pieces)])[:, index]


def _repeat_while(
    condition: Callable[[Tensor], Any], step: Callable[[Tensor], Tensor], strings: Tensor
) -> Tensor:
    """Apply `step` to all (n,) strings for as long as `condition` holds for any of them."""
    body = Graph()
    inputs = [body.input(np.int64, ()), body.input(bool, ()), body.input(object, (None,))]
    result = step(Tensor(body, inputs[-1]))
    outputs = [condition(result).any(axis=0).value, result.value]
    arguments = [np.int64(_MAX_STRIP_ROUNDS), condition(strings).any(axis=0), strings]
    return node("Loop", arguments, object, (None,), body=body.subgraph(inputs, outputs))
