"""The one reader of table files: CSV, TSV, Parquet and xlsx."""

from __future__ import annotations

import csv
import io
import os
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.manager import layout
from autoflow.manager.limits import check_cell_length
from autoflow.manager.numbers import readings, without_gaps

_SAMPLE_CHARACTERS = 4_000_000
_CHUNK_CELLS = 2_000_000
_TOTALS = {"total", "totals", "grand total", "sum"}


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a CSV or TSV (plain, .gz or .bz2), Parquet or xlsx file.

    The separator, the decimal mark and the header's row are found from the file. Where it is
    ambiguous, the error names the argument that settles it.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and len(sep) != 1:
        raise ValueError(f"The separator is one character or 'tab', not {sep!r}.")
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file.")
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if suffix in (".xls", ".ods", ".zip", ".json"):
            raise ValueError(f"{suffix} files are not read. Save it as CSV, Parquet or xlsx.")
        if suffix in (".xlsx", ".xlsm"):
            return _to_frame(_read_sheet(path), decimal, ".")
        cells, sep = _read_text(path, sep, encoding)
        return _to_frame(cells, decimal, "." if sep == "," else None)
    except UnicodeError:
        raise ValueError(
            f"{path}: the file is not {encoding.removesuffix('-sig')} text. Name its encoding with "
            "--encoding (read_table's `encoding`); Excel writes cp1252, or utf-16 as Unicode Text."
        ) from None
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path}: the rows do not line up ({str(error).split('C error: ')[-1].strip()}). Mend "
            "that line, or name the separator with --sep (read_table's `sep`)."
        ) from None
    except (ValueError, LookupError, OSError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_parquet(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path)
    return frame.reset_index() if any(frame.index.names) else frame


def _read_text(path: Path, sep: str | None, encoding: str) -> tuple[list[pa.Array], str]:
    with io.TextIOWrapper(pa.input_stream(path), encoding=encoding, newline="") as stream:
        sample = stream.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise UnicodeError
    if sample.startswith("sep=") and sample[5:6] in "\r\n":  # Excel's hint
        sep, sample = sep or sample[4], sample[5:]
    sep = sep or layout.find_separator(sample)
    header, width = layout.find_header(layout.split_rows(sample, sep))
    options: dict[str, Any] = {"dtype": object, "na_filter": False, "skipinitialspace": True}
    options |= {"header": None, "names": range(width), "chunksize": 2 + _CHUNK_CELLS // width}
    with pd.read_csv(path, sep=sep, encoding=encoding, skiprows=header, **options) as chunks:
        parts = [[pa.array(cells, pa.large_string()) for _, cells in c.items()] for c in chunks]
    return [pa.concat_arrays(list(column)) for column in zip(*parts)], sep


def _read_sheet(path: Path) -> list[pa.Array]:
    book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    sheets = {name: sheet for name, sheet in book.items() if len(sheet)}
    if not sheets:
        raise ValueError("the workbook is empty.")
    name = max(sheets, key=lambda name: sheets[name].size)
    if len(sheets) > 1:
        warnings.warn(f"{path} has several sheets. The largest, {name!r}, was read.", stacklevel=3)
    cells = sheets[name].fillna("").map(str).to_numpy(object)
    header, _ = layout.find_header(cells[: layout.SAMPLE_ROWS].tolist())
    return [pa.array(column, pa.large_string()) for column in cells[header:].T]


def _to_frame(cells: Sequence[pa.Array], decimal: str | None, usual: str | None) -> pd.DataFrame:
    """`cells` are columns of text, header first. `usual` is the decimal mark of such files."""
    trimmed = [pc.utf8_trim_whitespace(column) for column in cells]
    named = [
        (column[0].as_py() or f"Unnamed: {at}", column[1:])
        for at, column in enumerate(trimmed)
        if pc.any(pc.not_equal(column, "")).as_py()
    ]
    names = [name for name, _ in named]
    if twice := [name for name, count in pd.Series(names).value_counts().items() if count > 1]:
        raise ValueError(f"these column names stand more than once: {twice}. Rename them.")
    for name, column in named:
        check_cell_length(pc.max(pc.utf8_length(column)).as_py() or 0, name)
    kept = _data_rows(named)
    columns = {name: column.filter(kept) for name, column in named}
    numbers = _numeric_columns(columns, decimal, usual)
    return pd.DataFrame({name: _typed(texts, numbers.get(name)) for name, texts in columns.items()})


def _data_rows(named: Sequence[tuple[str, pa.Array]]) -> np.ndarray:
    """Leaves out empty rows and repeats of the header; refuses a closing total or note."""
    filled = np.sum([pc.not_equal(column, "") for _, column in named], axis=0)
    repeats = np.all([pc.equal(column, name) for name, column in named], axis=0)
    kept = (filled > 0) & ~(repeats & (len(named) > 1))
    if kept.sum() > 1:
        *others, last = np.flatnonzero(kept)
        first_cell = named[0][1][int(last)].as_py()
        is_total = first_cell.lower().rstrip(":") in _TOTALS
        is_no_id = " " in first_cell or (first_cell and not any(map(str.isalnum, first_cell)))
        is_note = filled[last] == 1 and is_no_id and filled[others].min() > 2
        if (is_total or is_note) and pc.sum(pc.equal(named[0][1], first_cell)).as_py() == 1:
            raise ValueError(
                f"the last row, {first_cell[:60]!r}, looks like a total or a note, not data. "
                "Delete it."
            )
    return kept


def _numeric_columns(
    columns: dict[str, pa.Array], decimal: str | None, usual: str | None
) -> dict[str, np.ndarray]:
    """A column that reads two ways, such as "1.234", follows the columns that read only one."""
    found = {}
    for name, texts in columns.items():
        marked = pc.any(pc.match_substring_regex(texts, "[.,]")).as_py()
        styles = readings(without_gaps(texts), decimal or (".," if marked else "."))
        found[name] = (marked, {s.decimal: numbers for s, numbers in styles if not s.unit})
    certain = {
        mark for marked, ways in found.values() if marked and len(ways) == 1 for mark in ways
    }
    mark = certain.pop() if len(certain) == 1 else usual
    result = {}
    for name, (_, ways) in found.items():
        if len(ways) > 1 and mark is None:
            texts = columns[name]
            example = texts.filter(pc.match_substring_regex(texts, r"\d[.,]"))[0].as_py()
            raise ValueError(
                f"in column {name!r}, {example!r} could have a decimal mark or a thousands mark. "
                "Name the decimal mark with --decimal (read_table's `decimal`)."
            )
        if ways:
            result[name] = ways[mark or "."] if len(ways) > 1 else next(iter(ways.values()))
    return result


def _typed(texts: pa.Array, numbers: np.ndarray | None) -> Any:
    if (
        numbers is not None
        and pc.all(pc.match_substring_regex(texts, "(?i)^(true|false)$")).as_py()
    ):
        return numbers.astype(bool)
    # Past 2**53 a float would change the digits of an id.
    if numbers is None or pc.any(pc.match_substring_regex(texts, r"^\d{16,}$")).as_py():
        return pc.if_else(pc.equal(texts, ""), None, texts).to_pandas()
    is_whole = bool(((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all())
    return numbers.astype(np.int64) if is_whole else numbers
