"""Finds where the table starts among the first rows of a file."""

from __future__ import annotations

import itertools
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from autoflow.exceptions import DataWarning
from autoflow.io.limits import check_width

HEADER_LINE = "--header-line (read_table's `header_line`)"
NO_TABLE = "the file holds no table. It needs a header and at least one row."
_NUMBER_OR_DATE = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|\d+([-/.]\d+){2}([ T][\d:.]+)?")
# The first columns of a wide table suffice to tell a header from data.
_COMPARED_COLUMNS = 100

Rows = Sequence[Sequence[str]]


def warn_of_file(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", DataWarning, stacklevel=3)


def find_first_row(
    path: Path, rows: Rows, lines: Sequence[int], header_line: int | None, names: Collection[str]
) -> int:
    """Return the position of the header, or of the first row in a file that has none.

    `lines` has the line on which each row starts. `names` are known to stand in the header.
    """
    if header_line:
        if header_line not in lines or not rows[lines.index(header_line)]:
            raise ValueError(f"no row starts on line {header_line}, so no header does.")
        return lines.index(header_line)
    for position, row in enumerate(rows if names else []):
        if set(map(str.strip, row)).issuperset(names):
            return position
    first = _first_full_row(rows)
    if header_line == 0 or not _looks_like_data(rows[first:]):
        return first
    if first > 0 and has_row_names(rows[first - 1 :]):
        return first - 1
    warn_of_file(
        path,
        f"line {lines[first]} was taken for the header, but looks like data. {HEADER_LINE} "
        f"settles it: 0 if there is no header, or {lines[first]}.",
    )
    return first


def has_row_names(rows: Rows) -> bool:
    """Tell whether the first column has no cell in the header, as R's write.table saves it."""
    header, *below = rows
    width, _ = usual_width(below)
    full_rows = [row for row in below if len(row) == width]
    return (
        0 < len(header) == width - 1
        and all(map(str.strip, header))
        and len({row[0] for row in full_rows}) == len(full_rows)
        and any(row[-1].strip() for row in full_rows)
    )


def table_width(rows: Rows) -> int:
    """Return the number of columns of the table that starts with the first of `rows`."""
    width = max(usual_width(rows)[0], len(rows[0]))
    check_width(width)
    return width


def usual_width(rows: Rows) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    # Titles and notes are single cells, and in a short file they can outnumber the rows.
    if any(count > 1 for width, count in widths.items() if width > 1):
        del widths[1]
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _first_full_row(rows: Rows) -> int:
    """Return the position of the first row below any titles and notes."""
    width, _ = usual_width(rows)
    columns = zip(*(row for row in rows if len(row) == width))
    used = sum(any(map(str.strip, column)) for column in columns)
    for position, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        is_header_beside_index = used == 2 and filled == 1 and not row[0].strip()
        if len(row) >= used > 0 and (filled > used / 2 or is_header_beside_index):
            return position
    raise ValueError(NO_TABLE)


def _looks_like_data(rows: Rows) -> bool:
    """Tell whether the first row has cells like those below it, and no word above numbers."""
    first, *body = (row[:_COMPARED_COLUMNS] for row in rows)
    if [cell.strip() for cell in first[:2]] == ["0", "1"]:
        return False  # pandas names the columns of an array so.
    columns = itertools.zip_longest(*(row for row in body if row != first), fillvalue="")
    is_alike = False
    for cell, column in zip(map(str.strip, first), columns):
        below = list(filter(None, map(str.strip, column)))
        if not cell or not below:
            continue
        holds_numbers = sum(map(bool, map(_NUMBER_OR_DATE.fullmatch, below))) >= 0.9 * len(below)
        if holds_numbers and not _NUMBER_OR_DATE.fullmatch(cell):
            return False
        is_alike = is_alike or holds_numbers or cell in below
    return is_alike
