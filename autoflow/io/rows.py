"""Tells a table's rows of data from the units, totals, titles and notes that stand among them."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.grid import Grid
from autoflow.io.layout import HEADER_LINE
from autoflow.io.numbers import matches

_TOTAL = "(?:grand |sub[- ]?)?(?:totals?|sum|summe|gesamt|totaal|totale|合計|合计|总计)"
_SUMMARY_LABEL = f"(?i)^(?:{_TOTAL}|average|mean):?$"
_LABEL_WITH_TOTAL = f"(?i)^(?:.{{1,40}} )?{_TOTAL}(?:[ :].{{0,40}})?$"
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,8}[%°/²³µ$€£¥#].{0,8}|(?i:(?:in )?(?:"
    r"[kmcnu]?[gmlswvaj]|[kmg]?(?:wh|pa|hz|b)|[tkcfhd]|lbs?|oz|ft|in|mi|mph|rpm|hp|bar|psi|ppm|"
    r"mmhg|bpm|k?cal|pcs|eur|usd|gbp|chf|yrs?|min|sec|deg|[ymd.-]{6,10}|"
    r"(?:unit|count|year|month|week|day|hour|minute|second|meter|metre|euro|dollar)s?))"
)
# A total may be the sum of numbers that were rounded afterwards.
_SUM_TOLERANCE = 2e-3
_MIN_ADDENDS = 3
# More rows than this of one kind are part of the data.
_MAX_TOTALS = 1_000


class RowKinds:
    """Sorts the rows below the header. Each attribute is a mask of shape (n_rows,).

    Attributes
    ----------
    empty : rows with no filled cell
    headers : repeats of the header
    units : rows of units right below a header
    totals : rows that sum up those above them
    notes : footnotes, and the titles of later blocks
    """

    def __init__(self, grid: Grid, header: pa.Array | None) -> None:
        self._grid = grid
        cells, positions = grid.cells, grid.positions
        self._filled = ~cells.is_empty[positions]
        self._is_number = cells.is_number[positions]
        self._is_word = ~self._is_number & ~cells.is_missing[positions]
        self._has_number = self._is_number.any(axis=1)
        self.empty = ~self._filled.any(axis=1)
        self.headers = self._find_headers(header)
        words = self._is_word[~self.headers].sum(axis=0)
        self._number_columns = self._is_number.sum(axis=0) > 2 * words
        self.units = self._find_units()
        self.totals = self._find_totals()
        self.notes = self._find_notes()

    @property
    def data(self) -> np.ndarray:
        return ~(self.empty | self.headers | self.units | self.totals | self.notes)

    def empty_among_data(self) -> np.ndarray:
        """Return the empty rows that have rows of data, or an end of the table, on both sides."""
        data = self.data
        return self.empty & _previous(data, ~self.empty, True) & _next(data, ~self.empty, True)

    def check_one_table(self, header_line: int | None) -> None:
        """Refuse a second header. The first is on `header_line`, unless it is beyond doubt."""
        rows = np.flatnonzero(self.data)
        if len(rows) < 4:
            return
        if header_line and self._names_columns(rows[0]):
            raise ValueError(
                f"both line {header_line} and line {self._grid.lines[rows[0]]} look like a "
                f"header. Delete one, or say which it is with {HEADER_LINE}."
            )
        after_break = rows[1:][np.diff(rows) > 1]
        for row in after_break[~self._has_number[after_break]][:_MAX_TOTALS]:
            if self._names_columns(row):
                raise ValueError(
                    f"a second table, with other names, starts on line {self._grid.lines[row]}. "
                    "Move it to another file or sheet."
                )

    def _names_columns(self, row: int) -> bool:
        """Tell whether the row has different words above most of the columns of numbers."""
        words = self._grid.texts(row, self._is_word[row] & self._number_columns)
        filled = (self._filled[row] & self._number_columns).sum()
        return len(words.unique()) > max(1, filled / 2)

    def _find_headers(self, header: pa.Array | None) -> np.ndarray:
        if header is None or len(header) == 1:
            return np.zeros_like(self.empty)
        name_of_text = pc.index_in(self._grid.cells.texts, header).fill_null(-1).to_numpy()
        name_of_column = pc.index_in(header, header).to_numpy()
        return (name_of_text[self._grid.positions] == name_of_column).all(axis=1)

    def _find_units(self) -> np.ndarray:
        units = _previous(self.headers, ~self.empty, True) & ~self.headers & ~self._has_number
        for row in np.flatnonzero(units):
            words = self._grid.texts(row, self._is_word[row]).to_pylist()
            are_units = sum(map(bool, map(_UNIT.fullmatch, words))) >= len(words) / 2
            are_above_numbers = self._is_word[row] & self._number_columns
            are_only_above_numbers = (self._filled[row] == self._number_columns).all()
            skips_text_columns = are_only_above_numbers and not self._number_columns.all()
            units[row] = are_above_numbers.any() and (are_units or skips_text_columns)
        return units

    def _find_totals(self) -> np.ndarray:
        """Look for sums in the last rows, in rows before a break, and in rows that say "total"."""
        totals = np.zeros_like(self.empty)
        with_numbers = np.flatnonzero(self._has_number & ~self.headers)
        if len(with_numbers) < 2:
            return totals
        says_total = self._rows_with(_LABEL_WITH_TOTAL)
        ends_block = np.append(~self._has_number[1:], True)
        candidates = set(with_numbers[-3:])
        for mask in (says_total, ends_block):
            rows = with_numbers[mask[with_numbers]]
            candidates.update(rows if len(rows) <= _MAX_TOTALS else ())
        for row in sorted(candidates):
            above = with_numbers[(with_numbers < row) & ~totals[with_numbers]]
            block_start = max(np.flatnonzero((totals | self.headers)[:row]), default=-1)
            blocks = (above, above[above > block_start])
            totals[row] = any(self._sums_up(row, rows, says_total[row]) for rows in blocks)
        # At the very end, a label suffices: the row may hold means, or sums of other rows.
        for row in with_numbers[:0:-1]:
            totals[row] = totals[row] or self._has_summary_label(row)
            if not totals[row]:
                break
        return totals

    def _sums_up(self, row: int, above: np.ndarray, says_total: bool) -> bool:
        """Tell whether enough of the row's numbers are the sums of their columns `above`."""
        columns = np.flatnonzero(self._is_number[row] & self._number_columns)
        if len(above) < _MIN_ADDENDS or not len(columns):
            return False
        positions = self._grid.positions
        is_sum = np.zeros(len(columns), bool)
        for numbers in self._grid.cells.numbers.values():
            claimed = numbers[positions[row, columns]]
            # A sum stands out from its addends. The nearest rows rule out most columns quickly.
            nearest = np.nan_to_num(numbers[positions[np.ix_(above[-100:], columns)]])
            stands_out = np.abs(claimed) > np.abs(nearest).max(axis=0)
            addends = np.nan_to_num(numbers[positions[np.ix_(above, columns[stands_out])]])
            with np.errstate(all="ignore"):
                adds_up = np.isclose(addends.sum(axis=0), claimed[stands_out], _SUM_TOLERANCE, 0)
            is_sum[stands_out] |= adds_up & (np.count_nonzero(addends, axis=0) >= _MIN_ADDENDS)
        # A single sum may be chance, unless the row also lacks a cell that all others have.
        lacks_label = (self._filled[above[-100:]].all(axis=0) & ~self._filled[row]).any()
        is_marked = says_total or lacks_label
        return is_sum.sum() >= max(1 if is_marked else 2, len(columns) / 4)

    def _rows_with(self, pattern: str) -> np.ndarray:
        cells = self._grid.cells
        found = np.zeros(len(cells.texts), bool)
        found[~cells.is_number] = matches(cells.texts.filter(~cells.is_number), pattern)
        return found[self._grid.positions].any(axis=1)

    def _has_summary_label(self, row: int) -> bool:
        column = int(self._filled[row].argmax())
        label = self._grid.texts(slice(row, row + 1), column)
        if not matches(label, _SUMMARY_LABEL)[0]:
            return False
        return pc.sum(pc.is_in(self._grid.texts(slice(None), column), label)).as_py() == 1

    def _find_notes(self) -> np.ndarray:
        """Look among the rows of a single cell. Such a row may also be data that lacks the rest."""
        counts = self._filled.sum(axis=1)
        is_single = (counts == 1) & ~self.totals & ~self.units
        is_full = (counts > 1) & ~self.units
        data = is_full & ~self.headers & ~self.totals
        if not is_single.any() or not data.any():
            return np.zeros_like(is_single)
        rows = np.flatnonzero(is_single)
        columns = self._filled[rows].argmax(axis=1)
        texts = self._grid.texts(rows, columns)
        is_prose = matches(texts, r"\s|^[^\pL\pN]+$") & self._is_word[rows, columns]
        is_unusual = counts[data].min() > 2
        follows_break = _previous(self.empty | self.totals, ~is_single, False)[rows]
        is_title = _next(self.headers, is_full, False)[rows] & (
            is_prose | is_unusual | follows_break
        )
        is_heading = follows_break & is_unusual & self._is_word[rows, columns]
        is_set_apart = follows_break | is_unusual | self._number_columns[columns]
        is_footnote = (rows > np.flatnonzero(is_full)[-1]) & is_prose & is_set_apart
        notes = np.zeros_like(is_single)
        notes[rows] = is_title | is_heading | is_footnote
        # A text that also stands in a row of data is one of its column's categories.
        for column in np.unique(columns[notes[rows]]):
            is_category = pc.is_in(texts, self._grid.texts(data, column))
            notes[rows[np.asarray(is_category) & (columns == column) & ~is_title]] = False
        return notes


