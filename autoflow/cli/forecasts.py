"""What the commands do when the model is a forecaster."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import autoflow
from autoflow.cli import options
from autoflow.cli.summary import show_members
from autoflow.cli.terminal import say, show

if TYPE_CHECKING:
    import pandas as pd

Horizon = Annotated[
    int | None, typer.Option(metavar="N", help="Forecast so many periods of each series.")
]
Series = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="For a forecast: the columns that tell the series apart."),
]
Known = Annotated[
    list[str] | None,
    typer.Option(metavar="C,D", help="For a forecast: the columns that are known in advance."),
]
Frequency = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="For a forecast: the period, such as D. By default found."),
]
Future = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For a forecast: the known columns' future values."),
]
Quantiles = Annotated[
    str | None, typer.Option(metavar="0.1,0.9", help="For a forecast: add these quantiles.")
]
Totals = Annotated[
    list[str] | None,
    typer.Option("--by", metavar="A,B", help="For a forecast: sum to these columns; '' for all."),
]


def is_forecaster(model: Any) -> bool:
    return isinstance(model, autoflow.AutoFlowForecaster)


def refuse_flags(why: str, given: Mapping[str, Any]) -> None:
    """Raise ValueError if one of the flags has a value. `why` follows the flag's name."""
    for flag, value in given.items():
        if value is not None and value is not False and value != []:
            raise ValueError(f"{flag} {why}.")


def refuse_forecaster(model: Any, command: str) -> None:
    if is_forecaster(model):
        raise ValueError(
            f"A forecaster has no {command}. Its commands are predict, evaluate, refit, report, "
            "leaderboard and draw."
        )


def history_of(frame: pd.DataFrame, file: Any, series: list[str] | None) -> pd.DataFrame:
    from autoflow.forecasting.keys import with_keys_as_written

    return with_keys_as_written(frame, file, options.split_names(series or [], frame.columns))


def fit(
    frame: pd.DataFrame,
    target: str,
    time_column: str | None,
    series: list[str] | None,
    known: list[str] | None,
    frequency: str | None,
    **settings: Any,
) -> Any:
    if time_column is None:
        raise ValueError("--horizon needs --time-column, the column of dates or period numbers.")
    step = int(frequency) if frequency and frequency.isdigit() else frequency
    series, known = (options.split_names(names or [], frame.columns) for names in (series, known))
    model = autoflow.AutoFlowForecaster(frequency=step, **settings)
    return model.fit(frame, target, time_column=time_column, series=series, known=known)


def summarize_fit(model: Any, output: Path) -> None:
    record = model._searched
    show_members(model.leaderboard_, record.scores.metric)
    seasons = " and ".join(map(str, model.seasons_)) or "none"
    say(f"Frequency: {model.frequency_}. Seasons, in periods: {seasons}.")
    for covariate in record.layout.columns.of_role("past")[:10]:
        say(f"Column {covariate.label!r} counts as known only for the past. See --known.")
    say_score(model)
    say(f"Saved {output}. Next: autoflow predict {output} HISTORY")


def say_score(model: Any) -> None:
    scores = model._searched.scores
    say(
        f"{scores.metric} in the backtests (higher is better): {scores.score:.5g}; "
        f"seasonal naive: {scores.baseline:.5g}"
    )


def predict(
    model: Any, history: Any, future: Any, quantiles: str | None, by: list[str] | None
) -> pd.DataFrame:
    try:
        levels = None if quantiles is None else [float(text) for text in quantiles.split(",")]
    except ValueError:
        raise ValueError(
            f"--quantiles takes numbers, such as 0.1,0.9; not {quantiles!r}."
        ) from None
    columns = model._searched.layout.columns
    names = [*columns.keys, *(covariate.label for covariate in columns.covariates)]
    groups = [name for name in options.split_names(by, names) if name] if by else None
    return model.predict(history, future, quantiles=levels, by=groups)


def evaluate(model: Any, history: Any, output: Path | None) -> None:
    from autoflow.io.writing import write_table

    errors = model.evaluate(history).rename_axis("metric").reset_index()
    say(f"The last {model.horizon} periods of each series, forecast from those before:", "bold")
    show(list(errors.columns), errors.itertuples(index=False))
    if output:
        write_table(errors, output)
        say(f"Wrote the scores to {output}.")
