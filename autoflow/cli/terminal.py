"""Prints the command line's messages, tables and errors."""

from __future__ import annotations

import io
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import typer
from rich.console import Console
from rich.table import Column, Table

# The library's messages name its Python arguments; here the flags stand for them.
_FLAGS = {
    "put it under 'ignore' in column_descriptions": "leave it out with --ignore",
    "put the column under 'cat' in column_descriptions": "use --describe cat=COLUMN",
    "'ignore' in column_descriptions": "--ignore",
    "'id' in column_descriptions": "--id",
    "column_descriptions": "--describe",
    "AutoFlowRegressor": "--task regression",
    "AutoFlowClassifier": "--task classification",
    "monotonic_cst": "--monotonic",
    "sample_weight": "--weight",
    "groups=": "--groups ",
    "pos_label=": "--pos-label ",
    "pass costs": "pass --costs",
    "set threshold_ after fit": "--threshold",
    "threshold_": "--threshold",
    "drift(X)": "autoflow drift",
    "refit(X, y)": "autoflow refit",
    "refit(history)": "autoflow refit",
    "`future`": "--future",
    "`series`": "--series",
    "`frequency`": "--frequency",
    "frequency=1": "--frequency 1",
    "trusted=True": "--trusted",
} | {
    name: "--" + name.lower().replace("_", "-")
    for name in (
        *("time_limit", "trial_time_limit", "max_trials", "n_jobs", "memory_limit"),
        *("max_ensemble_size", "max_predict_ms", "time_column", "pos_label", "start_from"),
        *("highR_nan_threshold", "highC_cat_threshold"),
    )
}
# An argument's name is not replaced within a longer word, a path, or a quoted name.
_ARGUMENT = re.compile(rf"(?<![\w'/])(?:{'|'.join(map(re.escape, _FLAGS))})(?!(?<=\w)[\w/])")
_PYTHON_ONLY = re.compile(r" \(read_table's `.*?`\)")
_PIPED_WIDTH = 1_000


def say(text: str, style: str | None = None, aside: bool = False) -> None:
    """Print a line. With `aside` it goes to stderr, so that the output can be piped."""
    Console(stderr=aside, soft_wrap=True).print(
        _printable(text), style=style, markup=False, highlight=False, emoji=False
    )


def show(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a table. When the output is piped, each row stays on one line."""
    table = Table(*(Column(_printable(name), overflow="fold") for name in header), box=None)
    for row in rows:
        table.add_row(*map(_printable, row))
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    Console(width=width, markup=False, highlight=False, emoji=False).print(table)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Print each error or warning as one line, and write redirected output as UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(
            f"Warning: {_one_line(message)}", "yellow", aside=True
        )  # type: ignore[assignment]
        try:
            yield
        except BrokenPipeError:
            sys.stdout = None  # The program that read the output has ended.
        except MemoryError:
            say("Error: memory ran out. Use fewer rows, columns or --n-jobs.", "red", aside=True)
            raise typer.Exit(1) from None
        except (ValueError, OSError) as error:
            say(f"Error: {_one_line(error)}", "red", aside=True)
            raise typer.Exit(1) from None


def check_output(path: Path, inputs: list[Path | None], suffixes: tuple[str, ...] = ()) -> None:
    """Refuse an output that cannot be written. Call it before the work, so that none is lost."""
    if suffixes and not path.name.lower().endswith(suffixes):
        raise ValueError(f"--output must end in one of {', '.join(suffixes)}; {path} does not.")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--output {path} must be a file in a folder that exists.")
    if any(other and other.exists() and path.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"--output {path} is an input of this command. Name another file.")
    TemporaryFile(dir=path.parent).close()


def _printable(value: Any) -> str:
    if value is None or value != value:
        return ""
    text = f"{value:.5g}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() else " " for char in text)


def _one_line(message: object) -> str:
    text = _PYTHON_ONLY.sub("", " ".join(str(message).split()))
    return _ARGUMENT.sub(lambda found: _FLAGS[found.group()], text)
