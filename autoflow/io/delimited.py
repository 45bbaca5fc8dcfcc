"""Cuts a CSV or TSV file into a grid of cells."""

from __future__ import annotations

import csv
import io
import itertools
import re
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io import layout
from autoflow.io.dialect import TOP_ROWS, Dialect
from autoflow.io.grid import Cells, Grid

_SEPARATORS = ",;\t|"
# R's write.table puts spaces between cells, and quotes the names.
_QUOTED_NAMES = re.compile(r'"[^"\n]*"(?: "[^"\n]*")+\r?\n')
_TOP_CHARACTERS = 4_000_000
# Of a wide table, fewer than TOP_ROWS rows are looked at: this many, or these characters.
_ENOUGH_ROWS, _ENOUGH_CHARACTERS = 20, 100_000
_CHUNK_CELLS = 500_000
_NO_QUOTES = "--no-quotes (read_table's `quotes=False`)"
# One of these follows the file's last line. If it is no row of its own, a quoted cell is open.
_AFTER_LINE_END, _AFTER_NO_LINE_END = "\ufffe", "\uffff"
_CELL_LIMIT_LOCK = threading.RLock()


class _UnclosedQuote(ValueError):
    pass


def read_delimited(path: Path, dialect: Dialect, names: Collection[str]) -> tuple[Grid, str]:
    """Return the rows from the header on, and the separator. The header has all of `names`."""
    with _open(path, dialect) as stream:
        top = stream.read(_TOP_CHARACTERS)
    if "\0" in top:
        raise ValueError(
            "the file holds NUL characters. Remove them or, if it is Excel's Unicode Text, name "
            "utf-16 with --encoding (read_table's `encoding`)."
        )
    sep = "\t" if dialect.sep in ("\\t", "tab") else dialect.sep
    if top.startswith("sep=") and top[5:6] in ("\r", "\n"):  # Excel takes this line as a hint.
        sep, top = sep or top[4], top[5:]
    dialect = replace(dialect, sep=sep or _find_separator(top, dialect))
    rows, lines = _top_rows(top, dialect)
    first = layout.find_first_row(path, rows, lines, dialect.header_line, names)
    has_row_names = dialect.header_line != 0 and layout.has_row_names(rows[first:])
    is_tsv = dialect.sep == "\t"
    try:
        grid, stray_quote = _read_grid(path, dialect, first, layout.table_width(rows[first:]))
    except _UnclosedQuote as error:
        if not is_tsv or dialect.quotes:
            raise ValueError(f"{error}. Mend it, or read them as text with {_NO_QUOTES}.") from None
        stray_quote = str(error)
    # Most programs that write TSV quote nothing.
    if stray_quote and is_tsv:
        layout.warn_of_file(
            path,
            f"{stray_quote}, so quotation marks were read as text. "
            "--no-quotes or --quotes (read_table's `quotes`) settles it.",
        )
        return read_delimited(path, replace(dialect, quotes=False), names)
    if stray_quote:
        remedy = f"If they are rows, read quotation marks as text with {_NO_QUOTES}."
        layout.warn_of_file(path, f"{stray_quote}. {remedy}")
    if has_row_names:
        grid.positions[0] = np.roll(grid.positions[0], 1)
    return grid, str(dialect.sep)


def _open(path: Path, dialect: Dialect) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), encoding=dialect.encoding, newline="")


@contextmanager
def _csv_reader(lines: Iterable[str], dialect: Dialect) -> Iterator[Any]:
    """Give a reader for cells of any length. That limit is the process's, so it is put back."""
    quoting: Any = csv.QUOTE_NONE if dialect.quotes is False else csv.QUOTE_MINIMAL
    with _CELL_LIMIT_LOCK:
        limit = csv.field_size_limit(2**31 - 1)
        try:
            yield csv.reader(
                lines, delimiter=str(dialect.sep), skipinitialspace=True, quoting=quoting
            )
        finally:
            csv.field_size_limit(limit)


