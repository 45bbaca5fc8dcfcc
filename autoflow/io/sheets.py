"""Cuts a CSV, TSV or xlsx file into named columns of text. What the text means is not its job."""

from __future__ import annotations

import csv
import io
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.exceptions import DataWarning
from autoflow.io import layout
from autoflow.manager.numbers import DECIMAL_MARKS

_SAMPLE_CHARACTERS = 4_000_000
_CHUNK_CELLS = 2_000_000
_TOTALS = {"total", "totals", "grand total", "sum"}
_HEADER_LINE = "--header-line (read_table's `header_line`)"
_NO_QUOTES = "--no-quotes (read_table's `quotes=False`)"

Columns = dict[Hashable, pa.Array]


@dataclass(frozen=True)
class Dialect:
    """What the user said of a file; see `read_table`."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header_line: int | None = None
    quotes: bool | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise ValueError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.sep not in (None, "\\t", "tab") and len(self.sep or "") != 1:
            raise ValueError(f"The separator is one character or 'tab', not {self.sep!r}.")
        if self.header_line not in (None, *range(layout.SAMPLE_ROWS)):
            raise ValueError(
                f"The header's line is a number from 1 to {layout.SAMPLE_ROWS - 1}, or 0 for a "
                f"file with no header; not {self.header_line!r}."
            )


def read_text(path: Path, dialect: Dialect, names: Collection[str]) -> tuple[Columns, str]:
    """The columns, and the separator. `names` are those that the header is known to hold."""
    with io.TextIOWrapper(pa.input_stream(path), encoding=dialect.encoding, newline="") as stream:
        sample = stream.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise ValueError(
            "the file holds NUL characters. Remove them or, if it is Excel's Unicode Text, name "
            "utf-16 with --encoding (read_table's `encoding`)."
        )
    sep = "\t" if dialect.sep in ("\\t", "tab") else dialect.sep
    if sample.startswith("sep=") and sample[5:6] in "\r\n":  # Excel's hint
        sep, sample = sep or sample[4], sample[5:]
    quoting = csv.QUOTE_NONE if dialect.quotes is False else csv.QUOTE_MINIMAL
    sep = sep or layout.find_separator(sample, quoting, max(0, (dialect.header_line or 0) - 1))
    rows, lines = layout.split_rows(sample, sep, quoting)
    first = _first_row(path, rows, lines, dialect, names)
    width = layout.table_width(rows[first:])
    options: dict[str, Any] = {"dtype": object, "na_filter": False, "skipinitialspace": True}
    options |= {"header": None, "names": range(width), "chunksize": 2 + _CHUNK_CELLS // width}
    options |= {"sep": sep, "encoding": dialect.encoding, "quoting": quoting, "skiprows": first}
    try:
        with pd.read_csv(path, **options) as chunks:
            parts = [[pa.array(cells, pa.large_string()) for _, cells in c.items()] for c in chunks]
        cells = [pa.concat_arrays(list(column)) for column in zip(*parts)]
        stray = _swallowed_rows(cells, sep) if dialect.quotes is None else ""
    except pd.errors.ParserError as error:
        cause = str(error).split("C error: ")[-1].strip()
        if "EOF inside string" not in cause:
            raise ValueError(
                f"the rows do not line up ({cause}). Mend that line, or name the separator with "
                "--sep (read_table's `sep`)."
            ) from None
        stray = f"a quotation mark in row {int(cause.split()[-1]) + 1} is never closed"
        if sep != "\t" or dialect.quotes:
            raise ValueError(f"{stray}. Mend it, or read them as text with {_NO_QUOTES}.") from None
    # Most programs that write TSV quote nothing.
    if stray and sep == "\t":
        remedy = "--no-quotes or --quotes (read_table's `quotes`) settles it"
        _warn(path, f"{stray}, so quotation marks were read as text. {remedy}.")
        return read_text(path, replace(dialect, sep=sep, quotes=False), names)
    if stray:
        _warn(path, f"{stray}. If they are rows, read quotation marks as text with {_NO_QUOTES}.")
    return _named(cells, dialect), sep


def read_workbook(path: Path, dialect: Dialect, names: Collection[str]) -> Columns:
    book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheets = {name: sheet for name, sheet in book.items() if len(sheet)}
    if not sheets:
        raise ValueError("the workbook is empty.")
    name = max(sheets, key=lambda name: sheets[name].size)
    if dialect.sheet is not None:
        name = dialect.sheet
    elif len(sheets) > 1:
        _warn(path, f"there are several sheets. The largest, {name!r}, was read.")
    cells = sheets[name].map(str, na_action="ignore").to_numpy(object, na_value="")
    rows = cells[: layout.SAMPLE_ROWS].tolist()
    first = _first_row(path, rows, range(1, len(rows) + 1), dialect, names)
    layout.table_width(rows[first:])
    return _named([pa.array(column, pa.large_string()) for column in cells[first:].T], dialect)


def _first_row(
    path: Path, rows: layout.Rows, lines: Sequence[int], dialect: Dialect, names: Collection[str]
) -> int:
    """The position of the header, or of the first row in a file that has none."""
    if dialect.header_line:
        if dialect.header_line not in lines or not rows[lines.index(dialect.header_line)]:
            raise ValueError(f"no row starts on line {dialect.header_line}, so no header does.")
        return lines.index(dialect.header_line)
    first = layout.find_header(rows, names)
    if dialect.header_line == 0 or (names and set(map(str.strip, rows[first])).issuperset(names)):
        return first
    if layout.header_looks_like_data(rows[first:]):
        _warn(
            path,
            f"line {lines[first]} was taken for the header, but looks like data. {_HEADER_LINE} "
            f"settles it: 0 if there is no header, or {lines[first]}.",
        )
    elif layout.has_second_header(rows[first:]):
        raise ValueError(
            f"both line {lines[first]} and line {lines[first + 1]} look like a header. Delete "
            f"one, or say which it is with {_HEADER_LINE}."
        )
    return first


def _swallowed_rows(cells: Sequence[pa.Array], sep: str) -> str:
    """Says so if every cell of several lines holds as many separators as that many rows would."""
    texts = pa.concat_arrays([column.filter(pc.match_substring(column, "\n")) for column in cells])
    breaks, seps = (pc.count_substring(texts, mark).to_numpy() for mark in ("\n", sep))
    per_row = len(cells) - 1
    # The mark that closes the cell may stand in another column than the one that opened it.
    slack = np.where(breaks > 1, per_row - 1, 0)
    if not len(texts) or not per_row or (np.abs(seps - breaks * per_row) > slack).any():
        return ""
    start = texts[0].as_py().splitlines()[0][:40]
    return f"the quotation mark before {start!r} joins {breaks[0] + 1} lines that look like rows"


def _named(cells: Sequence[pa.Array], dialect: Dialect) -> Columns:
    trimmed = [pc.utf8_trim_whitespace(column) for column in cells]
    if dialect.header_line == 0:
        columns: Columns = dict(enumerate(trimmed))
    else:
        used = [(at, c) for at, c in enumerate(trimmed) if pc.any(pc.not_equal(c, "")).as_py()]
        names = [column[0].as_py() or f"Unnamed: {at}" for at, column in used]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"these column names stand more than once: {twice}. Rename them or, if the file "
                f"has no header, set {_HEADER_LINE} to 0."
            )
        columns = {name: column[1:] for name, (_, column) in zip(names, used)}
    if not columns:
        raise ValueError("the file holds no table. It needs a header and at least one row.")
    kept = _data_rows(columns)
    return {name: column.filter(kept) for name, column in columns.items()}


def _data_rows(columns: Columns) -> np.ndarray:
    """Leaves out empty rows and repeats of the header; refuses a closing total or note."""
    filled = np.sum([pc.not_equal(column, "") for column in columns.values()], axis=0)
    repeats = np.all([pc.equal(column, str(name)) for name, column in columns.items()], axis=0)
    has_header = all(isinstance(name, str) for name in columns)
    kept = (filled > 0) & ~(repeats & (has_header and len(columns) > 1))
    if kept.sum() > 1:
        rows, leftmost = np.flatnonzero(kept), next(iter(columns.values()))
        first_cell = leftmost[int(rows[-1])].as_py()
        is_total = first_cell.lower().rstrip(":") in _TOTALS
        is_no_id = " " in first_cell or (first_cell and not any(map(str.isalnum, first_cell)))
        is_note = filled[rows[-1]] == 1 and is_no_id and filled[rows[:-1]].min() > 2
        if (is_total or is_note) and pc.sum(pc.equal(leftmost, first_cell)).as_py() == 1:
            raise ValueError(
                f"the last row, {first_cell[:60]!r}, looks like a total or a note, not data. "
                "Delete it."
            )
    return kept


def _warn(path: Path, text: str) -> None:
    warnings.warn(f"{path}: {text}", DataWarning, stacklevel=2)
