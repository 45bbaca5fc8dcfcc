"""The one reader of table files: CSV, TSV, Parquet and xlsx."""

from __future__ import annotations

import csv
import os
import zipfile
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.manager.cells import warn_of_odd_cells
from autoflow.manager.limits import check_width
from autoflow.manager.numbers import DECIMAL_MARKS, NumberStyle, without_gaps
from autoflow.manager.sheets import Columns, Dialect, read_text, read_workbook
from autoflow.manager.styles import Reading, best_readings, rival

MEND_THE_CELLS = "Mend such cells."


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    header_line: int | None = None,
    quotes: bool | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV (plain, .gz or .bz2), Parquet or xlsx file.

    The separator, the decimal mark and the header's line are found from the file. Where it is
    ambiguous, a message names the argument that settles it. `header_line` counts from 1, and 0
    means that there is no header. With `quotes=False`, a quotation mark is text like any other.
    """
    return TableFile(path, Dialect(sep, decimal, encoding, header_line, quotes)).read()


class _Distinct(NamedTuple):
    """A column's distinct texts, without gaps, and each row's position among them or -1."""

    texts: pa.Array
    positions: np.ndarray

    @classmethod
    def of(cls, column: pa.Array) -> _Distinct:
        coded = without_gaps(column).dictionary_encode()
        return cls(coded.dictionary, coded.indices.fill_null(-1).to_numpy())

    def readings(self, kind: str | None, decimal: str | None) -> list[Reading]:
        counts = np.bincount(self.positions + 1, minlength=len(self.texts) + 1)[1:]
        marks = [decimal] if decimal else DECIMAL_MARKS
        found = best_readings(self.texts, counts, kind, marks, dates=False)
        return [reading for reading in found if isinstance(reading.style, NumberStyle)]

    def spread(self, numbers: np.ndarray) -> np.ndarray:
        return np.append(numbers, np.nan)[self.positions]


@dataclass(frozen=True)
class TableFile:
    """A file with what the user said of it. It is accepted wherever a path is."""

    path: str | os.PathLike[str]
    dialect: Dialect = field(default_factory=Dialect)

    def read(self, as_text: Collection[str] = ()) -> pd.DataFrame:
        """Columns that are all numbers become numbers, unless they are named in `as_text`."""
        with self._explained() as path:
            if _is_parquet(path):
                return _read_parquet(path)
            columns, sep = self._columns(path, ())
            distinct = {n: _Distinct.of(c) for n, c in columns.items() if str(n) not in as_text}
            found = {n: d.readings(None, self.dialect.decimal) for n, d in distinct.items()}
            mark = self._decimal_mark(found, sep, {})
            typed = {}
            for name, readings in found.items():
                if readings and not readings[0].style.unit:  # type: ignore[union-attr]
                    reading = _choose(name, distinct[name], readings, mark)
                    typed[name] = _as_numbers(distinct[name], reading.numbers)
            return _frame(columns, typed, sep, mark)

    def read_as(
        self, styles: Mapping[str, NumberStyle | None], decimals: Mapping[str, str]
    ) -> pd.DataFrame:
        """By what was found at fit: columns with a style are numbers, and all others stay text.

        `decimals` has the training file's decimal mark, under its separator.
        """
        with self._explained() as path:
            if _is_parquet(path):
                return _read_parquet(path)
            columns, sep = self._columns(path, styles)
            wanted = {name: style for name in columns if (style := styles.get(str(name)))}
            distinct = {name: _Distinct.of(columns[name]) for name in wanted}
            marks = [self.dialect.decimal] if self.dialect.decimal else DECIMAL_MARKS
            found = {n: _by_each_mark(d.texts, wanted[n].unit, marks) for n, d in distinct.items()}
            mark = self._decimal_mark(found, sep, decimals)
            typed = {}
            for name, style in wanted.items():
                # A column may have had decimal commas of its own at fit.
                own = style.decimal if style.decimal != "." and mark != "," and sep == "," else mark
                numbers = _choose(name, distinct[name], found[name], own).numbers
                if odd := distinct[name].texts.filter(np.isnan(numbers)).to_pylist():
                    warn_of_odd_cells(name, style, odd, MEND_THE_CELLS)
                typed[name] = distinct[name].spread(numbers)
            return _frame(columns, typed, sep, mark)

    def _columns(self, path: Path, names: Collection[str]) -> tuple[Columns, str]:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return read_workbook(path, self.dialect, names), ""
        return read_text(path, self.dialect, names)

    def _decimal_mark(
        self, found: Mapping[Hashable, list[Reading]], sep: str, known: Mapping[str, str]
    ) -> str | None:
        """The mark of the columns that read only one way, or the one that such files have."""
        if self.dialect.decimal or not sep:
            return self.dialect.decimal or "."
        certain = {_mark(readings[0]) for readings in found.values() if len(readings) == 1}
        return certain.pop() if len(certain) == 1 else {",": ".", **known}.get(sep)

    @contextmanager
    def _explained(self) -> Iterator[Path]:
        """Whatever goes wrong names the file."""
        path = Path(self.path)
        try:
            if not path.is_file():
                raise ValueError("there is no such file.")
            if (suffix := path.suffix.lower()) in (".xls", ".ods", ".zip", ".json"):
                raise ValueError(f"{suffix} files are not read. Save it as CSV, Parquet or xlsx.")
            yield path
        except UnicodeError:
            raise ValueError(
                f"{path}: the file is not {self.dialect.encoding.removesuffix('-sig')} text. Name "
                "its encoding with --encoding (read_table's `encoding`); Excel writes cp1252, or "
                "utf-16 as Unicode Text."
            ) from None
        except (ValueError, LookupError, OSError, EOFError, csv.Error, zipfile.BadZipFile) as error:
            raise ValueError(f"{path}: {error}") from None


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    names = parquet.read_schema(path).names
    check_width(sum(not name.startswith("__index_level_") for name in names))
    frame = pd.read_parquet(path)
    return frame.reset_index() if any(frame.index.names) else frame


def _mark(reading: Reading) -> str:
    assert isinstance(reading.style, NumberStyle)
    return reading.style.decimal


def _by_each_mark(texts: pa.Array, unit: str, marks: Collection[str]) -> list[Reading]:
    """A cell that reads in one way only is read so, whatever the cells around it are."""
    readings = [
        Reading(style, style.parse(texts)) for style in (NumberStyle(m, unit) for m in marks)
    ]
    unread = [np.isnan(reading.numbers) for reading in readings]
    fewest = min(map(np.sum, unread))
    return [
        reading._replace(numbers=np.where(gaps, other.numbers, reading.numbers))
        for reading, gaps, other in zip(readings, unread, readings[::-1])
        if gaps.sum() == fewest
    ]


def _choose(name: Hashable, column: _Distinct, found: list[Reading], mark: str | None) -> Reading:
    other = rival(found)
    if other and mark is None:
        example = column.texts[int(np.argmax(np.abs(other.numbers - found[0].numbers) > 0))].as_py()
        raise ValueError(
            f"in column {name!r}, {example!r} could have a decimal mark or a thousands mark. "
            "Name the decimal mark with --decimal (read_table's `decimal`)."
        )
    return next((reading for reading in found if _mark(reading) == mark), found[0])


def _as_numbers(column: _Distinct, numbers: np.ndarray) -> np.ndarray | None:
    """None for a column that stays text: odd cells are named later, if the column is used."""
    # Past 2**53 a float would change the digits of an id.
    is_long = pc.any(pc.match_substring_regex(column.texts, r"^\d{16,}$")).as_py()
    if is_long or np.isnan(numbers).any():
        return None
    values = column.spread(numbers)
    if not ((values == np.round(values)) & (np.abs(values) < 2**53)).all():
        return values
    is_boolean = pc.all(pc.match_substring_regex(column.texts, "(?i)^(true|false)$")).as_py()
    return values.astype(bool if is_boolean else np.int64)


def _frame(
    columns: Columns, typed: Mapping[Hashable, Any], sep: str, mark: str | None
) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            name: typed[name]
            if typed.get(name) is not None
            else pc.if_else(pc.equal(texts, ""), None, texts).to_pandas()
            for name, texts in columns.items()
        }
    )
    # For the columns that stay text, and for later files of the same kind.
    if mark and (sep, mark) not in ((",", "."), ("", ".")):
        frame.attrs = {"sep": sep, "decimal": mark}
    return frame
