"""The columns that tell series apart: how they are read, and matched between two tables."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoflow.manager.codebook import level_of
from autoflow.manager.frames import as_file, as_frame, locate

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def as_long_table(table: Any, time: Any, keys: Any) -> pd.DataFrame:
    """Return the table with its time and its keys as columns, even if they were in its index."""
    frame, keys = as_frame(table), list(keys) if pd.api.types.is_list_like(keys) else [keys]
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if named := [name for name in levels if name in (time, *keys)]:
        frame = frame.reset_index(named)
    return with_keys_as_written(frame, table, keys)


def with_keys_as_written(frame: pd.DataFrame, source: Any, keys: Sequence[Any]) -> pd.DataFrame:
    """Read a file again if a key became a fraction, since the item 1.10 is not the item 1.1."""
    if not as_file(source):
        return frame
    found = locate(frame, [key for key in keys if isinstance(key, Hashable)])
    fractions = [frame.columns[at] for at in found if at is not None and _is_float(frame, at)]
    return as_frame(source, {"id": fractions}) if fractions else frame


def _is_float(frame: pd.DataFrame, position: int) -> bool:
    return bool(frame.dtypes.iloc[position].kind == "f")


def key_codes(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each row's position among the sorted keys, or -1; and the keys as text.

    Keys that are spelled alike, such as 7 and "7" from two sources, are one. "NA" is a key.
    """
    codes, distinct = pd.factorize(cells, sort=True)
    texts = pd.Index(
        [normalize("NFC", level_of(key) or str(key).strip()) for key in distinct], dtype=object
    )
    if texts.is_unique:
        return codes, texts
    merged, texts = pd.factorize(texts)
    return np.append(merged, -1)[codes], texts


def match_keys(own: pd.Series, given: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return codes for both columns, with -1 for a key of `given` that `own` lacks.

    A key that is not given in its own spelling is looked for in another: 7 for "007", or "north"
    for "North".
    """
    (own_codes, own_texts), (given_codes, given_texts) = key_codes(own), key_codes(given)
    positions = own_texts.get_indexer(given_texts)
    absent = np.setdiff1d(np.arange(len(own_texts)), positions)
    by_meaning = {_meaning(own_texts[at]): at for at in absent}
    if by_meaning:
        for at in np.flatnonzero(positions < 0):
            positions[at] = by_meaning.get(_meaning(given_texts[at]), -1)
    return own_codes, np.append(positions, -1)[given_codes]


def _meaning(text: str) -> Decimal | str:
    return Decimal(text) if _NUMBER.fullmatch(text) else text.casefold()
