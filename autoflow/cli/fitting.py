"""The commands that start from a training table."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import autoflow
from autoflow.cli import forecasts, options, targets
from autoflow.cli.summary import summarize_fit
from autoflow.cli.terminal import check_output, plain_messages, say

if TYPE_CHECKING:
    import pandas as pd

    from autoflow.io.files import TableFile

_MODEL = Path("model.autoflow")


@options.with_file_flags
def fit(
    train: options.Train,
    target: options.Target,
    output: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help=f"Where to save the model. By default {_MODEL}."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help=f"Replace {_MODEL} if it exists.")] = False,
    time_limit: Annotated[
        str,
        typer.Option(metavar="SECONDS", help="How long to search; none needs --max-trials."),
    ] = "60",
    metric: Annotated[
        str | None,
        typer.Option(
            help="A scikit-learn scorer, such as roc_auc or r2. By default log loss or RMSE."
        ),
    ] = None,
    task: options.TaskOption = None,
    pos_label: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The positive class, for metrics, costs and reasons."),
    ] = None,
    costs: Annotated[
        str | None,
        typer.Option(metavar="FP,FN", help="What a false positive and a false negative cost."),
    ] = None,
    threshold: options.Threshold = None,
    ids: options.Ids = None,
    ignore: options.Ignored = None,
    described: options.Described = None,
    time_column: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Orders the rows; later ones are to be predicted."),
    ] = None,
    gap: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long an outcome takes to be known, such as 60D. By default, estimated.",
        ),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Rows with one value stay on one side of a fold."),
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's weight.")] = None,
    monotonic: Annotated[
        list[str] | None,
        typer.Option(
            metavar="C=1,D=-1",
            help="As C grows the prediction never falls (1) or rises (-1). Categories: 'C=A<B'.",
        ),
    ] = None,
    horizon: forecasts.Horizon = None,
    series: forecasts.Series = None,
    known: forecasts.Known = None,
    frequency: forecasts.Frequency = None,
    cv: Annotated[
        int | None, typer.Option(metavar="N", help="Folds. By default chosen by the table's size.")
    ] = None,
    space: options.Space = "auto",
    start_from: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Try this model's workflows first.")
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keeps the search, so that the same command resumes it."),
    ] = None,
    max_trials: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after so many trials.")
    ] = None,
    trial_time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Kill a trial that runs longer.")
    ] = None,
    max_ensemble_size: Annotated[
        int | None, typer.Option(metavar="N", help="The most workflows in the model.")
    ] = None,
    max_predict_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="The most that one row's prediction takes.")
    ] = None,
    memory_limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="For each worker, in MB or such as 4GB.")
    ] = None,
    n_jobs: Annotated[int, typer.Option(metavar="N", help="Cores to use; -1 is all.")] = -1,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the folds and the search.")] = 0,
    highr_nan_threshold: options.NanThreshold = 0.5,
    highc_cat_threshold: options.CatThreshold = 0.5,
    quiet: options.Quiet = False,
    trusted: options.Trusted = False,
    *,
    flags: options.FileFlags,
) -> None:
    """Search for a model of one column, and save it."""
    with plain_messages():
        if output is None and _MODEL.exists() and not force:
            raise ValueError(
                f"{_MODEL} exists. Name another file with --output, or replace it with --force."
            )
        output = output or _MODEL
        check_output(output, [train, Path(space)])
        if store and not trusted:
            _refuse_pickled_store(store)
        earlier = start_from and autoflow.load(start_from, fitted=False, trusted=trusted)
        seconds = options.seconds_or_none(time_limit)
        file = flags.file(train)
        frame, descriptions = _read(file, options.listed_by_place(ids, ignore, described))
        in_megabytes = memory_limit and memory_limit.replace(".", "", 1).isdigit()
        given: dict[str, Any] = {
            "max_trials": max_trials,
            "trial_time_limit": trial_time_limit,
            "metric": metric,
            "cv": cv,
            "monotonic_cst": options.directions(monotonic, frame.columns),
            "max_ensemble_size": max_ensemble_size,
            "max_predict_ms": max_predict_ms,
            "memory_limit": float(memory_limit or 0) if in_megabytes else memory_limit,
            "store": store,
        }
        settings: dict[str, Any] = {k: value for k, value in given.items() if value is not None} | {
            "DAG_workflow": space,
            "time_limit": seconds,
            "n_jobs": n_jobs,
            "random_state": seed,
            "highR_nan_threshold": highr_nan_threshold,
            "highC_cat_threshold": highc_cat_threshold,
            "verbose": 0 if quiet else 1,
        }
        y = targets.names_in(target, frame.columns)
        if horizon is not None:
            if isinstance(y, list):
                raise ValueError("A forecast has one --target. Fit a model for each.")
            unused: dict[str, Any] = {"--task": task, "--pos-label": pos_label, "--costs": costs}
            unused |= {"--threshold": threshold, "--describe": described, "--gap": gap}
            unused |= {"--id": ids, "--related": flags.related}
            unused |= {"--groups": groups, "--weight": weight, "--start-from": start_from}
            forecasts.refuse_flags("is not for a forecast", unused)
            frame = forecasts.history_of(frame, file, series)
            frame = frame.drop(columns=_labels(frame, descriptions["ignore"]))
            model = forecasts.fit(
                frame, y, time_column, series, known, frequency, horizon=horizon, **settings
            )
            model.save(output)
            if not quiet:
                forecasts.summarize_fit(model, output)
            return
        unused = {"--series": series, "--known": known, "--frequency": frequency}
        forecasts.refuse_flags("is for a forecast, which needs --horizon", unused)
        names = y if isinstance(y, list) else [y]
        is_classifier = _task(frame, names, task, quiet) == options.Task.classification
        classes = _classes(frame, names) if is_classifier else None
        for flag, value in (("--pos-label", pos_label), ("--costs", costs)):
            if value is not None and classes is None:
                raise ValueError(f"{flag} is about classes, and this is regression. See --task.")
        if threshold is not None:
            options.check_threshold(threshold, 0 if classes is None else len(classes))
        if pos_label is not None:
            settings["pos_label"] = _label(classes, pos_label)
        if costs is not None:
            settings["costs"] = options.costs_of(costs)
        estimator = autoflow.AutoFlowClassifier if is_classifier else autoflow.AutoFlowRegressor
        model = estimator(**settings)
        model.fit(
            frame,
            y,
            column_descriptions=descriptions,
            sample_weight=weight,
            groups=groups,
            time_column=time_column,
            gap=gap,
            related=flags.related_tables(needs_keys=True),
            start_from=earlier,
        )
        if threshold is not None:
            model.threshold_ = threshold
        model.save(output)
        if not quiet:
            summarize_fit(model, output)


@options.with_file_flags
def space(
    train: options.Train,
    target: options.Target,
    task: options.TaskOption = None,
    ids: options.Ids = None,
    ignore: options.Ignored = None,
    described: options.Described = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The cut-off for related tables.")
    ] = None,
    space: options.Space = "auto",
    highr_nan_threshold: options.NanThreshold = 0.5,
    highc_cat_threshold: options.CatThreshold = 0.5,
    *,
    flags: options.FileFlags,
) -> None:
    """Print the space as YAML, to edit and pass to `fit --space`."""
    from autoflow.manager.problem import FitArguments, Problem
    from autoflow.training.related_tables import add_related_features
    from hdl.files import to_yaml

    with plain_messages():
        file = flags.file(train)
        frame, descriptions = _read(file, options.listed_by_place(ids, ignore, described))
        names = options.split_names(target, frame.columns)
        kind = _task(frame, names, task, quiet=False)
        # The space depends on the features, and no target is one.
        y, frame = names[0], frame.drop(columns=_labels(frame, names[1:]))
        manager = autoflow.DataManager(
            frame,
            y,
            descriptions,
            highr_nan_threshold,
            highC_cat_threshold=highc_cat_threshold,
            task=kind,
        )
        description = autoflow.HDL_Constructor(space)._description()
        if related := flags.related_tables(needs_keys=True):
            given = FitArguments(frame, y, descriptions, time_column=time_column, related=related)
            problem = Problem.read(given, str(manager.task))
            description = add_related_features(problem, manager, related, description)[1]
        print(to_yaml(autoflow.HDL_Constructor(description).build(manager).to_dict()), end="")


def _read(
    file: TableFile, listed: dict[str, list[str]]
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the table and its `column_descriptions`."""
    from autoflow.manager.frames import as_frame

    # Which commas separate names is known only once the header is read.
    frame = as_frame(
        file, {p: texts + options.split_names(texts, ()) for p, texts in listed.items()}
    )
    return frame, {p: options.split_names(texts, frame.columns) for p, texts in listed.items()}


