"""The commands that check a saved model against new rows."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import autoflow
from autoflow.cli import forecasts, options, targets
from autoflow.cli.terminal import check_output, plain_messages, say, show

if TYPE_CHECKING:
    import pandas as pd

# Of a segment's scores, the terminal has room for these and for the model's own metric.
_SHOWN_FOR_SEGMENTS = frozenset(
    {"neg_cost", "roc_auc", "precision", "recall", "accuracy", "neg_mean_absolute_error"}
    | {"observed_rate", "predicted_rate", "share_flagged", "observed_mean", "predicted_mean"}
)


@options.with_file_flags
def evaluate(
    model: options.Model,
    table: options.LabelledTable,
    target: options.RenamedTarget = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Score each value of this column by itself."),
    ] = None,
    weight: options.RenamedWeight = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write all the scores as CSV, TSV, Parquet or xlsx."),
    ] = None,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Score the model on a table, and name what has drifted."""
    from autoflow.io.writing import SUFFIXES, write_table
    from autoflow.warning_filters import silenced

    with plain_messages():
        if output:
            check_output(output, [model, table], SUFFIXES)
        loaded = autoflow.load(model, trusted=trusted)
        if forecasts.is_forecaster(loaded):
            unused = {"--target": target, "--by": by, "--weight": weight}
            forecasts.refuse_flags("is not for a forecast's scores", unused)
            return forecasts.evaluate(loaded, flags.file(table), output)
        frame = flags.rows_for(loaded, table)
        segments = options.split_names(by, frame.columns) if by else None
        # Drift is shown below, in full.
        with silenced("The rows to predict have drifted"):
            y = targets.names_in(target, frame.columns)
            scores = loaded.evaluate(frame, y, segments, sample_weight=weight)
        positives = {own._scored_label for own in targets.each(loaded)}
        positive = positives.pop() if len(positives) == 1 else None
        about = "" if positive is None else f"; the positive class is {positive!r}"
        say(f"Scores on {len(frame):,} rows (higher is better{about}):", "bold")
        if targets.has_several(loaded):
            scores = scores.rename(columns=str).reset_index(allow_duplicates=True)
            show(list(scores.columns), scores.itertuples(index=False))
        elif segments:
            _show_segments(scores)
            scores = scores.reset_index(allow_duplicates=True)
        else:
            show(["metric", "score"], scores.items())
            scores = scores.rename_axis("metric").reset_index()
        if output:
            write_table(scores, output)
            say(f"Wrote the scores to {output}.")
        try:
            _show_drift(loaded, frame, loaded.drift(frame))
        except ValueError as error:  # A model of format 1 kept nothing to compare with.
            say(f"Drift was not checked. {error}")


@options.with_file_flags
def drift(
    model: options.Model,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="New rows. They need no target.")],
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every column's result as CSV, Parquet or xlsx."),
    ] = None,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Compare a table's columns, scores and share flagged with those at fit."""
    from autoflow.io.writing import SUFFIXES, write_table

    with plain_messages():
        if output:
            check_output(output, [model, table], SUFFIXES)
        loaded = autoflow.load(model, trusted=trusted)
        forecasts.refuse_forecaster(loaded, "check of drift")
        frame = flags.rows_for(loaded, table)
        columns = loaded.drift(frame)
        _show_drift(loaded, frame, columns)
        if output:
            write_table(columns.reset_index(), output)
            say(f"Wrote the results for {len(columns):,} columns to {output}.")


def _show_segments(scores: pd.DataFrame) -> None:
    names = [*scores.columns[:2], *(n for n in scores.columns[2:] if n in _SHOWN_FOR_SEGMENTS)]
    keys = scores.index.to_frame(index=False).astype(object).fillna("(missing)")
    lines = zip(keys.itertuples(index=False), scores[names].round(3).itertuples(index=False))
    show([*keys.columns, *names], [(*key, *values) for key, values in lines])


def _show_drift(model: Any, frame: pd.DataFrame, columns: pd.DataFrame) -> None:
    drifted = columns[columns.drifted]
    if drifted.empty:
        say("No column drifted from the training rows.")
    else:
        say("Columns that drifted from the training rows:", "bold")
        show(["column", "size", "why"], zip(drifted.index, drifted["size"].round(2), drifted.why))
    if targets.first(model)._searched.evidence.predictions is None:
        say("The predictions were not compared: the model needs a refit or a calibration first.")
        return
    for name, line in model.prediction_drift(frame).iterrows():
        name = f"{name[1]} of {name[0]!r}" if targets.has_several(model) else name
        verdict = "has drifted" if line.drifted else "shows no drift"
        say(f"The {name} {verdict}: {line.why}.", "bold" if line.drifted else None)
