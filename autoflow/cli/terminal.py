"""What the command line says, and how it fails."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.table import Table

# The library's messages name its Python arguments; here the flags stand for them.
_FLAGS = {
    "put it under 'ignore' in column_descriptions": "leave it out with --ignore",
    "'ignore' in column_descriptions": "--ignore",
    "'id' in column_descriptions": "--id",
    "AutoFlowRegressor": "--task regression",
    "AutoFlowClassifier": "--task classification",
    "trial_time_limit": "--trial-time-limit",
    "time_limit": "--time-limit",
    "max_trials": "--max-trials",
    "n_jobs": "--n-jobs",
    " (read_table's `sep`)": "",
    " (read_table's `decimal`)": "",
    " (read_table's `encoding`)": "",
}


def say(text: str, style: str | None = None, aside: bool = False) -> None:
    """What is said `aside` goes to stderr, so that output can be piped."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    Console(stderr=aside, soft_wrap=True).print(
        printable, style=style, markup=False, highlight=False, emoji=False
    )


@contextmanager
def plain_messages() -> Iterator[None]:
    """A mistake or a warning is one line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(
            f"Warning: {_one_line(message)}", "yellow", aside=True
        )  # type: ignore[assignment]
        try:
            yield
        except BrokenPipeError:
            sys.stdout = None  # whoever read the output has had enough
        except (ValueError, OSError) as error:
            say(f"Error: {_one_line(error)}", "red", aside=True)
            raise typer.Exit(1) from None


def check_output(path: Path, inputs: list[Path | None], suffixes: tuple[str, ...] = ()) -> None:
    """Before the work, so that none is lost."""
    if suffixes and not path.name.lower().endswith(suffixes):
        raise ValueError(f"--output must end in one of {', '.join(suffixes)}; {path} does not.")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"--output {path} must be a file in a folder that exists.")
    if any(other and other.exists() and path.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"--output {path} is an input of this command. Name another file.")
    from tempfile import TemporaryFile

    TemporaryFile(dir=path.parent).close()


def summarize(model: Any, output: Path) -> None:
    record, board = model._searched, model.leaderboard_
    evidence, failed = record.evidence, int(board.error.notna().sum())
    table = Table("weight", "learner", "trial", evidence.metric, box=None)
    for row in board[board.weight > 0].sort_values("weight", ascending=False).itertuples():
        table.add_row(
            f"{row.weight:.0%}",
            row.learner,
            str(row.trial),
            f"{record.trials[row.trial].partial_score:.5g}",
        )
    say(f"The model, from {len(board)} trials{f' ({failed} failed)' if failed else ''}:", "bold")
    Console(markup=False).print(table)
    say(
        f"{evidence.metric} out of fold (higher is better): {evidence.score:.5g}; "
        f"naive baseline: {evidence.baseline:.5g}"
    )
    for row in (
        model.data_manager_.describe()
        .query("why.str.startswith('set aside')", engine="python")
        .head(10)
        .itertuples()
    ):
        say(f"Column {row.column!r} is {row.why}.")
    say(f"Saved {output}. Next: autoflow report {output} --output report.html")


def _one_line(message: object) -> str:
    text = " ".join(str(message).split())
    for argument, flag in _FLAGS.items():
        text = text.replace(argument, flag)
    return text
