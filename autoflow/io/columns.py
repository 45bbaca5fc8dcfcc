"""Turns the columns of a grid into numbers or text, and settles the file's decimal mark."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from autoflow.io.grid import Cells
from autoflow.io.numbers import DECIMAL_MARKS, matches

WORKBOOK = ""
# The decimal mark that goes with a separator. With any other separator, both marks are common.
_USUAL_MARKS = {",": ".", WORKBOOK: "."}
# A leading zero marks a code, and a float would change the last digits of a long id.
_CODE = r"^[-+]?(?:0\d|\d{16,}$)"
_MARK_IN_NUMBER = re.compile(r"(?<=\d)[.,](?=\d)")
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class FittedColumns:
    """What a model knows of the columns that it was fitted on.

    Attributes
    ----------
    marks : for each column's name, its decimal mark, or None if it did not hold numbers
    file_marks : the training file's decimal mark, under its separator
    with_own_mark : the columns that did not share the training file's mark
    """

    marks: Mapping[str, str | None]
    file_marks: Mapping[str, str]
    with_own_mark: Collection[str]


@dataclass(frozen=True)
class RawColumn:
    """One column of a file, as positions among the file's cells."""

    name: Hashable
    cells: Cells
    positions: np.ndarray

    def numbers(self, mark: str) -> np.ndarray:
        return self.cells.numbers[mark][self.positions]

    def counts(self) -> tuple[int, int, int]:
        """Return how many cells are not missing, and how many the point and the comma read."""
        point, comma = (np.count_nonzero(~np.isnan(self.numbers(mark))) for mark in DECIMAL_MARKS)
        return int(np.count_nonzero(~self.cells.is_missing[self.positions])), int(point), int(comma)

    def texts(self) -> pd.Series:
        positions = np.ma.array(self.positions, mask=self.cells.is_empty[self.positions])
        return self.cells.texts.take(positions).to_pandas()

    def refuse_two_readings(self) -> None:
        with np.errstate(invalid="ignore"):
            differ = np.abs(self.numbers(".") - self.numbers(",")) > 0
        if differ.any():
            example = self.cells.texts[self.positions[differ.argmax()]].as_py()
            raise ValueError(
                f"in column {self.name!r}, {example!r} could have a decimal mark or a thousands "
                "mark. Name the decimal mark with --decimal (read_table's `decimal`)."
            )


def infer_columns(
    columns: list[RawColumn], sep: str, decimal: str | None, as_text: Collection[str]
) -> pd.DataFrame:
    """Make numbers of each column that holds nothing else, unless it is named in `as_text`."""
    counts = {c.name: c.counts() for c in columns if str(c.name) not in as_text}
    # A column that reads two ways, such as "1.234", follows those that read only one way.
    shown = {
        _shown_mark(point - comma)
        for present, point, comma in counts.values()
        if point != comma and max(point, comma) >= _NEARLY_ALL * present
    }
    mark = decimal or (shown.pop() if len(shown) == 1 else _USUAL_MARKS.get(sep))
    cells = columns[0].cells
    keeps_spelling = cells.has_unit | matches(cells.texts, _CODE)
    values = {}
    for column in columns:
        if column.name not in counts:
            values[column.name] = column.texts()
            continue
        present, point, comma = counts[column.name]
        own_mark = decimal or _shown_mark(point - comma) or mark
        is_all_read = 0 < present == (comma if own_mark == "," else point)
        if not is_all_read or keeps_spelling[column.positions].any():
            values[column.name] = _texts_beside_stored_numbers(column)
            continue
        if own_mark is None:
            column.refuse_two_readings()
        values[column.name] = _narrowest_type(column, column.numbers(own_mark or "."))
    return _frame(values, sep, mark)


def columns_as_at_fit(
    columns: list[RawColumn], sep: str, decimal: str | None, fitted: FittedColumns
) -> pd.DataFrame:
    """Make numbers of the columns that held numbers at fit, and leave all others as text.

    Other cells may put a cell's decimal mark in doubt, but they never change it.
    """
    leads = {}
    for column in columns:
        if fitted.marks.get(str(column.name)):
            _, point, comma = column.counts()
            leads[str(column.name)] = point - comma
    shared_lead = sum(lead for name, lead in leads.items() if name not in fitted.with_own_mark)
    expected = {**_USUAL_MARKS, **fitted.file_marks}.get(sep)
    mark = decimal or _unless_contradicted(expected, shared_lead)
    values: dict[Hashable, Any] = {}
    for column in columns:
        name = str(column.name)
        if not (mark_at_fit := fitted.marks.get(name)):
            values[column.name] = column.texts()
            continue
        expected = mark_at_fit if name in fitted.with_own_mark else mark
        own_mark = decimal or (expected and _unless_contradicted(expected, leads[name]))
        if own_mark is None:
            column.refuse_two_readings()
        values[column.name] = _numbers_as_at_fit(column, own_mark, mark_at_fit)
    return _frame(values, sep, mark)


def _shown_mark(lead_of_point: int) -> str | None:
    """Return the mark that reads more cells, given how many more the point reads."""
    if lead_of_point == 0:
        return None
    return "." if lead_of_point > 0 else ","


def _unless_contradicted(expected: str | None, lead_of_point: int) -> str | None:
    """Return the mark that is expected or that the cells show, or None if the two differ."""
    shown = _shown_mark(lead_of_point)
    if expected and shown and expected != shown:
        return None
    return expected or shown


def _numbers_as_at_fit(column: RawColumn, mark: str | None, mark_at_fit: str) -> np.ndarray:
    """Return floats, but text for a cell that has a unit or is no number: the schema reads that.

    A cell that only one decimal mark reads is read by that one, whatever `mark` is.
    """
    cells, positions = column.cells, column.positions
    by_point, by_comma = column.numbers("."), column.numbers(",")
    has_comma = np.isnan(by_point) | ((mark == ",") & ~np.isnan(by_comma))
    numbers = np.where(has_comma, by_comma, by_point)
    stays_text = cells.has_unit[positions] | (np.isnan(numbers) & ~cells.is_missing[positions])
    if not stays_text.any():
        return numbers
    values = np.where(stays_text, column.texts().to_numpy(object), numbers)
    has_other_mark = stays_text & ~np.isnan(numbers) & (has_comma != (mark_at_fit == ","))
    values[has_other_mark] = [_swap_marks(text) for text in values[has_other_mark]]
    return values


def _swap_marks(text: str) -> str:
    return _MARK_IN_NUMBER.sub(lambda found: "," if found.group() == "." else ".", text)


def _texts_beside_stored_numbers(column: RawColumn) -> Any:
    """Return the texts. A workbook's fractions stay floats, so no decimal mark misreads them."""
    is_stored = column.cells.is_stored_number[column.positions]
    if is_stored.any():
        numbers = column.numbers(".")
        if (is_fraction := is_stored & (numbers != np.round(numbers))).any():
            return np.where(is_fraction, numbers, column.texts().to_numpy(object))
    return column.texts()


def _narrowest_type(column: RawColumn, numbers: np.ndarray) -> np.ndarray:
    if not ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all():
        return numbers
    is_boolean = pc.all(pc.utf8_is_alpha(column.cells.texts.take(column.positions))).as_py()
    return numbers.astype(bool if is_boolean else np.int64)


def _frame(values: Mapping[Hashable, Any], sep: str, mark: str | None) -> pd.DataFrame:
    frame = pd.DataFrame(values)
    # The mark is needed for the columns that stay text, and for later files of the same kind.
    if mark and mark != _USUAL_MARKS.get(sep):
        frame.attrs = {"sep": sep, "decimal": mark}
    return frame
