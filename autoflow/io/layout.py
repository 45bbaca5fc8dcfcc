"""Finds the table within a file's rows: its separator and its header."""

from __future__ import annotations

import csv
import io
import itertools
import re
import threading
from collections import Counter
from collections.abc import Collection, Sequence

from autoflow.io.limits import check_width

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|\d+([-/.]\d+){2}([ T][\d:.]+)?")
_FIELD_LIMIT = threading.Lock()

Rows = Sequence[Sequence[str]]


def split_rows(sample: str, sep: str, quoting: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line that each starts on."""
    lines = io.StringIO(sample, newline="")
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, quoting=quoting)  # type: ignore[arg-type]
    rows, starts = [], [1]
    # The csv module's limit on a cell's length is the whole process's, so it is put back.
    with _FIELD_LIMIT:
        limit = csv.field_size_limit(max(len(sample), csv.field_size_limit()))
        try:
            for row in itertools.islice(reader, SAMPLE_ROWS):
                rows.append(row)
                starts.append(reader.line_num + 1)
        finally:
            csv.field_size_limit(limit)
    return rows, starts[:-1]


def find_separator(sample: str, quoting: int, skipped: int) -> str:
    """The one that cuts the most rows into the same number of cells."""
    fits = {sep: _usual_width(split_rows(sample, sep, quoting)[0][skipped:]) for sep in SEPARATORS}
    scores = {sep: (rows, width) for sep, (width, rows) in fits.items() if width > 1}
    best = [sep for sep in scores if scores[sep] == max(scores.values())]
    if len(best) > 1:
        raise ValueError(
            f"both {best[0]!r} and {best[1]!r} could be the separator. "
            "Say which with --sep (read_table's `sep`)."
        )
    return best[0] if best else ","


def table_width(rows: Rows) -> int:
    """Of the table that starts with the first of `rows`."""
    width = max(_usual_width(rows)[0], len(rows[0]))
    check_width(width)
    return width


def find_header(rows: Rows, names: Collection[str]) -> int:
    """The header's position: the row with the `names`, or the first below any titles and notes."""
    for position, row in enumerate(rows if names else []):
        if set(map(str.strip, row)).issuperset(names):
            return position
    width, _ = _usual_width(rows)
    used = len(
        {at for row in rows if len(row) == width for at, cell in enumerate(row) if cell.strip()}
    )
    for position, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        is_index_header = used == 2 and filled == 1 and not row[0].strip()
        if len(row) >= used > 0 and (filled > used / 2 or is_index_header):
            return position
    raise ValueError("the file holds no table. It needs a header and at least one row.")


def header_looks_like_data(rows: Rows) -> bool:
    """Some cells of the first row are like those below them, and none is a word above numbers."""
    header, *body = rows
    if [cell.strip() for cell in header[:2]] == ["0", "1"]:
        return False  # as pandas names the columns of an array
    alike = False
    for cell, below in _with_cells_below(header, [row for row in body if row != header]):
        if _are_numbers(below) and not _NUMBER.fullmatch(cell):
            return False
        alike = alike or _are_numbers(below) or cell in below
    return alike


def has_second_header(rows: Rows) -> bool:
    """The second row has words above most of the columns of numbers."""
    if len(rows) < 5 or rows[0] == rows[1]:
        return False
    cells = [cell for cell, below in _with_cells_below(rows[1], rows[2:]) if _are_numbers(below)]
    words = {cell for cell in cells if not _NUMBER.fullmatch(cell)}
    return len(words) > max(1, len(cells) / 2)


def _with_cells_below(row: Sequence[str], below: Rows) -> list[tuple[str, list[str]]]:
    columns = itertools.zip_longest(*below, fillvalue="")
    pairs = zip(map(str.strip, row), columns)
    return [(cell, list(filter(None, map(str.strip, column)))) for cell, column in pairs if cell]


def _are_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and sum(map(bool, map(_NUMBER.fullmatch, cells))) >= 0.9 * len(cells)


def _usual_width(rows: Rows) -> tuple[int, int]:
    """The most common number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    # Titles and notes are single cells, and in a short file they can outnumber the rows.
    if max((count for width, count in widths.items() if width > 1), default=0) > 1:
        del widths[1]
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
