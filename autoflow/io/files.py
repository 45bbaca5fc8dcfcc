"""The one reader of table files: CSV, TSV, Parquet and xlsx."""

from __future__ import annotations

import csv
import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.io import layout
from autoflow.io.columns import (
    WORKBOOK,
    FittedColumns,
    RawColumn,
    columns_as_at_fit,
    infer_columns,
)
from autoflow.io.delimited import read_delimited
from autoflow.io.dialect import Dialect
from autoflow.io.limits import check_width
from autoflow.io.rows import RowKinds, select_data
from autoflow.io.workbooks import read_workbook

__all__ = ["Dialect", "TableFile", "read_table", "to_pandas"]

_PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    header_line: int | None = None,
    quotes: bool | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV (plain, .gz or .bz2), Parquet or xlsx file.

    Titles, empty rows, units, totals and footnotes are left out. Where the file is ambiguous, a
    message names the argument that settles it.

    Parameters
    ----------
    path : str or path
    sep : str, optional
        The separator. By default it is found among comma, semicolon, tab and bar.
    decimal : "." or ",", optional
        The decimal mark. By default it is found from the columns that read only one way.
    encoding : str
        By default UTF-8, with or without a byte order mark.
    header_line : int, optional
        The line of the header, counted from 1. With 0 the file has no header.
    quotes : bool, optional
        With False, a quotation mark is text like any other.
    sheet : str or int, optional
        A workbook's sheet, by its name or its position from 0. By default the largest visible one.
    """
    return TableFile(path, Dialect(sep, decimal, encoding, header_line, quotes, sheet)).read()


@dataclass(frozen=True)
class TableFile:
    """A file, with what the user said of it. It is accepted wherever a path is."""

    path: str | os.PathLike[str]
    dialect: Dialect = field(default_factory=Dialect)

    def read(self, as_text: Collection[str] = ()) -> pd.DataFrame:
        """Read a table to learn from. The columns named in `as_text` keep their spelling."""
        with self._named_in_errors() as path:
            if path.suffix.lower() in _PARQUET_SUFFIXES:
                return _read_parquet(path)
            columns, sep = self._columns(path, (), keep_empty_rows=False)
            return infer_columns(columns, sep, self.dialect.decimal, as_text)

    def read_as(self, fitted: FittedColumns) -> pd.DataFrame:
        """Read new rows for a model. An empty row stays, so that each row gets its prediction."""
        with self._named_in_errors() as path:
            if path.suffix.lower() in _PARQUET_SUFFIXES:
                return _read_parquet(path)
            columns, sep = self._columns(path, fitted.marks, keep_empty_rows=True)
            return columns_as_at_fit(columns, sep, self.dialect.decimal, fitted)

    def _columns(
        self, path: Path, known_names: Collection[str], keep_empty_rows: bool
    ) -> tuple[list[RawColumn], str]:
        """Return the columns with their rows of data, and the file's separator."""
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            grid, sep = read_workbook(path, self.dialect, known_names), WORKBOOK
        else:
            grid, sep = read_delimited(path, self.dialect, known_names)
        names: list[Hashable] = list(range(grid.positions.shape[1]))
        header, doubtful_header_line = None, None
        if self.dialect.header_line != 0:
            used = np.flatnonzero(~grid.cells.is_empty[grid.positions].all(axis=0))
            if not len(used):
                raise ValueError(layout.NO_TABLE)
            header = grid.texts(0, used)
            names = _column_names(header.to_pylist(), used.tolist())
            is_known = known_names and set(names).issuperset(known_names)
            if not is_known and self.dialect.header_line is None:
                doubtful_header_line = int(grid.lines[0])
            grid = replace(grid, positions=grid.positions[:, used]).rows(slice(1, None))
        kinds = RowKinds(grid, header, are_new_rows=keep_empty_rows)
        kinds.check_one_table(doubtful_header_line)
        kept = select_data(grid, kinds, keep_empty_rows, partial(layout.warn_of_file, path))
        by_column = np.ascontiguousarray(grid.positions[kept].T)
        return [RawColumn(name, grid.cells, at) for name, at in zip(names, by_column)], sep

    @contextmanager
    def _named_in_errors(self) -> Iterator[Path]:
        """Give the path, and turn whatever goes wrong into a ValueError that names it."""
        path = Path(self.path)
        suffix = path.suffix.lower()
        try:
            if not path.is_file():
                raise ValueError("there is no such file.")
            if suffix in (".xls", ".ods", ".zip", ".json"):
                raise ValueError(f"{suffix} files are not read. Save it as CSV, Parquet or xlsx.")
            if self.dialect.sheet is not None and suffix not in _WORKBOOK_SUFFIXES:
                raise ValueError("a sheet was named, but only an xlsx workbook has sheets.")
            yield path
        except UnicodeError:
            raise ValueError(
                f"{path}: the file is not {self.dialect.encoding.removesuffix('-sig')} text. Name "
                "its encoding with --encoding (read_table's `encoding`); Excel writes cp1252, or "
                "utf-16 as Unicode Text."
            ) from None
        except (OSError, EOFError, pa.ArrowInvalid) as error:
            cause = "cannot be read" if getattr(error, "errno", None) else "is damaged or cut short"
            raise ValueError(f"{path}: the file {cause} ({str(error).strip()}).") from None
        except (ValueError, LookupError, csv.Error, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"{path}: {error}") from None


def to_pandas(table: Any) -> pd.DataFrame:
    """Convert a table of Arrow or polars. Long integers keep their digits, beside a null too."""
    frame = table.to_pandas()
    if isinstance(frame, pd.DataFrame) and hasattr(table, "__arrow_c_stream__"):
        floats = frame.select_dtypes("float64")
        for name in floats.columns[(floats.abs() >= 2**53).any()]:
            column = pa.table(table)[str(name)]
            if pa.types.is_integer(column.type):
                frame[name] = pd.array(column.to_pylist())
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    names = parquet.read_schema(path).names
    check_width(sum(not name.startswith("__index_level_") for name in names))
    frame = to_pandas(parquet.read_table(path))
    return frame.reset_index() if any(frame.index.names) else frame


def _column_names(header: list[str], positions: list[int]) -> list[Hashable]:
    names: list[Hashable] = [text or f"Unnamed: {at}" for text, at in zip(header, positions)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"these column names stand more than once: {repeated}. Rename them or, if the file "
            f"has no header, set {layout.HEADER_LINE} to 0."
        )
    return names
