"""The HTML report, and a fitted model's view in a notebook."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from autoflow import pickling
from autoflow.explain.edges import edge_worth, remarks
from autoflow.model.drawing import draw_ensemble
from autoflow.outcome import Fitted, Record
from autoflow.search.leaderboard import leaderboard
from hdl.picture import Picture

_SHOWN_TRIALS = 25
_SHOWN_CLASSES = 32


def write_report(path: str | os.PathLike[str], record: Record, fitted: Fitted) -> None:
    from autoflow.report.plots import all_plots

    model, evidence, worth = fitted.model, record.evidence, edge_worth(record)
    labels = [] if model.classes is None else list(map(str, model.classes))
    described, board = record.manager.describe(), leaderboard(record.trials, record.weights)
    aside = described[described.why.str.startswith("set aside")]
    page = _template("report.html").render(
        record=record,
        evidence=evidence,
        best=record.trials[record.best],
        labels=labels,
        blend=model.blend.describe(),
        statuses=Counter(trial.status for trial in record.trials),
        warnings=[
            *record.warnings,
            *(f"Column {c!r} is {why}." for c, why in zip(aside.column, aside.why)),
        ],
        columns=described,
        space=_inline(record.space.draw()),
        workflow=_inline(fitted.best_workflow._draw(remarks(worth))),
        ensemble=_inline(draw_ensemble(model, record.trials)),
        worth=worth,
        board=_top(board, _SHOWN_TRIALS),
        errors=board.dropna(subset="error")[["trial", "learner", "error"]].head(_SHOWN_TRIALS),
        plots={
            name: _markup(svg) for name, svg in all_plots(record.trials, evidence, labels).items()
        },
        confusion=_confusion(evidence.confusion, labels),
    )
    with pickling.replacing(Path(path)) as file:
        file.write(page.encode(errors="replace"))


def notebook_view(record: Record, fitted: Fitted) -> str:
    board = _top(leaderboard(record.trials, record.weights), 5).drop(columns="choices")
    picture = _inline(draw_ensemble(fitted.model, record.trials))
    return _template("notebook.html").render(record=record, picture=picture, board=board)


def _top(board: pd.DataFrame, count: int) -> pd.DataFrame:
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


def _inline(picture: Picture) -> Markup:
    return _markup(picture.pipe("svg", encoding="utf-8"))


def _markup(svg: str) -> Markup:
    """Graphviz and matplotlib have escaped the text inside."""
    return Markup(svg[svg.index("<svg") :])


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if abs(float(value)) >= 1_000 else f"{value:.4g}"
    return "" if value is None else str(value)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoflow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["cell"] = _cell
    return environment.get_template(name)
