"""Gives each category of a column a code that stays the same between fit and predict."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any, ClassVar
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoflow.io.numbers import MISSING_MARKS, WEAK_MISSING_MARKS
from autoflow.manager.profile import are_nearly_all_single
from autoflow.manager.table import LARGEST, MISSING
from autoflow.records import record

FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})\.\d+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_BOOLEANS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
_SPACES_AND_LEADING_ZEROS = re.compile(r"[\s_]+|^0+(?=\d)")
_UNSEEN = -2
# Past these, float32 and float64 cannot hold every whole number.
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53
# A code that lost its leading zeros at fit is known with up to this many more digits than any had.
_EXTRA_ZEROS = 2
_FEW_LEVELS = 100


def level_of(value: Any) -> str | None:
    """Return the value's text, or None if it is missing. Both 1 and 1.0 are "1"."""
    if isinstance(value, float | np.floating):
        text = str(int(value)) if value.is_integer() else repr(float(value))
    else:
        text = str(value).strip()
    return None if text in MISSING_MARKS else _BOOLEANS.get(text, text)


def spellings(values: Sequence[Any]) -> list[str]:
    """Return `level_of` each value, with a mark of a missing value in place of None."""
    types = set(map(type, values))
    if (
        types == {float}
        and (np.abs(values) < _EXACT_IN_FLOAT64).all()
        and not np.modf(values)[0].any()
    ):
        return list(map(str, map(int, values)))
    if types <= {str, int}:
        texts = list(map(str.strip, map(str, values)))
        return list(map(_BOOLEANS.get, texts, texts))
    return [level_of(value) or "" for value in values]


def in_order(levels: Sequence[str]) -> list[str]:
    """Sort numbers by their value, and anything else alphabetically."""
    numeric = all(map(_NUMBER.fullmatch, levels))
    return sorted(sorted(levels), key=float) if numeric else sorted(levels)


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each row's position among the distinct values, or -1; and those values."""
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:  # cells that hold lists or dicts
        codes, uniques = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    # Arrow's strings would make their own list with a Python call for each.
    return codes, (uniques.to_numpy(object) if isinstance(uniques, pd.Index) else uniques).tolist()


