"""A progress bar for explanations that take a while."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

_MIN_ROWS = 50
_PLAIN_LINES = 4


@contextmanager
def progress(rows: int, verbose: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished rows. With no terminal, a few lines are printed."""
    if not verbose or rows < _MIN_ROWS:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, highlight=False)
    is_live = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, done = bar.add_task(f"Explaining {rows:,} rows", total=rows), 0

    def advance(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        bar.advance(task, count)
        if not is_live and done * _PLAIN_LINES // rows > before * _PLAIN_LINES // rows:
            console.print(f"Explained {done:,} of {rows:,} rows ({done / rows:.0%})")

    with bar if is_live else nullcontext():
        yield advance
