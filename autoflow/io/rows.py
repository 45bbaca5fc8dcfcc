"""Tells a table's rows of data from the units, totals, titles and notes that stand among them."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.grid import Grid
from autoflow.io.layout import HEADER_LINE
from autoflow.io.numbers import matches

_TOTAL = "(?:grand |sub[- ]?)?(?:totals?|sum|summe|gesamt|totaal|totale|合計|合计|总计)"
_STATISTIC = "average|avg|mean|median|min(?:imum)?|max(?:imum)?|mittelwert|moyenne|promedio|平均"
_SUMMARY_LABEL = f"(?i)^(?:{_TOTAL}|{_STATISTIC})[.:]?$"
_NOTE_LABEL = r"(?i)^(?:(?:foot)?notes?|sources?)\b|^[^\pL\pN]|:(?: |$)"
_LABEL_WITH_TOTAL = f"(?i)^(?:.{{1,40}} )?{_TOTAL}(?:[ :].{{0,40}})?$"
_PROSE = r"\s|^[^\pL\pN]+$"
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,8}[%°/²³µ$€£¥#].{0,8}|(?i:(?:in )?(?:"
    r"[kmcnu]?[gmlswvaj]|[kmg]?(?:wh|pa|hz|b)|[tkcfhd]|lbs?|oz|ft|in|mi|mph|rpm|hp|bar|psi|ppm|"
    r"mmhg|bpm|k?cal|pcs|eur|usd|gbp|chf|yrs?|min|sec|deg|[ymd.-]{6,10}|"
    r"(?:unit|count|year|month|week|day|hour|minute|second|meter|metre|euro|dollar)s?))"
)
# A total may be the sum of numbers that were rounded afterwards.
_SUM_TOLERANCE = 2e-3
_MIN_ADDENDS = 3
# Below this many rows, one sum alone may be chance.
_MANY_ADDENDS = 8
# A weighted mean or a median lies within this many standard deviations of the plain mean.
_NEAR_MEAN = 0.3
# More rows than this of one kind are part of the data.
_MAX_TOTALS = 1_000


class RowKinds:
    """Sorts the rows below the header. Each attribute is a mask of shape (n_rows,).

    If they `are_new_rows` for a model, each needs its prediction, however few cells it has.

    Attributes
    ----------
    empty : rows with no filled cell
    headers : repeats of the header
    units : rows of units right below a header
    totals : rows that sum up those above them
    notes : footnotes, and the titles of later blocks
    """

    def __init__(self, grid: Grid, header: pa.Array | None, are_new_rows: bool) -> None:
        self._grid, self._are_new_rows = grid, are_new_rows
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
        self.notes = self._find_titles() | self._find_footnotes()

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
            are_above_numbers = self._is_word[row] & self._number_columns
            words = self._grid.texts(row, are_above_numbers).to_pylist()
            are_units = sum(map(bool, map(_UNIT.fullmatch, words))) >= len(words) / 2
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
        first, below = with_numbers[0], with_numbers[1:][~totals[with_numbers[1:]]]
        totals[first] = says_total[first] and self._sums_up(first, below, True)
        # The last rows may hold other statistics, or sums of other rows than these.
        for row in with_numbers[:0:-1]:
            above = with_numbers[(with_numbers < row) & ~totals[with_numbers]]
            totals[row] = totals[row] or self._describes(row, above, totals[row - 1])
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
            # In a series that doubles, each number is nearly the sum of those before it.
            stands_out &= ~np.isclose(claimed, 2 * nearest[-1], _SUM_TOLERANCE, 0) | says_total
            addends = np.nan_to_num(numbers[positions[np.ix_(above, columns[stands_out])]])
            with np.errstate(all="ignore"):
                adds_up = np.isclose(addends.sum(axis=0), claimed[stands_out], _SUM_TOLERANCE, 0)
            is_sum[stands_out] |= adds_up & (np.count_nonzero(addends, axis=0) >= _MIN_ADDENDS)
        is_only_column = self._number_columns.sum() == 1 and len(above) >= _MANY_ADDENDS
        one_suffices = says_total or is_only_column or self._lacks_label(row, above)
        return is_sum.sum() >= max(1 if one_suffices else 2, len(columns) / 4)

    def _describes(self, row: int, above: np.ndarray, follows_total: bool) -> bool:
        """Tell whether the row holds the means or extremes of those `above`, and is marked so.

        A label alone is not enough, since a firm may be called Total.
        """
        has_label = self._has_summary_label(row)
        if not len(above) or not (has_label or follows_total or self._lacks_label(row, above)):
            return False
        columns = np.flatnonzero(self._is_number[row] & self._number_columns)
        positions = self._grid.positions[np.ix_(np.append(above, row), columns)]
        for numbers in self._grid.cells.numbers.values():
            values, claimed = pd.DataFrame(numbers[positions[:-1]]), numbers[positions[-1]]
            with np.errstate(all="ignore"):
                distances = (values.mean() - claimed).abs() / values.std()
            is_extreme = (values.max() <= claimed) | (values.min() >= claimed)
            if has_label and not ((distances < _NEAR_MEAN) | is_extreme).mean() <= 0.5:
                return True
            if len(columns) > 1 and len(above) >= _MANY_ADDENDS and (distances < 0.01).all():
                return True
        return False

    def _lacks_label(self, row: int, above: np.ndarray) -> bool:
        """Tell whether the row lacks a cell that all others have."""
        return bool((self._filled[above[-100:]].all(axis=0) & ~self._filled[row]).any())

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

    def _find_titles(self) -> np.ndarray:
        """Find the titles of later blocks. A row of one cell may also be one of data."""
        counts = self._filled.sum(axis=1)
        is_single = (counts == 1) & ~self.totals & ~self.units
        is_full = (counts > 1) & ~self.units
        data = is_full & ~self.headers & ~self.totals
        titles = np.zeros_like(is_single)
        if not is_single.any() or not data.any():
            return titles
        rows = np.flatnonzero(is_single)
        columns = self._filled[rows].argmax(axis=1)
        is_word = self._is_word[rows, columns]
        is_prose = matches(self._grid.texts(rows, columns), _PROSE) & is_word
        is_unusual = counts[data].min() > 2
        follows_break = _previous(self.empty | self.totals, ~is_single, False)[rows]
        titles[rows] = _next(self.headers, is_full, False)[rows] & (
            is_prose | is_unusual | follows_break
        )
        if is_unusual and not self._are_new_rows:
            headings = rows[follows_break & is_word]
            titles[headings] |= ~self._start_with_a_category(headings, data)
        return titles

    def _find_footnotes(self) -> np.ndarray:
        """Look below the last row that has several cells, and a number in a column of numbers."""
        counts = self._filled.sum(axis=1)
        is_full = (counts > 1) & ~self.units
        has_quantity = (self._is_number & self._number_columns).any(axis=1)
        has_misplaced_word = (self._is_word & self._number_columns).any(axis=1)
        in_table = is_full & (has_quantity | ~has_misplaced_word | self.headers)
        data = in_table & ~self.headers & ~self.totals
        notes = np.zeros_like(data)
        if not data.any():
            return notes
        below = np.arange(np.flatnonzero(in_table)[-1], len(data))
        follows_break = np.logical_or.accumulate((self.empty | self.totals)[below])
        is_candidate = ~(in_table | self.empty | self.totals | has_quantity)[below]
        rows, follows_break = below[is_candidate], follows_break[is_candidate]
        columns = self._filled[rows].argmax(axis=1)
        texts = self._grid.texts(rows, columns)
        has_label = np.logical_or.accumulate(matches(texts, _NOTE_LABEL))
        # A spreadsheet pads a note with empty cells, so there it looks like a row with few values.
        is_padded = self._grid.lengths[rows] > 1
        is_unusual = (counts[data].min() > 2) & ~(is_padded & self._are_new_rows)
        is_prose = (counts[rows] == 1) & matches(texts, _PROSE)
        is_heading = follows_break & (is_unusual | is_prose | has_misplaced_word[rows])
        notes[rows] = is_heading | has_label | (is_prose & (is_unusual | has_misplaced_word[rows]))
        notes[rows] &= ~self._grid.cells.is_missing[self._grid.positions[rows, columns]]
        notes[rows] &= ~self._start_with_a_category(rows, data)
        return notes

    def _start_with_a_category(self, rows: np.ndarray, data: np.ndarray) -> np.ndarray:
        """Tell for each of `rows` whether its first text also stands in that column of the data."""
        columns = self._filled[rows].argmax(axis=1)
        texts = self._grid.texts(rows, columns)
        found = np.zeros(len(rows), bool)
        for column in np.unique(columns):
            is_known = np.asarray(pc.is_in(texts, self._grid.texts(data, column)))
            found |= is_known & (columns == column)
        return found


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
        if is_one_column or not kept.any() or (empty & ~is_trailing).any():
            kept = kept | empty
        else:
            left_out["no value, below the table"] = empty
    for content, mask in left_out.items():
        if lines := grid.lines[mask].tolist():
            listed = ", ".join(map(str, lines[:5])) + (" and more" if lines[5:] else "")
            subject = f"lines {listed} hold" if lines[1:] else f"line {listed} holds"
            warn(f"{subject} {content}, and {'were' if lines[1:] else 'was'} left out.")
    return kept
