"""The commands. Each imports what it needs, so that `--help` is quick."""

from __future__ import annotations

from typing import Annotated

import typer

from autoflow.cli import checking, fitting, updating, using

app = typer.Typer(
    help="Tabular AutoML whose search you can read, edit and draw.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from autoflow import __version__

        print(f"autoflow {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for _command in (
    fitting.fit,
    using.predict,
    checking.evaluate,
    checking.drift,
    updating.calibrate,
    updating.refit,
    using.leaderboard,
    using.explain,
    using.report,
    using.draw,
    using.export,
    fitting.space,
):
    app.command()(_command)
