"""The commands that bring a saved model up to date, with no search."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import autoflow
from autoflow.cli import forecasts, options, targets
from autoflow.cli.summary import say_threshold, say_validation_score
from autoflow.cli.terminal import check_output, plain_messages, say

Output = Annotated[
    Path, typer.Option(metavar="MODEL", help="Where to save the new model. It may replace the old.")
]


@options.with_file_flags
def refit(
    model: options.Model,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="All the rows to train on.")],
    output: Output,
    target: options.RenamedTarget = None,
    weight: options.RenamedWeight = None,
    groups: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="By default the groups' column at fit.")
    ] = None,
    threshold: options.Threshold = None,
    quiet: options.Quiet = False,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Train the model's workflows on a table, with no search."""
    with plain_messages():
        loaded = _load(model, table, output, threshold, trusted)
        if forecasts.is_forecaster(loaded):
            unused = {"--target": target, "--weight": weight, "--groups": groups}
            forecasts.refuse_flags("is not for a forecast", unused)
            loaded.refit(flags.file(table)).save(output)
            if not quiet:
                forecasts.say_score(loaded)
                say(f"Saved {output}.")
            return
        frame, related = (
            targets.first(loaded)._fitted.model.schema.frame(flags.file(table)),
            flags.related_tables(),
        )
        y = targets.names_in(target, frame.columns)
        loaded.refit(frame, y, sample_weight=weight, groups=groups, related=related)
        loaded.save(output)
        if not quiet:
            say(f"Trained the model on {len(frame):,} rows.")
            say_validation_score(loaded)
            say_threshold(loaded)
            say(f"Saved {output}.")


@options.with_file_flags
def calibrate(
    model: options.Model,
    table: options.LabelledTable,
    output: Output,
    target: options.RenamedTarget = None,
    weight: options.RenamedWeight = None,
    threshold: options.Threshold = None,
    quiet: options.Quiet = False,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Correct the model's probabilities or intervals on recent rows that it has not seen."""
    with plain_messages():
        loaded = _load(model, table, output, threshold, trusted)
        forecasts.refuse_forecaster(loaded, "calibration but that of a refit")
        frame = flags.rows_for(loaded, table)
        y = targets.names_in(target, frame.columns)
        loaded.calibrate(frame, y, sample_weight=weight).save(output)
        if not quiet:
            task = targets.first(loaded)._fitted.model.task
            say(f"Calibrated the {task.pick('probabilities', 'intervals')} on {len(frame):,} rows.")
            if task.n_classes == 2 and not targets.has_several(loaded):
                mean = loaded._searched.evidence.predictions.mean
                say(f"Their mean probability of {task.pos_label!r} is now {mean:.3g}.")
            say_threshold(loaded)
            say(f"Saved {output}.")


def _load(model: Path, table: Path, output: Path, threshold: float | None, trusted: bool) -> Any:
    """Check the arguments before the work. A threshold that is set here outlasts the work."""
    check_output(output, [table])
    loaded = autoflow.load(model, trusted=trusted)
    if threshold is not None:
        for own in [loaded] if forecasts.is_forecaster(loaded) else targets.each(loaded):
            options.check_threshold(threshold, len(getattr(own, "classes_", ())))
        loaded.threshold_ = threshold
    return loaded
