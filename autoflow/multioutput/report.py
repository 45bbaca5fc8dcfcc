"""The HTML report of several targets: one row for each, with the details left to `for_target`."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import labels_of
from autoflow.diagnostics.explanations.background import drawn_rows
from autoflow.diagnostics.explanations.mixing import predict_swapped, strongest_columns
from autoflow.diagnostics.report import facts, page, tables
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.rows import Measured, NewRows, measure
from autoflow.diagnostics.report.warnings import ReportWarning, checks_run, report_warnings
from autoflow.manager.frames import locate
from autoflow.manager.table import Table
from autoflow.multioutput.columns import naming_target
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from hdl.writing import write_bytes

_SHOWN_COLUMNS, _SHOWN_TRIALS, _NAMED_TARGETS = 14, 25, 5
_SCREENED_COLUMNS, _ROWS_FOR_EFFECTS = 80, 60
# These follow the model's own metric, for the targets that define them.
_OTHER_SCORES = ("roc_auc", "roc_auc_ovr", "accuracy", "r2")


class Effects(NamedTuple):
    columns: list[str]
    # Of shape (targets, columns). In each row, the largest is 1.
    shares: np.ndarray


class TargetsWarning(NamedTuple):
    # The targets that it is about, in words. It is empty if it is about all of them.
    targets: str
    warning: ReportWarning


def write_report(
    path: str | os.PathLike[str], view: Any, frame: pd.DataFrame | None, y: Any, sample_weight: Any
) -> None:
    """`view` is the estimator's `SeveralTargets`. `frame` holds new rows, if there are any."""
    record, parts, first = view.record, view.parts, view.single(0)
    new, found = None, [(None, None)] * len(record.each)
    if frame is not None:
        new = NewRows(parts.schema.read(frame), None, first.drift(frame))
        found = _measured(view, new, frame, y, sample_weight)
    are_drawn = new is None or not new.are_typical
    rows = drawn_rows(parts.schema, first._searched.summary) if are_drawn else new.table  # type: ignore[union-attr]
    held = (facts.held_rows(own, fitted) for own, fitted in zip(record.each, parts.each))
    checks = checks_run(record.each[0], parts.models[0], found[0][0])
    if unchecked := sum(not (own.leaks and own.leaks.strengths) for own in record.each):
        checks.append(f"The last {unchecked} of the targets were not checked for leaks.")
    html = page.template("targets.html").render(
        names=list(map(str, record.names)),
        model_id=parts.model_id,
        task=parts.models[0].task,
        metric=words_for(record.each[0].evidence.metric),
        new=new,
        scores=_score_table(record, parts, [measured for _, measured in found]),
        situations=_situation_table(record),
        effects=_effects(parts, rows, first._threads),
        effects_are_drawn=are_drawn,
        warnings=_warnings(record, parts, found),
        checks=checks,
        held_rows=pd.concat(held).drop(columns="in").drop_duplicates(),
        drift=tables.drift_table(new.drift) if new and new.drift is not None else None,
        columns=tables.column_table(record.each[0]),
        ensemble=page.inline(view.draw()),
        space=page.inline(record.each[0].space.draw()),
        n_trials=len(record.trials),
        board=_board(view, _SHOWN_TRIALS),
    )
    write_bytes(path, html.encode(errors="replace"))


def notebook_view(view: Any) -> str:
    return page.template("targets_notebook.html").render(
        count=len(view.record.each),
        scores=_score_table(view.record, view.parts, [None] * len(view.record.each)),
        picture=page.inline(view.draw()),
    )


def _measured(
    view: Any, new: NewRows, frame: pd.DataFrame, y: Any, sample_weight: Any
) -> list[Any]:
    """Return, for each target, the new rows that have it and what the model did on them."""
    record, parts = view.record, view.parts
    predicted = parts.predict(new.table, view.estimator._threads)
    rows = [new] * len(predicted)
    if y is not None or None not in locate(frame, record.names):
        for at, own in enumerate(view.labelled(frame, y, sample_weight)):
            if own.known.any():
                with naming_target(own.y.name):
                    target = own.estimator._target_of(own.frame, own.y, own.sample_weight)
                    metric = own.estimator._metric_for(target, own.frame)
                table = new.table.take(np.flatnonzero(own.known))
                rows[at] = new._replace(table=table, metric=metric)
                predicted[at] = predicted[at][own.known]
    return [
        (own_rows, measure(model, own.evidence, own_rows, values))
        for own, model, own_rows, values in zip(record.each, parts.models, rows, predicted)
    ]


