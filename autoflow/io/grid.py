"""The cells of a CSV file or a sheet, before it is known which are names, numbers or notes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.numbers import (
    CURRENCY,
    DECIMAL_MARKS,
    SPACES,
    matches,
    parse_numbers,
    without_missing_marks,
)

# A number with a currency, a unit, or a sign such as "<" beside it.
_AMOUNT = (
    f"^[+(\u2212<>≤≥={SPACES}-]*?(?:{CURRENCY})?[{SPACES}]*"
    f"(?P<number>-?[0-9](?:[0-9.,'\u2019{SPACES}]*[0-9])?)"
    f"[{SPACES}]?[^0-9{SPACES}]{{0,13}}$"
)
_Index = int | np.integer | slice | np.ndarray


class Cells:
    """The texts of a whole file, with what each could mean.

    All columns are parsed together, so that a wide table costs no more than a long one.

    Attributes
    ----------
    texts : Arrow array of shape (n_texts,), trimmed
    is_empty, is_missing, is_number : masks of shape (n_texts,). An empty text is missing too.
    numbers : for each decimal mark, floats of shape (n_texts,), with NaN where it reads none
    has_unit : mask of the numbers that have a currency, a unit or a sign such as "<" beside them
    is_stored_number : mask of the cells that a workbook holds as numbers, not as text
    """

    def __init__(self, texts: pa.Array, stored_numbers: np.ndarray | None = None) -> None:
        self.texts = pc.utf8_trim_whitespace(texts)
        present = without_missing_marks(self.texts)
        self.is_empty = pc.equal(self.texts, "").to_numpy(zero_copy_only=False)
        self.is_missing = present.is_null().to_numpy(zero_copy_only=False)
        self.numbers = {mark: parse_numbers(present, mark) for mark in DECIMAL_MARKS}
        self.is_stored_number = np.zeros(len(texts), bool)
        if stored_numbers is not None:
            self.is_stored_number = ~np.isnan(stored_numbers)
            for numbers in self.numbers.values():
                np.copyto(numbers, stored_numbers, where=self.is_stored_number)
        self.has_unit = ~self._is_read() & matches(present, _AMOUNT)
        amounts = pc.extract_regex(present.filter(self.has_unit), _AMOUNT).field("number")
        for mark, numbers in self.numbers.items():
            numbers[self.has_unit] = parse_numbers(amounts, mark)
        self.is_number = self._is_read()

    def _is_read(self) -> np.ndarray:
        return ~(np.isnan(self.numbers["."]) & np.isnan(self.numbers[","]))


@dataclass(frozen=True)
class Grid:
    """Rows and columns of cells.

    Attributes
    ----------
    positions : integers of shape (n_rows, n_columns), which point into the arrays of `cells`
    lines : the line of the file, from 1, on which each row starts
    lengths : how many cells the file spells out in each row. The others were added as empty.
    is_cut : whether the last line lacks its line end
    """

    cells: Cells
    positions: np.ndarray
    lines: np.ndarray
    lengths: np.ndarray
    is_cut: bool = False

    def rows(self, chosen: slice | np.ndarray) -> Grid:
        return replace(
            self,
            positions=self.positions[chosen],
            lines=self.lines[chosen],
            lengths=self.lengths[chosen],
        )

    def texts(self, rows: _Index, columns: _Index) -> pa.Array:
        """Return the texts of one row or column, or of some cells of it."""
        return self.cells.texts.take(self.positions[rows, columns])
