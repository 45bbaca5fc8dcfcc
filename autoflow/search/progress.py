"""Progress on stderr: a bar in a terminal or a notebook, and elsewhere a few plain lines."""

from __future__ import annotations

import math

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from autoflow.search.policy.state import State

_REDRAW_SECONDS = 0.5
_PLAIN_LINES = 4


class SearchProgress:
    def __init__(self, state: State, metric_name: str) -> None:
        self._state, self._metric_name = state, metric_name
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._now, self._drawn, self._lines = 0.0, -math.inf, 0
        self._bar: Progress | None = None
        if self._console.is_terminal or self._console.is_jupyter:
            columns = "AutoFlow", TaskProgressColumn(), BarColumn(20)
            text = TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                *columns,
                text,
                console=self._console,
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("", total=1)
            self._bar.start()

    def update(self, now: float) -> None:
        self._now, limits = now, self._state.context.limits
        ended = len(self._state.trials) - len(self._state.open)
        done = min(0.99, max(now / limits.time, ended / limits.trials))
        is_due = now - self._drawn > _REDRAW_SECONDS
        if is_due and (self._bar or int(done * _PLAIN_LINES) > self._lines):
            self._drawn, self._lines = now, int(done * _PLAIN_LINES)
            self._show(done, f"{now * (1 - done) / done:.0f} s left" if done else "starting")

    def close(self) -> None:
        self._show(1, f"{self._now:.0f} s")
        if self._bar:
            self._bar.stop()

    def _show(self, done: float, clock: str) -> None:
        trials, ranked = len(self._state.trials), self._state.ranked
        best = f", best {self._metric_name} {ranked[0].score:.5g}" if ranked else ""
        text = f"{clock}, {trials} {'trial' if trials == 1 else 'trials'}{best}"
        if self._bar:
            self._bar.update(self._task, completed=done, description=text, refresh=True)
        else:
            self._console.print(f"AutoFlow {done:.0%}: {text}", soft_wrap=True)