def _top_rows(top: str, dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the line that each starts on."""
    stream = io.StringIO(top, newline="")
    rows, lines = [], [1]
    enough_rows = _ENOUGH_ROWS + (dialect.header_line or 0)
    with _csv_reader(stream, dialect) as reader:
        for row in itertools.islice(reader, TOP_ROWS):
            rows.append(row)
            lines.append(reader.line_num + 1)
            if len(rows) >= enough_rows and stream.tell() > _ENOUGH_CHARACTERS:
                break
    return rows, lines[:-1]


def _find_separator(top: str, dialect: Dialect) -> str:
    """Return the one that cuts the most rows into the same number of cells."""
    if _QUOTED_NAMES.match(top):
        return " "
    above_header = max(0, (dialect.header_line or 0) - 1)
    scores = {}
    for sep in filter(top.__contains__, _SEPARATORS):
        rows, _ = _top_rows(top, replace(dialect, sep=sep))
        width, count = layout.usual_width(rows[above_header:])
        if width > 1:
            scores[sep] = (count, width)
    best = [sep for sep, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise ValueError(
            f"both {best[0]!r} and {best[1]!r} could be the separator. "
            "Say which with --sep (read_table's `sep`)."
        )
    return best[0] if best else ","


def _read_grid(path: Path, dialect: Dialect, first: int, width: int) -> tuple[Grid, str]:
    """Return the rows from position `first` on, and a remark if a stray quote joins some."""
    chunks: list[pa.DictionaryArray] = []
    pending: list[str] = []
    lengths = []
    with _open(path, dialect) as stream, _csv_reader(_with_end_mark(stream), dialect) as reader:
        list(itertools.islice(reader, first))
        lines, row = [reader.line_num + 1], []
        for row in reader:
            lengths.append(len(row))
            pending += row if len(row) == width else _fit_row(row, width, lines[-1])
            lines.append(reader.line_num + 1)
            if len(pending) >= _CHUNK_CELLS:
                chunks.append(pa.array(pending, pa.large_string()).dictionary_encode())
                pending = []
    if row not in ([_AFTER_LINE_END], [_AFTER_NO_LINE_END]):
        raise _UnclosedQuote(f"a quotation mark on line {lines[-2]} is never closed")
    chunks.append(pa.array(pending, pa.large_string()).dictionary_encode())
    texts = pa.concat_arrays([chunk.dictionary for chunk in chunks])
    starts = itertools.accumulate((len(chunk.dictionary) for chunk in chunks), initial=0)
    positions = np.concatenate([c.indices.to_numpy() + start for c, start in zip(chunks, starts)])
    grid = Grid(
        Cells(texts),
        positions.reshape(-1, width)[:-1],
        np.array(lines[:-2]),
        np.array(lengths[:-1]),
        is_cut=row == [_AFTER_NO_LINE_END],
    )
    return grid, _joined_rows(grid, texts, str(dialect.sep)) if dialect.quotes is None else ""


def _with_end_mark(lines: Iterable[str]) -> Iterator[str]:
    line = ""
    for line in lines:
        yield line
    yield _AFTER_LINE_END if line.endswith(("\n", "\r")) else _AFTER_NO_LINE_END


def _fit_row(row: list[str], width: int, line: int) -> list[str]:
    """Pad a short row with empty cells, and cut such cells off a long one."""
    is_still_quoted = row and row[-1][1:].endswith((_AFTER_LINE_END, _AFTER_NO_LINE_END))
    if any(map(str.strip, row[width:])) and not is_still_quoted:
        raise ValueError(
            f"the rows do not line up: line {line} has {len(row)} cells, and the others {width}. "
            "Mend that line, or name the separator with --sep (read_table's `sep`)."
        )
    return row[:width] + [""] * (width - len(row))


def _joined_rows(grid: Grid, untrimmed: pa.Array, sep: str) -> str:
    """Say so if every cell of several lines holds as many separators as that many rows would."""
    is_multiline = pc.match_substring(untrimmed, "\n").to_numpy(zero_copy_only=False)
    separators_per_row = grid.positions.shape[1] - 1
    if not is_multiline.any() or not separators_per_row:
        return ""
    texts = untrimmed.filter(is_multiline)
    line_ends, separators = (pc.count_substring(texts, sign).to_numpy() for sign in ("\n", sep))
    # The mark that closes the cell may stand in another column than the one that opened it.
    slack = np.where(line_ends > 1, separators_per_row - 1, 0)
    if (np.abs(separators - line_ends * separators_per_row) > slack).any():
        return ""
    line = grid.lines[is_multiline[grid.positions].any(axis=1).argmax()]
    return f"a quotation mark on line {line} joins {line_ends[0] + 1} lines that look like rows"
