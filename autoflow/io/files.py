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

from autoflow.io.limits import check_width
from autoflow.io.sheets import Columns, Dialect, read_text, read_workbook
from autoflow.manager.cells import warn_of_odd_cells
from autoflow.manager.numbers import DECIMAL_MARKS, NumberStyle, without_gaps
from autoflow.manager.styles import Reading, best_readings, rival

MEND_THE_CELLS = "Mend such cells."
# By separator. With any other, both marks are common.
_USUAL_MARKS = {",": ".", "": "."}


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

    The separator, the decimal mark and the header's line are found from the file. Where it is
    ambiguous, a message names the argument that settles it. `header_line` counts from 1, and 0
    means that there is no header. With `quotes=False`, a quotation mark is text like any other.
    """
    return TableFile(path, Dialect(sep, decimal, encoding, header_line, quotes, sheet)).read()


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
            # A column that reads two ways, such as "1.234", follows those that read only one.
            certain = {_mark(readings[0]) for readings in found.values() if len(readings) == 1}
            mark = certain.pop() if len(certain) == 1 else _USUAL_MARKS.get(sep)
            mark = self.dialect.decimal or (mark if sep else ".")
            typed = {}
            for name, readings in found.items():
                if readings and readings[0].style == NumberStyle(_mark(readings[0])):
                    reading = _choose(name, distinct[name], readings, mark)
                    typed[name] = _as_numbers(distinct[name], reading.numbers)
            return _frame(columns, typed, sep, mark)

    def read_as(
        self,
        styles: Mapping[str, NumberStyle | None],
        decimals: Mapping[str, str],
        own_marks: Collection[str],
    ) -> pd.DataFrame:
        """By what was found at fit: columns with a style are numbers, and all others stay text.

        `decimals` has the training file's decimal mark, under its separator. The columns in
        `own_marks` did not share it. Other cells may put the mark in doubt, but never change it.
        """
        with self._explained() as path:
            if _is_parquet(path):
                return _read_parquet(path)
            columns, sep = self._columns(path, styles)
            wanted = {name: style for name in columns if (style := styles.get(str(name)))}
            distinct = {name: _Distinct.of(columns[name]) for name in wanted}
            found = {name: _by_each_mark(distinct[name], wanted[name].unit) for name in wanted}
            shown = sum(lead for name, (_, lead) in found.items() if name not in own_marks)
            mark = self.dialect.decimal or _unless_denied(
                {**_USUAL_MARKS, **decimals}.get(sep), shown
            )
            typed = {}
            for name, (readings, lead) in found.items():
                own = wanted[name].decimal if name in own_marks else mark
                chosen = self.dialect.decimal or (own and _unless_denied(own, lead))
                numbers = _choose(name, distinct[name], readings, chosen).numbers
                if odd := distinct[name].texts.filter(np.isnan(numbers)).to_pylist():
                    warn_of_odd_cells(name, wanted[name], odd, MEND_THE_CELLS)
                typed[name] = distinct[name].spread(numbers)
            return _frame(columns, typed, sep, mark)

    def _columns(self, path: Path, names: Collection[str]) -> tuple[Columns, str]:
        """With the separator, which is "" for a workbook."""
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return read_workbook(path, self.dialect, names), ""
        return read_text(path, self.dialect, names)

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


def _by_each_mark(column: _Distinct, unit: str) -> tuple[list[Reading], int]:
    """Both readings, and how many more values the point reads than the comma.

    A cell that reads in one way only is read so in both, whatever the cells around it are.
    """
    styles = [NumberStyle(mark, unit) for mark in DECIMAL_MARKS]
    point, comma = (style.parse(column.texts) for style in styles)
    numbers = np.where(np.isnan(point), comma, point), np.where(np.isnan(comma), point, comma)
    return list(map(Reading, styles, numbers)), int(np.isnan(comma).sum() - np.isnan(point).sum())


def _unless_denied(expected: str | None, lead_of_point: int) -> str | None:
    """The mark that is expected or that the cells show; None if there is none, or they differ."""
    shown = "." if lead_of_point > 0 else "," if lead_of_point < 0 else None
    return None if expected and shown and expected != shown else expected or shown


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
    if mark and mark != _USUAL_MARKS.get(sep):
        frame.attrs = {"sep": sep, "decimal": mark}
    return frame
