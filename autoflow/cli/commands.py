"""The commands. Each imports what it needs, so that `--help` is quick."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import autoflow
from autoflow.cli.terminal import check_output, plain_messages, say, summarize

app = typer.Typer(
    help="Tabular AutoML whose search you can read, edit and draw.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


Train = Annotated[Path, typer.Argument(metavar="TRAIN", help="A CSV, TSV, Parquet or xlsx file.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `autoflow fit` saved.")]
Target = Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")]
TaskOption = Annotated[Task | None, typer.Option(help="By default inferred from the target.")]
Ids = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="COLUMN", help="Names the rows; copied to predictions."),
]
Ignored = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Is no feature. Repeat it, or list with commas."),
]
Space = Annotated[
    str,
    typer.Option(metavar="FILE", help="The space to search: a JSON or YAML file, auto or seed."),
]
Sep = Annotated[
    str | None, typer.Option(help="The file's separator, such as ';' or tab. By default found.")
]
Decimal = Annotated[
    str | None, typer.Option(help="The file's decimal mark, '.' or ','. By default found.")
]
Encoding = Annotated[
    str, typer.Option(help="The file's encoding, such as cp1252 or utf-16.", show_default="utf-8")
]


@app.command()
def fit(
    train: Train,
    target: Target,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="How long to search.")] = 60,
    output: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the model.")] = Path(
        "model.autoflow"
    ),
    metric: Annotated[
        str | None,
        typer.Option(
            help="A scikit-learn scorer, such as roc_auc or r2. By default log loss or RMSE."
        ),
    ] = None,
    task: TaskOption = None,
    ids: Ids = None,
    ignore: Ignored = None,
    space: Space = "auto",
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keeps the search, so that the same command resumes it."),
    ] = None,
    max_trials: Annotated[int | None, typer.Option(help="Stop after so many trials.")] = None,
    trial_time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Kill a trial that runs longer.")
    ] = None,
    n_jobs: Annotated[int, typer.Option(help="Cores to use; -1 is all.")] = -1,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Search for a model of one column, and save it."""
    with plain_messages():
        check_output(output, [train, Path(space)])
        frame = autoflow.read_table(train, sep=sep, decimal=decimal, encoding=encoding)
        kind = (
            autoflow.AutoFlowClassifier
            if _task(frame, target, task) == Task.classification
            else autoflow.AutoFlowRegressor
        )
        limits: dict[str, Any] = {
            "time_limit": time_limit,
            "max_trials": max_trials,
            "trial_time_limit": trial_time_limit,
        }
        model = kind(space, **limits, metric=metric, n_jobs=n_jobs, store=store)
        model.fit(frame, target, column_descriptions=_descriptions(frame, ids, ignore))
        model.save(output)
        summarize(model, output)


@app.command()
def predict(
    model: Model,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to predict.")],
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        typer.Option(metavar="COVERAGE", help="Add bounds that hold this share, such as 0.9."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="CSV, TSV, Parquet or xlsx. By default, CSV is printed."),
    ] = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Predict each row of a table, in order."""
    from autoflow.cli.predictions import SUFFIXES, prediction_table, write_table

    with plain_messages():
        if output:
            check_output(output, [model, table], SUFFIXES)
        loaded = autoflow.load(model)
        frame = autoflow.read_table(table, sep=sep, decimal=decimal, encoding=encoding)
        write_table(prediction_table(loaded, frame, proba, interval), output)
        if output:
            say(f"Wrote {len(frame):,} predictions to {output}.")


@app.command()
def space(
    train: Train,
    target: Target,
    task: TaskOption = None,
    ids: Ids = None,
    ignore: Ignored = None,
    space: Space = "auto",
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8-sig",
) -> None:
    """Print the space as YAML, to edit and pass to `fit --space`."""
    from hdl.files import to_yaml

    with plain_messages():
        frame = autoflow.read_table(train, sep=sep, decimal=decimal, encoding=encoding)
        manager = autoflow.DataManager(
            frame, target, _descriptions(frame, ids, ignore), task=_task(frame, target, task)
        )
        print(to_yaml(autoflow.HDL_Constructor(space).build(manager).to_dict()), end="")


@app.command()
def draw(
    model: Model,
    output: Annotated[Path, typer.Option(metavar="FILE", help="An .svg, .png, .pdf or .dot file.")],
    space: Annotated[
        bool, typer.Option("--space", help="Draw the space that was searched.")
    ] = False,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Draw the ensemble.")] = False,
) -> None:
    """Draw the best workflow."""
    with plain_messages():
        if space and ensemble:
            raise ValueError("--space and --ensemble are two pictures. Give one.")
        check_output(output, [model], (".svg", ".png", ".pdf", ".dot"))
        loaded = autoflow.load(model)
        (
            loaded.workflow_space_ if space else loaded if ensemble else loaded.best_workflow_
        ).draw().save(output)
        say(f"Wrote {output}.")


@app.command()
def report(
    model: Model,
    output: Annotated[Path, typer.Option(metavar="FILE", help="An .html file.")] = Path(
        "report.html"
    ),
) -> None:
    """Write a report that opens offline in a browser."""
    with plain_messages():
        check_output(output, [model], (".html", ".htm"))
        autoflow.load(model).report(output)
        say(f"Wrote {output}.")


def _task(frame: Any, target: str, given: Task | None) -> str:
    from autoflow.manager.frames import column_or_values
    from autoflow.manager.target import infer_task

    values = column_or_values(frame, target, "--target")[0]
    if given:
        return given.value
    task = infer_task(values)
    say(
        f"Inferred {task}: {target!r} has {values.nunique():,} distinct values. "
        "--task overrides this.",
        aside=True,
    )
    return task


def _descriptions(
    frame: Any, ids: list[str] | None, ignored: list[str] | None
) -> dict[str, list[str]]:
    def names(given: list[str] | None) -> list[str]:
        return [
            name for text in given or [] for name in ([text] if text in frame else text.split(","))
        ]

    return {"id": names(ids), "ignore": names(ignored)}
