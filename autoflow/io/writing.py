"""Writes a table as CSV, TSV, Parquet or xlsx, so that its text stays text."""

from __future__ import annotations

import csv
import gzip
import io
import re
import sys
import warnings
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from autoflow.exceptions import DataWarning
from hdl.writing import replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
# A spreadsheet runs whatever starts with one of these signs, unless it is a number or only signs.
_FORMULA = re.compile(
    r"(?!\s*(?:[-+][\d.,]+(?:[eE][-+]?\d+)?%?|[-+]+|[=@])\s*\Z)\s*[-+=@\uff0b\uff0d\uff1d\uff20]"
)


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """Write the table in the format that the path's ending names. With no path, print CSV."""
    if path is None:
        sys.stdout.write(_as_csv(table, ","))
        return
    name = path.name.lower()
    with replacing(path) as file:
        if name.endswith(".parquet"):
            table.to_parquet(file, index=False)
        elif name.endswith(".xlsx"):
            file.write(_workbook(table))
        else:
            data = _as_csv(table, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",").encode()
            file.write(gzip.compress(data, 6) if name.endswith(".gz") else data)


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl.cell.cell import TYPE_ERROR, TYPE_FORMULA, TYPE_STRING
    from openpyxl.utils.exceptions import IllegalCharacterError

    data = io.BytesIO()
    with pd.ExcelWriter(data, engine="openpyxl") as writer:
        try:
            _map_cells(table, _long_integer_as_text).to_excel(writer, index=False)
        except IllegalCharacterError:
            raise ValueError(
                "A cell holds a control character, which xlsx cannot. Write CSV or Parquet."
            ) from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in (TYPE_FORMULA, TYPE_ERROR):
                    cell.data_type = TYPE_STRING
    return data.getvalue()


def _long_integer_as_text(value: Any) -> Any:
    """A spreadsheet keeps 15 digits of a number, which is too few for a long id."""
    is_exact = isinstance(value, Integral | Decimal)
    return str(value) if is_exact and len(str(value).lstrip("-")) > 15 else value


def _map_cells(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """Change the names, and every cell that is no float, boolean or time, whatever its dtype."""
    columns = {}
    for name, column in table.items():
        if column.dtype.kind not in "fbmM":
            column = pd.Series(map(change, column.astype(object)), column.index, dtype=object)
        columns[change(name)] = column
    return pd.DataFrame(columns)


def _as_csv(table: pd.DataFrame, sep: str) -> str:
    """Return the CSV text. A cell that a spreadsheet would run gets an apostrophe in front."""
    marked = []

    def mark(value: Any) -> Any:
        if isinstance(value, str) and _FORMULA.match(value):
            marked.append(value)
            return "'" + value
        return value

    table = _map_cells(table, mark)
    if marked:
        warnings.warn(
            f"{len(marked):,} cells, such as {marked[0]!r}, would run as formulas in a "
            "spreadsheet, and got a ' in front. A .parquet or .xlsx output keeps them unchanged.",
            DataWarning,
            stacklevel=2,
        )
    written = partial(table.to_csv, index=False, sep=sep, lineterminator="\n")
    text = written()
    # The csv module may leave a carriage return unquoted, which would start a new row.
    return written(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text
