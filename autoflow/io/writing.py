"""Writes a table as CSV, TSV, Parquet or xlsx, so that its text stays text."""

from __future__ import annotations

import csv
import gzip
import io
import re
import sys
import warnings
from functools import partial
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
    """With no `path`, CSV is printed."""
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
    from openpyxl.utils.exceptions import IllegalCharacterError

    data = io.BytesIO()
    with pd.ExcelWriter(data, engine="openpyxl") as writer:
        try:
            table.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise ValueError(
                "A cell holds a control character, which xlsx cannot. Write CSV or Parquet."
            ) from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                cell.data_type = "s" if cell.data_type in "fe" else cell.data_type
    return data.getvalue()


def _as_csv(table: pd.DataFrame, sep: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    marked = []

    def mark(value: Any) -> Any:
        if isinstance(value, str) and _FORMULA.match(value):
            marked.append(value)
            return "'" + value
        return value

    columns = {mark(name): c.map(mark) if c.dtype.kind == "O" else c for name, c in table.items()}
    if marked:
        warnings.warn(
            f"{len(marked):,} cells, such as {marked[0]!r}, would run as formulas in a "
            "spreadsheet, and got a ' in front. A .parquet or .xlsx output keeps them unchanged.",
            DataWarning,
            stacklevel=2,
        )
    written = partial(pd.DataFrame(columns).to_csv, index=False, sep=sep, lineterminator="\n")
    text = written()
    # The csv module may leave a carriage return unquoted, which would start a new row.
    return written(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text
