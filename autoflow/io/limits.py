"""The largest input that is accepted."""

from __future__ import annotations

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_CELL_LENGTH = 100_000


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Select or reduce the columns first."
        )


def check_cell_length(length: int, column: object) -> None:
    if length > MAX_CELL_LENGTH:
        raise ValueError(
            f"Column {column!r} has a cell of {length:,} characters; the limit is "
            f"{MAX_CELL_LENGTH:,}. Shorten the text or leave the column out."
        )
