"""Gives each category of a column a code that stays the same between fit and predict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.numbers import GAP_MARKS, WEAK_GAP_MARKS
from autoflow.manager.table import GAP

_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})\.\d+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_BOOLEANS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}


def level_of(value: Any) -> str | None:
    """One spelling for a value whatever its dtype, so 1, 1.0 and "1" are the same category."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() else repr(float(value))
    text = str(value).strip()
    if text in GAP_MARKS:
        return None
    return level_of(float(text)) if _DECIMAL.fullmatch(text) else _BOOLEANS.get(text, text)


def in_order(levels: Sequence[str]) -> list[str]:
    """Numbers by value, anything else alphabetically."""
    numeric = all(map(_NUMBER.fullmatch, levels))
    return sorted(sorted(levels), key=float) if numeric else sorted(levels)


def factorize(values: Any) -> tuple[np.ndarray, Sequence[Any]]:
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:  # cells that hold lists or dicts
        codes, uniques = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    return codes, uniques.tolist()


@dataclass(frozen=True, eq=False)
class Codebook:
    """Holds digests of the levels, not their text, so a saved schema does not repeat the table."""

    digests: np.ndarray
    codes: np.ndarray
    # The width of zero-padded codes, which lose their zeros in a table that is read as numbers.
    padding: int = 0

    @classmethod
    def learn(cls, values: Any) -> Codebook:
        levels = in_order(list({level_of(v) or "" for v in factorize(values)[1]} - {""}))
        digests = _digests(levels)
        order = np.argsort(digests)
        padded = bool(levels) and levels[0].startswith("0") and all(map(str.isdigit, levels))
        widths = set(map(len, levels)) if padded else set()
        return cls(digests[order], order.astype(np.int32), widths.pop() if len(widths) == 1 else 0)

    def read(self, values: Any, fill: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Codes, and the levels that they point to. Gaps become `fill`, if there is one."""
        local, uniques = factorize(values)
        texts = [level_of(value) for value in uniques]
        if self.padding:
            texts = [
                text.zfill(self.padding) if text and text.isdigit() else text for text in texts
            ]
        present = [text for text in dict.fromkeys([*texts, fill]) if text is not None]
        code_of: dict[str | None, int] = {}
        unseen = len(self.codes)
        for text, code in zip(present, self._known(present)):
            if code != GAP:
                code_of[text] = code
            elif text == fill or text not in WEAK_GAP_MARKS:
                code_of[text] = unseen
                unseen += 1
        levels = np.full(unseen, "", dtype=object)
        levels[list(code_of.values())] = list(code_of)
        gap = code_of.get(fill, GAP)
        return np.array([code_of.get(text, gap) for text in texts] + [gap], np.int32)[local], levels

    def _known(self, texts: Sequence[str]) -> list[int]:
        if not len(self.codes):
            return [GAP] * len(texts)
        digests = _digests(texts)
        at = np.minimum(self.digests.searchsorted(digests), len(self.codes) - 1)
        return np.where(self.digests[at] == digests, self.codes[at], GAP).tolist()


def _digests(texts: Sequence[str]) -> np.ndarray:
    hashed = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashed), dtype="<u8")
