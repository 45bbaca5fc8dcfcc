"""Matches the key of a related table with its parent's, whatever their dtypes."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.numbers import MISSING_MARKS
from autoflow.manager.cells import to_numbers
from autoflow.manager.codebook import factorize
from autoflow.manager.dates import DateStyle
from autoflow.related.arrays import Cells, is_plain, spelled

NUMBER, TEXT, DATE = "number", "text", "date"
# The spellings of a whole number, by the kind of key. Between two texts, "007" is not "7".
WHOLE_NUMBER = {NUMBER: r"^(-?)0*([0-9]+?)(\.0*)?$", TEXT: r"^(-?)([0-9]+)(\.0*)?$"}
_WHOLE_NUMBER = {kind: re.compile(pattern) for kind, pattern in WHOLE_NUMBER.items()}
_MANY_ROWS = 1_000


class Match(NamedTuple):
    """A code below `n_keys` for each parent row, and its code or -1 for each child row."""

    parents: np.ndarray
    children: np.ndarray
    n_keys: int


def kind_of(cells: Cells) -> str:
    """What one key column holds."""
    if cells.dtype.kind in "iuf":
        return NUMBER
    cell = cells[0] if len(cells) else None
    if cells.dtype.kind == "M" or isinstance(cell, datetime.date):
        return DATE
    is_number = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
    return NUMBER if is_number and cell == cell else TEXT


def common_kind(parent: Cells, child: Cells) -> str:
    """How two key columns are compared: as dates or as numbers if either holds those."""
    kinds = {kind_of(parent), kind_of(child)}
    return next(kind for kind in (DATE, NUMBER, TEXT) if kind in kinds)


def match(parents: Sequence[Cells], children: Sequence[Cells], kinds: Sequence[str]) -> Match:
    """Match on all columns of a key. A missing value matches nothing."""
    found, *others = map(_match_column, parents, children, kinds)
    for other in others:
        child_codes = found.children * other.n_keys + other.children
        child_codes[(found.children < 0) | (other.children < 0)] = -1
        found = _match_integers(found.parents * other.n_keys + other.parents, child_codes)
    return found


def why_no_match(parent: Cells, child: Cells, kind: str) -> str:
    """Say how the columns differ in type, or return "" if they could have matched."""
    if kind == TEXT:
        return ""
    for own in (parent, child):
        sample = pd.Series(own).dropna().iloc[:1_000]
        if not len(sample) or kind_of(own) == kind:
            continue
        if kind == DATE:
            is_readable = ~np.isnan(to_numbers(sample, DateStyle())[0])
        else:
            is_readable = pd.to_numeric(sample.astype(object), errors="coerce").notna()
        if not is_readable.any():
            side = "the parent" if own is parent else "this table"
            return (
                f"is of another type on each side: {side} has values such as "
                f"{sample.tolist()[0]!r}, and the other has {kind}s. Convert one of them."
            )
    return ""


def _match_column(parent: Cells, child: Cells, kind: str) -> Match:
    if is_plain(parent, "i") and is_plain(child, "i"):
        return _match_integers(parent, child)
    if len(parent) == 1 and _repeats_one_text(child):
        first = _match_column(parent, child[:1], kind)
        return first._replace(children=first.children.repeat(len(child)))
    parent_codes, parent_values = _distinct_values(parent, kind)
    child_codes, child_values = _distinct_values(child, kind)
    # Code 0 is for parents whose key is missing, and no child gets it.
    codes: dict[object, int] = {None: 0}
    of_parents = [codes.setdefault(value, len(codes)) for value in parent_values]
    of_children = [codes.get(value) or -1 for value in child_values]
    return Match(
        np.array([*of_parents, 0])[parent_codes],
        np.array([*of_children, -1])[child_codes],
        len(codes),
    )


def _repeats_one_text(cells: Cells) -> bool:
    """One parent's own rows do. Comparing many of them is quicker than hashing them."""
    if len(cells) < _MANY_ROWS or not isinstance(cells, pd.arrays.ArrowStringArray):
        return False
    texts = pa.array(cells)
    return bool(pc.all(pc.equal(texts, texts[0]), skip_nulls=False).as_py())


def _match_integers(parents: np.ndarray, children: np.ndarray) -> Match:
    if len(parents) == 1:  # One row is a common call, and needs no hash table.
        return Match(np.zeros(1, int), np.where(children == parents[0], 0, -1), 1)
    codes, distinct = pd.factorize(parents)
    found = codes if children is parents else pd.Index(distinct).get_indexer(children)
    return Match(codes, found, len(distinct))


def _distinct_values(cells: Cells, kind: str) -> tuple[np.ndarray, Sequence[object]]:
    """Each row's position among the values, or -1. A value that marks a missing one is None."""
    if kind == DATE:
        return factorize(pd.Series(to_numbers(pd.Series(cells), DateStyle())[0]))
    positions, texts = spelled(cells)
    return positions, [_spelling(text, kind) for text in texts]


def _spelling(text: str, kind: str) -> str | None:
    if text in MISSING_MARKS:
        return None
    whole = _WHOLE_NUMBER[kind].match(text)
    return whole[1] + whole[2] if whole else text
