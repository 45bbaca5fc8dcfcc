"""Finds the table within a file's rows: its separator and its header."""

from __future__ import annotations

import csv
import io
import itertools
from collections import Counter
from collections.abc import Sequence

from autoflow.manager.limits import MAX_CELL_LENGTH, check_width

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 200

Rows = Sequence[Sequence[str]]


def split_rows(sample: str, sep: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=sep, skipinitialspace=True)
    return list(itertools.islice(reader, SAMPLE_ROWS))


def find_separator(sample: str) -> str:
    """The one that cuts the most rows into the same number of cells."""
    fits = {}
    for sep in SEPARATORS:
        try:
            fits[sep] = _usual_width(split_rows(sample, sep))
        except csv.Error:  # a cell too long for the csv module: not this separator
            continue
    if not fits:
        raise ValueError(
            f"a cell is longer than the limit of {MAX_CELL_LENGTH:,} characters, "
            "or a quotation mark is never closed."
        )
    scores = {sep: (rows, width) for sep, (width, rows) in fits.items() if width > 1}
    best = [sep for sep in scores if scores[sep] == max(scores.values())]
    if len(best) > 1:
        raise ValueError(
            f"both {best[0]!r} and {best[1]!r} could be the separator. "
            "Say which with --sep (read_table's `sep`)."
        )
    return best[0] if best else ","


def find_header(rows: Rows) -> tuple[int, int]:
    """The header's position, below any titles and notes, and the table's width."""
    width, _ = _usual_width(rows)
    check_width(width)
    used = len(
        {at for row in rows if len(row) == width for at, cell in enumerate(row) if cell.strip()}
    )
    for position, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        is_index_header = used == 2 and filled == 1 and not row[0].strip()
        if len(row) >= used > 0 and (filled > used / 2 or is_index_header):
            return position, max(width, len(row))
    raise ValueError("the file holds no table. It needs a header and at least one row.")


def _usual_width(rows: Rows) -> tuple[int, int]:
    """The most common number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    # Titles and notes are single cells, and in a short file they can outnumber the rows.
    if max((count for width, count in widths.items() if width > 1), default=0) > 1:
        del widths[1]
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
