"""The HTML report, and a fitted model's view in a notebook."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from autoflow.diagnostics.explanations.edges import edge_worth, remarks
from autoflow.diagnostics.explanations.mixing import Predict
from autoflow.diagnostics.report.overview import column_lines, score_lines
from autoflow.diagnostics.report.rows import NewRows, score_rows
from autoflow.diagnostics.report.warnings import checked, worries
from autoflow.model.drawing import describe_blend, draw_ensemble
from autoflow.outcome import Fitted, SearchResult
from autoflow.search.leaderboard import leaderboard
from autoflow.task.building import positive_class
from hdl.picture import Picture
from hdl.writing import write_bytes

_SHOWN_TRIALS = 25
_SHOWN_CLASSES = 32


def write_report(
    path: str | os.PathLike[str],
    record: SearchResult,
    fitted: Fitted,
    predict: Predict,
    new: NewRows | None,
    pos_label: Any,
) -> None:
    from autoflow.diagnostics.report.plots import all_plots

    model, evidence = fitted.model, record.evidence
    scored = score_rows(model, predict, new.table, new.metric) if new and new.metric else None
    evidences = [evidence, scored.evidence] if scored else [evidence]
    labels = [] if model.classes is None else list(map(str, model.classes))
    # Among many classes, each column is shown with the one that it moves most.
    output = positive_class(model.classes, pos_label) if labels else 0
    varied = new.table if new and new.are_typical else None
    described = record.manager.describe()
    plots = all_plots(record.trials, evidences, labels, output)
    page = template("report.html").render(
        record=record,
        task=model.task,
        evidence=evidence,
        labels=labels,
        positive=labels[output] if labels and output is not None else None,
        threshold=0.5 if model.blend.threshold is None else model.blend.threshold,
        new=new,
        scored=scored,
        scores=score_lines(evidences),
        effects=column_lines(model, predict, record.summary, varied, output),
        effects_are_drawn=varied is None,
        worries=worries(record, model, new, scored),
        checked=checked(record, new),
        plots={name: markup(svg) for name, svg in plots.items()},
        confusions=[_confusion(each.confusion, labels) for each in evidences],
        columns=described,
        aside=described[described.why.str.startswith("set aside")],
        **_about_the_search(record, fitted),
    )
    write_bytes(path, page.encode(errors="replace"))


def notebook_view(record: SearchResult, fitted: Fitted) -> str:
    board = top_trials(leaderboard(record.trials, record.weights), 5).drop(columns="choices")
    picture = inline(ensemble_picture(record, fitted))
    return template("notebook.html").render(record=record, picture=picture, board=board)


def ensemble_picture(record: SearchResult, fitted: Fitted) -> Picture:
    workflows = {number: record.trials[number].settled() for number in record.members}
    return draw_ensemble(fitted.model, workflows)


def _about_the_search(record: SearchResult, fitted: Fitted) -> dict[str, Any]:
    worth, board = edge_worth(record), leaderboard(record.trials, record.weights)
    return {
        "best": record.trials[record.best],
        "blend": describe_blend(fitted.model),
        "statuses": Counter(trial.status for trial in record.trials),
        "space": inline(record.space.draw()),
        "workflow": inline(fitted.best_workflow._draw(remarks(worth))),
        "ensemble": inline(ensemble_picture(record, fitted)),
        "worth": worth,
        "board": top_trials(board, _SHOWN_TRIALS),
        "errors": board.dropna(subset="error")[["trial", "learner", "error"]].head(_SHOWN_TRIALS),
    }


def top_trials(board: pd.DataFrame, count: int) -> pd.DataFrame:
    """The best trials, and the members below them."""
    board = board[(board.index < count) | ((board.weight > 0) & (count > 5))]
    chosen = board.filter(like="->").to_numpy()
    choices = [
        ", ".join(
            dict.fromkeys(c for c in row if isinstance(c, str) and not c.startswith("operate."))
        )
        for row in chosen
    ]
    shown = board[["trial", "score", "weight", "learner", "status", "fit_time"]]
    return shown.assign(
        weight=[f"{w:.0%}" if w else "" for w in shown.weight], choices=choices
    ).round({"fit_time": 2})


def _confusion(
    counts: np.ndarray | None, labels: list[str]
) -> list[tuple[str, list[tuple[int, float]]]]:
    """For each of the commonest true classes: each cell's count, and its share of the row."""
    if counts is None:
        return []
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_SHOWN_CLASSES])
    return [
        (labels[at], [(n, n / max(1, counts[at].sum())) for n in counts[at, shown]]) for at in shown
    ]


def inline(picture: Picture) -> Markup:
    return markup(picture.pipe("svg", encoding="utf-8"))


def markup(svg: str) -> Markup:
    """Graphviz and matplotlib have escaped the text inside."""
    return Markup(svg[svg.index("<svg") :])


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if abs(float(value)) >= 1_000 else f"{value:.4g}"
    return "" if value is None else str(value)


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoflow.diagnostics.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["cell"] = _cell
    return environment.get_template(name)