def count_values(values: Any) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values that are not null, and how many rows hold each."""
    codes, distinct = factorize(values)
    return distinct, np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]


def rows_by_level(texts: Sequence[str], counts: np.ndarray) -> pd.Series:
    """Add up the counts of equal texts, in their first order. Missing values are left out."""
    positions, levels = pd.factorize(np.array(texts, object))
    is_level = ~np.fromiter(map(MISSING_MARKS.__contains__, levels), bool, len(levels))
    rows = np.bincount(positions, counts).astype(int)
    return pd.Series(rows[is_level], pd.Index(levels[is_level], object))


@record("codebook")
@dataclass(frozen=True, eq=False)
class Codebook:
    """A level's code is its position. A level that is not kept is "", and counts as unseen."""

    levels: list[str]
    # The cells were numbers at fit, so "2.50" is the level 2.5. Otherwise "3.10" is not "3.1".
    of_numbers: bool = False
    # Whether a level is also found in another case, with leading zeros, or rounded by a float.
    other_forms: bool = False
    # Whether `codes` lists all that it knows, as an ONNX file needs.
    spells_levels: ClassVar[bool] = True

    @classmethod
    def learn(cls, values: Any) -> Codebook:
        """Learn every level, as it is spelled."""
        distinct = factorize(values)[1]
        levels = in_order(list(set(spellings(distinct)) - MISSING_MARKS))
        return cls(levels, str not in set(map(type, distinct)))

    @classmethod
    def learn_for_model(cls, values: Any, is_text: bool) -> Codebook:
        """Learn a column of a model. A personal column keeps no level that stands in one row."""
        distinct, counts = count_values(values)
        rows = rows_by_level(spellings(distinct), counts)
        levels = in_order(rows.index.tolist())
        if is_text or are_nearly_all_single(int((rows == 1).sum()), len(levels)):
            levels = np.where(rows.reindex(levels) == 1, "", np.array(levels, object)).tolist()
        return cls(levels, str not in set(map(type, distinct)), other_forms=not is_text)

    def check_saved(self) -> None:
        if not isinstance(self.levels, list) or not set(map(type, self.levels)) <= {str}:
            raise ValueError("a codebook's levels must be a list of strings.")

    @cached_property
    def codes(self) -> dict[str, int]:
        """The code of each known text: a level, another spelling of it, or a missing value."""
        codes = dict.fromkeys(WEAK_MISSING_MARKS, MISSING)
        if self.other_forms:
            codes.update(self._other_cases_and_spaces())
            codes.update(self._with_leading_zeros())
        # Whole numbers lose their zeros, or gain a ".0", in a table that was read as numbers.
        at, numbers = self._numbers
        whole = (np.abs(numbers) < _EXACT_IN_FLOAT64) & (numbers == np.round(numbers))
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
        codes.update(dict.fromkeys(MISSING_MARKS, MISSING))
        return codes

    def read(self, values: Any, fill: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return codes, and the levels that they point to. A missing value becomes any `fill`."""
        local, uniques = factorize(values)
        codes, levels = self._read_distinct(uniques, fill)
        return codes[local], levels

    def read_one(self, value: Any, fill: str | None = None) -> tuple[int, np.ndarray]:
        """Do for one cell what `read` does, without the cost of an array."""
        is_missing = type(value) is not str and pd.isna(value) is True
        if is_missing and fill is None:
            return MISSING, self._known
        if not is_missing and (code := self.codes.get(level_of(value) or "", MISSING)) != MISSING:
            return code, self._known
        codes, levels = self._read_distinct([] if is_missing else [value], fill)
        return codes[0], levels

    def near_miss(self, unseen: Sequence[str], were_floats: bool) -> tuple[str, str] | None:
        """Return an unseen value and a level that it may well stand for, or None."""
        for text in unseen if self.other_forms else ():
            level = self._by_bare_spelling.get(_bare_spelling(text))
            if level is None and were_floats:
                level = self._by_rounded_spelling.get(text)
            if level:
                return text, level
        return None

    def _read_distinct(self, values: list[Any], fill: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each value's code, and last a missing value's. Unseen levels follow the known."""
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
            value, text = values[at], texts[at]
            if (self.of_numbers or not isinstance(value, str)) and FRACTION.fullmatch(text):
                codes[at] = self._by_value.get(float(text), _UNSEEN)
                if codes[at] == _UNSEEN and self.other_forms:
                    codes[at] = self._by_rounded_value.get(float(np.float32(text)), _UNSEEN)
            elif self.other_forms and isinstance(value, float):
                codes[at] = self._by_rounded_value.get(value, _UNSEEN)
            elif self.other_forms and self._were_rounded and _NUMBER.fullmatch(text):
                codes[at] = self._by_rounded_value.get(float(text), _UNSEEN)

    def _other_cases_and_spaces(self) -> dict[str, int]:
        """Spell each level with other spaces and, unless case tells levels apart, in other cases.

        They are listed, and no text is lowered at predict, so that an ONNX file can do the same.
        """
        codes: dict[str, int] = {}
        for space, other in ((" ", "\u00a0"), ("\u00a0", " ")):
            respelled = map(str.replace, self.levels, repeat(space), repeat(other))
            codes.update(zip(respelled, range(len(self.levels))))
        if len(set(map(str.casefold, self.levels))) == len(set(self.levels)):
            for change in (str.lower, str.upper, str.title, str.capitalize):
                codes.update(zip(map(change, self.levels), range(len(self.levels))))
        return codes

    def _with_leading_zeros(self) -> dict[str, int]:
        is_code = np.fromiter(map(str.isdigit, self.levels), bool, len(self.levels))
        digits, at = list(compress(self.levels, is_code)), np.flatnonzero(is_code).tolist()
        longest = min(max(map(len, digits), default=0), 20)
        codes: dict[str, int] = {}
        for width in range(longest, longest + _EXTRA_ZEROS + 1):
            codes.update(zip(map(str.zfill, digits, repeat(width)), at))
        return codes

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

    @cached_property
    def _by_rounded_value(self) -> dict[float, int]:
        """The codes of fractions by their float32, and of long integers by their float64."""
        at, numbers = self._numbers
        is_long = np.abs(numbers) >= _EXACT_IN_FLOAT64
        is_rounded = is_long | (numbers != np.round(numbers))
        rounded = np.where(is_long, numbers, np.where(is_long, 0, numbers).astype(np.float32))
        codes = pd.Series(at[is_rounded], rounded[is_rounded])
        return codes[~codes.index.duplicated(keep=False)].to_dict()

    @cached_property
    def _were_rounded(self) -> bool:
        """Whether the levels are long integers that had lost digits as floats, before fit."""
        at, numbers = self._numbers
        is_long = np.abs(numbers) >= _EXACT_IN_FLOAT64
        pairs = zip(at[is_long], numbers[is_long].tolist())
        return self.of_numbers and all(self.levels[code] == level_of(n) for code, n in pairs)

    @cached_property
    def _by_bare_spelling(self) -> dict[str, str]:
        levels = {_bare_spelling(level): level for level in self.levels if level}
        # Where people typed freely at fit, one more spelling is no news.
        is_free_form = len(self.levels) > _FEW_LEVELS and len(levels) < len(self.levels)
        return {} if is_free_form else levels

    @cached_property
    def _by_rounded_spelling(self) -> dict[str | None, str]:
        """The long integers among the levels, under what a float32 or a float64 makes of them."""
        at, numbers = self._numbers
        is_long = (np.abs(numbers) >= _EXACT_IN_FLOAT32) & (np.abs(numbers) < LARGEST)
        return {
            level_of(dtype(number)): self.levels[code]
            for code, number in zip(at[is_long], numbers[is_long])
            for dtype in (np.float32, np.float64)
        }

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caches, which workers can make for themselves."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _bare_spelling(text: str) -> str:
    return _SPACES_AND_LEADING_ZEROS.sub("", normalize("NFKC", text).casefold())
