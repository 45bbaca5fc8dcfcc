"""The commands that ask a saved model for predictions, reasons and files."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import autoflow
from autoflow.cli import forecasts, options, targets
from autoflow.cli.terminal import check_output, plain_messages, say, show


@options.with_file_flags
def predict(
    model: options.Model,
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="The rows, or a forecast's history.")
    ],
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        typer.Option(metavar="COVERAGE", help="Add bounds that hold this share, such as 0.9."),
    ] = None,
    future: forecasts.Future = None,
    quantiles: forecasts.Quantiles = None,
    by: forecasts.Totals = None,
    output: options.TableOutput = None,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Predict each row of a table, in order, or forecast the series in it."""
    from autoflow.cli.predictions import prediction_table
    from autoflow.io.writing import SUFFIXES, write_table

    with plain_messages():
        if output:
            check_output(output, [model, table, future], SUFFIXES)
        loaded = autoflow.load(model, trusted=trusted)
        if forecasts.is_forecaster(loaded):
            unused: dict[str, Any] = {"--proba": proba, "--interval": interval}
            forecasts.refuse_flags("is not for a forecast. See --quantiles", unused)
            ahead = future and flags.file(future)
            predictions = forecasts.predict(loaded, flags.file(table), ahead, quantiles, by)
        else:
            unused = {"--future": future, "--quantiles": quantiles, "--by": by}
            forecasts.refuse_flags("is for a model that was fitted with --horizon", unused)
            predictions = prediction_table(loaded, flags.rows_for(loaded, table), proba, interval)
        write_table(predictions, output)
        if output:
            say(f"Wrote {len(predictions):,} predictions to {output}.")


def leaderboard(
    model: options.Model,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only so many of the best trials.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write all its columns as CSV, TSV, Parquet or xlsx."),
    ] = None,
    trusted: options.Trusted = False,
) -> None:
    """List the trials, best first."""
    from autoflow.io.writing import SUFFIXES, write_table

    with plain_messages():
        if output:
            check_output(output, [model], SUFFIXES)
        board = autoflow.load(model, trusted=trusted).leaderboard_[:top]
        if output:
            write_table(board.assign(parameters=board.parameters.map(str)), output)
            say(f"Wrote {len(board):,} trials to {output}.")
        else:
            columns = ["trial", "score", "weight", "learner", "status", "folds", "fit_time"]
            columns += ["error"] if board.error.notna().any() else []
            show(columns, board[columns].itertuples(index=False))


@options.with_file_flags
def explain(
    model: options.Model,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to explain.")],
    label: Annotated[
        str | None,
        typer.Option("--label", metavar="LABEL", help="The class whose probability is explained."),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Name only the N columns that raise it the most."),
    ] = None,
    background: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="The rows to compare with. By default typical ones."),
    ] = None,
    output: options.TableOutput = None,
    quiet: options.Quiet = False,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Give each column's contribution to each row's prediction."""
    from autoflow.cli.predictions import contribution_table
    from autoflow.io.writing import SUFFIXES, write_table

    with plain_messages():
        if output:
            check_output(output, [model, table, background], SUFFIXES)
        loaded = autoflow.load(model, trusted=trusted).set_params(verbose=0 if quiet else 1)
        forecasts.refuse_forecaster(loaded, "explanations")
        frame = flags.rows_for(loaded, table)
        others = flags.rows_for(loaded, background) if background else None
        write_table(contribution_table(loaded, frame, label, others, reasons), output)
        if output and not quiet:
            say(f"Wrote the contributions of {len(frame):,} rows to {output}.")


def export(
    model: options.Model,
    output: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="The model as .onnx, its best workflow as .py, or its features as .sql.",
        ),
    ],
    trusted: options.Trusted = False,
) -> None:
    """Write the model as one ONNX file, its best workflow as Python, or its features as SQL."""
    from hdl.writing import write_text

    with plain_messages():
        check_output(output, [model], (".onnx", ".py", ".sql"))
        loaded = autoflow.load(model, trusted=trusted)
        forecasts.refuse_forecaster(loaded, "export")
        if output.name.lower().endswith(".onnx"):
            loaded.to_onnx(output)
        elif output.name.lower().endswith(".sql"):
            write_text(output, loaded.to_sql() + "\n")
        elif targets.has_several(loaded):
            raise ValueError(
                "A .py file holds the workflow of one target, and this model has several. Export "
                "it as .onnx, or in Python call model.for_target(name).best_workflow_.to_code()."
            )
        else:
            write_text(output, loaded.best_workflow_.to_code())
        say(f"Wrote {output}.")


def draw(
    model: options.Model,
    output: Annotated[Path, typer.Option(metavar="FILE", help="An .svg, .png, .pdf or .dot file.")],
    space: Annotated[
        bool, typer.Option("--space", help="Draw the space that was searched.")
    ] = False,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Draw the ensemble.")] = False,
    trusted: options.Trusted = False,
) -> None:
    """Draw the best workflow."""
    with plain_messages():
        if space and ensemble:
            raise ValueError("--space and --ensemble are two pictures. Give one.")
        check_output(output, [model], (".svg", ".png", ".pdf", ".dot"))
        loaded = autoflow.load(model, trusted=trusted)
        ensemble = ensemble or forecasts.is_forecaster(loaded)
        ensemble = ensemble or targets.has_several(loaded)
        drawn = loaded.workflow_space_ if space else loaded if ensemble else loaded.best_workflow_
        drawn.draw().save(output)
        say(f"Wrote {output}.")


@options.with_file_flags
def report(
    model: options.Model,
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="Held-out rows, to add their scores and drift."),
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="An .html file.")] = Path(
        "report.html"
    ),
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Add a line for each value of this column of TABLE."),
    ] = None,
    target: options.RenamedTarget = None,
    weight: options.RenamedWeight = None,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Write a report that opens offline in a browser."""
    with plain_messages():
        check_output(output, [model, table], (".html", ".htm"))
        loaded = autoflow.load(model, trusted=trusted)
        if forecasts.is_forecaster(loaded):
            if by or target or weight:
                raise ValueError("A forecaster's report takes no --by, --target or --weight.")
            loaded.report(output, table and flags.file(table))
        elif table:
            frame = flags.rows_for(loaded, table)
            segments = options.split_names(by, frame.columns) if by else None
            y = targets.names_in(target, frame.columns)
            loaded.report(output, frame, y, by=segments, sample_weight=weight)
        elif by or target or weight:
            raise ValueError("--by, --target and --weight name columns of a TABLE. Give one.")
        else:
            loaded.report(output)
        say(f"Wrote {output}.")
