"""Gives each category of a column a code that stays the same between fit and predict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import compress, repeat
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoflow.manager.numbers import GAP_MARKS, WEAK_GAP_MARKS
from autoflow.manager.table import MISSING
from autoflow.records import record

_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})\.\d+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_BOOLEANS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
_UNSEEN = -2


def level_of(value: Any) -> str | None:
    """One spelling for a number whatever its dtype, so 1 and 1.0 are "1". Text keeps its own."""
    if isinstance(value, float | np.floating):
        text = str(int(value)) if value.is_integer() else repr(float(value))
    else:
        text = str(value).strip()
    return None if text in GAP_MARKS else _BOOLEANS.get(text, text)


def spellings(values: Sequence[Any]) -> list[str]:
    """`level_of` each value, but with a gap mark for None."""
    types = set(map(type, values))
    if types == {float} and (np.abs(values) < 2**53).all() and not np.modf(values)[0].any():
        return list(map(str, map(int, values)))
    if types <= {str, int}:
        texts = list(map(str.strip, map(str, values)))
        return list(map(_BOOLEANS.get, texts, texts))
    return [level_of(value) or "" for value in values]


def in_order(levels: Sequence[str]) -> list[str]:
    """Numbers by value, anything else alphabetically."""
    numeric = all(map(_NUMBER.fullmatch, levels))
    return sorted(sorted(levels), key=float) if numeric else sorted(levels)


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:  # cells that hold lists or dicts
        codes, uniques = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    # Arrow's strings would make their own list with a Python call for each.
    return codes, (uniques.to_numpy(object) if isinstance(uniques, pd.Index) else uniques).tolist()


@record("codebook")
@dataclass(frozen=True, eq=False)
class Codebook:
    """A level's code is its position. A level that is not kept is "", and counts as unseen."""

    levels: list[str]
    # The cells were numbers at fit, so "2.50" is the level 2.5. Otherwise "3.10" is not "3.1".
    of_numbers: bool = False

    @classmethod
    def learn(cls, values: Any, only_repeated: bool = False) -> Codebook:
        local, uniques = factorize(values)
        texts = spellings(uniques)
        levels = in_order(list(dict.fromkeys(texts).keys() - GAP_MARKS))
        if only_repeated:
            counts = pd.Series(np.bincount(local + 1, minlength=len(texts) + 1)[1:], texts)
            repeated = counts.groupby(level=0, sort=False).sum().reindex(levels).to_numpy() > 1
            levels = np.where(repeated, np.array(levels, object), "").tolist()
        return cls(levels, str not in set(map(type, uniques)))

    def check_saved(self) -> None:
        if not isinstance(self.levels, list) or not set(map(type, self.levels)) <= {str}:
            raise ValueError("a codebook's levels must be a list of strings.")

    @cached_property
    def codes(self) -> dict[str, int]:
        """Every text that is known: the levels, their other spellings, and the marks of a gap."""
        codes = dict.fromkeys(WEAK_GAP_MARKS, MISSING)
        # Whole numbers lose their zeros, or gain a ".0", in a table that was read as numbers.
        at, numbers = self._numbers
        whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
        if whole.any():
            integers = numbers[whole].astype(np.int64).tolist()
            codes.update(zip(map(str, integers), at[whole].tolist()))
            codes.update(zip(map("{}.0".format, integers), at[whole].tolist()))
        # An accent may be part of its letter or a sign behind it, as macOS writes it.
        accented = ~np.fromiter(map(str.isascii, self.levels), bool, len(self.levels))
        for form in ("NFC", "NFD"):
            respelled = map(normalize, repeat(form), compress(self.levels, accented))
            codes.update(zip(respelled, np.flatnonzero(accented).tolist()))
        codes.update(zip(self.levels, range(len(self.levels))))
        codes.update({text: codes[level] for text, level in _BOOLEANS.items() if level in codes})
        codes.update(dict.fromkeys(GAP_MARKS, MISSING))
        return codes

    def read(self, values: Any, fill: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Codes, and the levels that they point to. Gaps become `fill`, if there is one."""
        local, uniques = factorize(values)
        codes, levels = self._read_distinct(uniques, fill)
        return codes[local], levels

    def read_one(self, value: Any, fill: str | None = None) -> tuple[int, np.ndarray]:
        """`read` for one cell, with no array."""
        is_gap = type(value) is not str and pd.isna(value) is True
        if is_gap and fill is None:
            return MISSING, self._known
        if not is_gap and (code := self.codes.get(level_of(value) or "", MISSING)) != MISSING:
            return code, self._known
        codes, levels = self._read_distinct([] if is_gap else [value], fill)
        return codes[0], levels

    def _read_distinct(self, values: list[Any], fill: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Each value's code, and last that of a gap. Unseen levels follow the known ones."""
        texts = [*spellings(values), fill or ""]
        codes = np.fromiter(map(self.codes.get, texts, repeat(_UNSEEN)), np.int32, len(texts))
        if fill is not None and codes[-1] == MISSING:
            codes[-1] = _UNSEEN
        if self._by_value and (codes == _UNSEEN).any():
            self._match_by_value(values, texts, codes)
        levels, unseen = self._known, codes == _UNSEEN
        if unseen.any():
            positions, new = pd.factorize(np.array(texts, object)[unseen])
            codes[unseen] = len(levels) + positions
            levels = np.concatenate([levels, new])
        codes[codes == MISSING] = codes[-1]
        return codes, levels

    def _match_by_value(self, values: list[Any], texts: list[str], codes: np.ndarray) -> None:
        """A number has no spelling of its own, so it is the level that has its value."""
        for at in np.flatnonzero(codes[:-1] == _UNSEEN):
            has_no_spelling = self.of_numbers or not isinstance(values[at], str)
            if has_no_spelling and _DECIMAL.fullmatch(texts[at]):
                codes[at] = self._by_value.get(float(texts[at]), _UNSEEN)

    @cached_property
    def _known(self) -> np.ndarray:
        return np.array(self.levels, object)

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes and values of the levels that are numbers. Of equal ones the first is last."""
        numeric = np.fromiter(map(_NUMBER.fullmatch, self.levels), bool, len(self.levels))
        numbers = np.fromiter(map(float, compress(self.levels, numeric)), float)
        return np.flatnonzero(numeric)[::-1], numbers[::-1]

    @cached_property
    def _by_value(self) -> dict[float, int]:
        at, numbers = self._numbers
        return dict(zip(numbers.tolist(), at.tolist()))

    def __getstate__(self) -> dict[str, Any]:
        """Workers are sent no caches."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@record("digest codebook")
@dataclass(frozen=True, eq=False, kw_only=True)
class DigestCodebook(Codebook):
    """From a model of format 1, which knows each level only by a digest. All `levels` are ""."""

    digests: np.ndarray
    # The width of zero-padded codes.
    padding: int = 0

    def check_saved(self) -> None:
        super().check_saved()
        if np.shape(self.digests) != (len(self.levels),) or not 0 <= self.padding <= 100_000:
            raise ValueError("a codebook needs a digest for each level.")

    def _read_distinct(self, values: list[Any], fill: str | None) -> tuple[np.ndarray, np.ndarray]:
        texts = [
            level_of(float(t)) or "" if _DECIMAL.fullmatch(t) else t for t in spellings(values)
        ]
        texts = [text.zfill(self.padding) if text.isdigit() else text for text in texts]
        gap, levels, unseen = fill or "", self._known.copy(), dict[str, int]()
        code_of = dict.fromkeys(GAP_MARKS | WEAK_GAP_MARKS, MISSING)
        for text in dict.fromkeys([*texts, gap]):
            digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
            if (code := self._by_digest.get(int.from_bytes(digest, "little"))) is not None:
                code_of[text], levels[code] = code, text
            elif text == fill or text not in code_of:
                code_of[text] = unseen[text] = len(levels) + len(unseen)
        codes = np.array([code_of[text] for text in [*texts, gap]], np.int32)
        codes[codes == MISSING] = codes[-1]
        return codes, np.concatenate([levels, np.array(list(unseen), object)])

    @cached_property
    def _by_digest(self) -> dict[int, int]:
        return {digest: code for code, digest in enumerate(self.digests.tolist())}
