"""Cuts one sheet of an xlsx workbook into a grid of cells. python-calamine reads the file."""

from __future__ import annotations

import datetime
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from autoflow.io import layout
from autoflow.io.dialect import TOP_ROWS, Dialect
from autoflow.io.grid import Cells, Grid
from hdl.errors import nearest

# The column and the row of a cell that holds something, in a sheet's XML.
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]+)(\d+)["'][^>/]*>(?!</)""")
# calamine lays out the whole rectangle of a sheet's cells, however few are filled.
_MAX_SPARSE_AREA = 5_000_000
_MIN_FILLED_SHARE = 0.02
_SHEET = "--sheet (read_table's `sheet`)"


class _Extent(NamedTuple):
    """How many cells of a sheet are filled, and how far they reach."""

    filled: int = 0
    last_column: bytes = b"A"
    last_row: int = 0


def read_workbook(path: Path, dialect: Dialect, names: Collection[str]) -> Grid:
    """Return the rows from the header on. The header has all of `names`."""
    from python_calamine import CalamineError

    try:
        rows = _read_sheet(path, dialect.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, KeyError) as error:
        raise ValueError(
            f"the workbook is damaged, or has a password ({error}). Save it anew as xlsx."
        ) from None
    top = [list(map(_as_text, row)) for row in rows[:TOP_ROWS]]
    first = layout.find_first_row(path, top, range(1, len(top) + 1), dialect.header_line, names)
    width = layout.table_width(top[first:])
    values = list(itertools.chain.from_iterable(rows[first:]))
    texts = pa.array(map(_as_text, values), pa.large_string(), size=len(values))
    numbers = np.array([value if type(value) in (float, int) else np.nan for value in values])
    lines = np.arange(first, len(rows)) + 1
    positions = np.arange(len(values)).reshape(-1, width)
    return Grid(Cells(texts, numbers), positions, lines, np.full(len(lines), width))


def _read_sheet(path: Path, wanted: str | int | None) -> list[list[Any]]:
    """Return the values from cell A1 on. A merged cell's value stands in each of its rows."""
    from python_calamine import CalamineWorkbook

    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        name, extent = _choose_sheet(path, archive, wanted)
    _check_extent(name, extent)
    with CalamineWorkbook.from_path(path) as book:
        sheet = book.get_sheet_by_name(name)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _choose_sheet(
    path: Path, archive: zipfile.ZipFile, wanted: str | int | None
) -> tuple[str, _Extent]:
    """Return the sheet that is wanted, or else the visible one with the most filled cells."""
    parts, hidden = _sheet_parts(archive)
    if isinstance(wanted, int) and 0 <= wanted < len(parts):
        wanted = list(parts)[wanted]
    if wanted in parts:
        return str(wanted), _extent(archive, parts[str(wanted)])
    if wanted is not None:
        raise ValueError(f"there is no sheet {wanted!r}. {nearest(wanted, parts)}")
    extents = {name: _extent(archive, part) for name, part in parts.items() if name not in hidden}
    if not extents:
        raise ValueError(f"no sheet is visible. Name one of {list(parts)} with {_SHEET}.")
    largest = max(extents, key=lambda name: extents[name].filled)
    if sum(extent.filled > 0 for extent in extents.values()) > 1:
        message = f"there are several sheets. The largest, {largest!r}, was read."
        layout.warn_of_file(path, f"{message} {_SHEET} picks one.")
    return largest, extents[largest]


def _sheet_parts(archive: zipfile.ZipFile) -> tuple[dict[str, str], set[str]]:
    """Return each sheet's file within the archive, and the names of the hidden sheets."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    parts, hidden = {}, set()
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        attributes = {key.rpartition("}")[2]: value for key, value in sheet.items()}
        target = targets[attributes["id"]]
        parts[attributes["name"]] = "xl/" + target.removeprefix("/").removeprefix("xl/")
        if attributes.get("state", "visible") != "visible":
            hidden.add(attributes["name"])
    return parts, hidden


def _extent(archive: zipfile.ZipFile, part: str) -> _Extent:
    filled, last_row, columns = 0, 0, {b"A"}
    with archive.open(part) as xml:
        unfinished = b""
        while chunk := xml.read(1 << 22):
            rows, row_end, unfinished = (unfinished + chunk).rpartition(b"row>")
            if cells := _FILLED_CELL.findall(rows + row_end):
                letters, numbers = zip(*cells)
                filled += len(cells)
                last_row = max(last_row, *map(int, set(numbers)))
                columns.update(letters)
    return _Extent(filled, max(columns, key=lambda name: (len(name), name)), last_row)


def _check_extent(name: str, extent: _Extent) -> None:
    width = 0
    for letter in extent.last_column:
        width = 26 * width + letter - ord("A") + 1
    area = width * extent.last_row
    if area > _MAX_SPARSE_AREA and extent.filled < _MIN_FILLED_SHARE * area:
        raise ValueError(
            f"sheet {name!r} has only {extent.filled:,} filled cells, but they reach to column "
            f"{extent.last_column.decode()} and row {extent.last_row:,}. Delete the stray cells "
            "that lie far from the table."
        )


def _as_text(value: Any) -> str:
    if type(value) is float and value.is_integer():
        return str(int(value))
    # calamine gives a time at midnight as a date, but one column should have one spelling.
    return f"{value} 00:00:00" if type(value) is datetime.date else str(value)