def _labels(frame: pd.DataFrame, names: list[str]) -> list[Any]:
    from autoflow.manager.frames import find_label

    return [find_label(frame, name, "--ignore") for name in names]


def _task(frame: pd.DataFrame, names: list[str], given: options.Task | None, quiet: bool) -> str:
    from autoflow.manager.frames import column_or_values
    from autoflow.manager.target import infer_task

    columns = {name: column_or_values(frame, name, "--target")[0] for name in names}
    if given:
        return given.value
    tasks = {name: infer_task(values) for name, values in columns.items()}
    # Whole numbers beside a quantity are taken for quantities too.
    target = next((name for name in names if tasks[name] == "regression"), names[0])
    task = tasks[target]
    if not quiet:
        say(
            f"Inferred {task}: {target!r} has {columns[target].nunique():,} distinct values. "
            "--task overrides this.",
            aside=True,
        )
    return task


def _classes(frame: pd.DataFrame, names: list[str]) -> Any:
    """Return the classes of the target that has the most."""
    from autoflow.manager.frames import column_or_values
    from autoflow.manager.target import read_target
    from autoflow.multioutput.columns import known_rows

    columns = [column_or_values(frame, name, "--target")[0] for name in names]
    if len(columns) > 1:
        columns = [values[known_rows(values, "classification")] for values in columns]
    read = [read_target(values, "classification") for values in columns]
    return max(read, key=lambda target: target.n_classes).classes


def _label(classes: Any, text: str) -> Any:
    """Return the class that `text` spells, which may be a number or a boolean."""
    import pandas as pd

    from autoflow.manager.target import read_target_as

    try:
        return classes.tolist()[read_target_as(pd.Series([text]), classes).values[0]]
    except ValueError as error:
        raise ValueError(f"--pos-label {error}") from None


def _refuse_pickled_store(folder: Path) -> None:
    from autoflow.search.storage.store import Store

    if not folder.is_dir():
        return
    with closing(Store(folder)) as store:
        if store.format() == 1:
            raise ValueError(
                f"The store {folder} is of format 1, which runs code as it opens. "
                "If you trust where it came from, add --trusted."
            )