def _previous(flags: np.ndarray, counted: np.ndarray, at_start: bool) -> np.ndarray:
    """For each row, return the flag of the nearest `counted` row above it, or else `at_start`."""
    counted_above = np.cumsum(counted) - counted
    return np.append(at_start, flags[counted])[counted_above]


def _next(flags: np.ndarray, counted: np.ndarray, at_end: bool) -> np.ndarray:
    return _previous(flags[::-1], counted[::-1], at_end)[::-1]


def select_data(
    grid: Grid, kinds: RowKinds, keep_empty: bool, warn: Callable[[str], None]
) -> np.ndarray:
    """Return the mask of the rows to read, and `warn` of the others that hold something.

    With `keep_empty`, an empty row among the data is a row whose values are all missing.
    """
    kept = kinds.data
    if grid.is_cut and kept.sum() > 1 and kept[-1]:
        lengths = grid.lengths[kept]
        if lengths[-1] < lengths[:-1].min():
            raise ValueError(
                f"the file seems to be cut short: its last line, {grid.lines[-1]}, has "
                f"{lengths[-1]} of {lengths[0]} cells and no line end. Copy the file again, or "
                "complete that line."
            )
    left_out = {"units": kinds.units, "totals": kinds.totals, "a title or a note": kinds.notes}
    is_one_column = grid.positions.shape[1] == 1
    if keep_empty or is_one_column:
        # A blank line is no row, except in a file of one column, where a missing value is one.
        is_spelled_out = grid.lengths > (0 if is_one_column else 1)
        is_trailing = ~_next(kept, kept, False)
        empty = kinds.empty_among_data() & (is_spelled_out | (is_one_column & ~is_trailing))
        # Spreadsheets often save empty rows below a table that has none within it.
        if is_one_column or (empty & ~is_trailing).any():
            kept = kept | empty
        else:
            left_out["no value, below the table"] = empty
    for content, mask in left_out.items():
        if lines := grid.lines[mask].tolist():
            listed = ", ".join(map(str, lines[:5])) + (" and more" if lines[5:] else "")
            subject = f"lines {listed} hold" if lines[1:] else f"line {listed} holds"
            warn(f"{subject} {content}, and {'were' if lines[1:] else 'was'} left out.")
    return kept
