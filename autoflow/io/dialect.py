"""What the user has said about the way in which a file is written."""

from __future__ import annotations

from dataclasses import dataclass

from autoflow.io.numbers import DECIMAL_MARKS

# The header is looked for in this many rows at the top of a file.
TOP_ROWS = 200


@dataclass(frozen=True)
class Dialect:
    """The keyword arguments of `read_table`. Whatever is None is found from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header_line: int | None = None
    quotes: bool | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise ValueError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.sep not in (None, "\\t", "tab") and len(self.sep or "") != 1:
            raise ValueError(f"The separator is one character or 'tab', not {self.sep!r}.")
        if self.header_line not in (None, *range(TOP_ROWS)):
            raise ValueError(
                f"The header's line is a number from 1 to {TOP_ROWS - 1}, or 0 for a "
                f"file with no header; not {self.header_line!r}."
            )