def _score_table(
    record: TargetsSearch, parts: TargetsFitted, measured: list[Measured | None]
) -> pd.DataFrame:
    lines = []
    for own, model, found in zip(record.each, parts.models, measured):
        validation, scored = own.evidence, found.evidence if found else None
        line: dict[str, Any] = {"target": str(own.target_name), "rows": validation.rows}
        if model.task.n_classes == 2:
            line["positive class"] = str(model.task.pos_label)
            line["threshold"] = f"{model.blend.cutoff_for(model.blend.positive):.2f}"
        words = words_for(validation.metric)
        line[f"naive {words.title}"] = _figure(words.shown(validation.baseline))
        names = (name for name in _OTHER_SCORES if name in validation.scores)
        for name in dict.fromkeys([validation.metric, *names]):
            words = words_for(name)
            for suffix, summary in (("", validation), (", new rows", scored)):
                if summary:
                    score = summary.score if name == summary.metric else summary.scores[name]
                    line[words.title + suffix] = _figure(words.shown(score))
        lines.append(line)
    return pd.DataFrame(lines)


def _situation_table(record: TargetsSearch) -> pd.DataFrame:
    """Return a row for each target, and a column of scores for each situation."""
    lines = []
    for own in record.each:
        table = tables.situation_table(own.evidence)
        lines.append({"target": str(own.target_name), **dict(table.iloc[:, :2].to_numpy())})
    return pd.DataFrame(lines).fillna("not measured")


def _figure(score: float) -> str | float:
    """Scores of the usual size get three decimals, so that they line up."""
    return f"{score:.3f}" if 0.01 <= abs(score) < 10 else score


def _effects(parts: TargetsFitted, table: Table, threads: int) -> Effects:
    """Measure how far each target's prediction moves when one cell is taken from another row."""
    if not table.columns:
        return Effects([], np.empty((len(parts.each), 0)))

    def side_by_side(rows: Table) -> np.ndarray:
        return np.hstack(parts.predict(rows, threads))

    random = np.random.default_rng(0)
    rows, donors = random.integers(table.rows, size=(2, _ROWS_FOR_EFFECTS))
    unchanged = side_by_side(table.take(rows))
    spreads = np.where(np.ptp(unchanged, axis=0) > 0, unchanged.std(axis=0), 1)
    columns = strongest_columns(lambda rows: side_by_side(rows) / spreads, table, _SCREENED_COLUMNS)
    count = len(columns)
    swapped = predict_swapped(
        side_by_side, table, np.tile(rows, count), columns.repeat(len(rows)), np.tile(donors, count)
    )
    moves = np.abs(swapped.reshape(count, *unchanged.shape) - unchanged).mean(axis=1)
    starts = np.cumsum([0, *(model.task.width for model in parts.models[:-1])])
    sizes = np.add.reduceat(moves, starts, axis=1).T
    shares = sizes / np.maximum(sizes.max(axis=1, keepdims=True), np.finfo(float).tiny)
    shown = np.argsort(-(shares.mean(axis=0) + shares.max(axis=0)), kind="stable")[:_SHOWN_COLUMNS]
    return Effects(list(map(str, labels_of(table)[columns[shown]])), shares[:, shown])


def _warnings(
    record: TargetsSearch, parts: TargetsFitted, found: list[Any]
) -> list[TargetsWarning]:
    """Give each warning once, with the targets that it is about. The serious ones come first."""
    names: dict[ReportWarning, list[str]] = defaultdict(list)
    for own, model, (new, measured) in zip(record.each, parts.models, found):
        positive = model.task.positive if model.task.n_classes == 2 else None
        for warning in report_warnings(own, model, positive, new, measured):
            names[warning].append(str(own.target_name))
    listed = []
    for warning, own_names in sorted(names.items(), key=lambda item: not item[0].is_serious):
        more = len(own_names) - _NAMED_TARGETS
        words = ", ".join(own_names[:_NAMED_TARGETS]) + (f" and {more} more" if more > 0 else "")
        listed.append(TargetsWarning("" if len(own_names) == len(record.each) else words, warning))
    return listed


def _board(view: Any, count: int) -> pd.DataFrame:
    board = view.leaderboard_
    shown = page.top_trials(board, count, view.record.each[0].evidence.metric)
    shown = shown.rename(columns={shown.columns[1]: "mean score"})
    own = board.loc[shown.index]
    ran_on = [
        "all at once" if joint else f"{n} in turn" for joint, n in zip(own.joint, own.targets)
    ]
    shown.insert(4, "targets", ran_on)
    return shown
