"""The report's plots, as SVG."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from autoflow.model.evidence import Evidence
from autoflow.search.trial import COMPLETE, Trial

BLUE, GREY = "#3b6ea5", "#9a9a9a"
# Text stays text: neither drawn as outlines, nor read as mathematics.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False, "font.size": 9}


def all_plots(trials: Sequence[Trial], evidence: Evidence, labels: Sequence[str]) -> dict[str, str]:
    with matplotlib.rc_context(_STYLE):
        figures = {"time": _score_over_time(trials, evidence.metric)}
        if evidence.residuals:
            figures["residuals"] = _residuals(*evidence.residuals)
        if evidence.roc and evidence.calibration:
            figures["roc"] = _roc(evidence.roc, labels)
            figures["calibration"] = _calibration(*evidence.calibration, labels)
        return {name: _svg(figure) for name, figure in figures.items()}


def _score_over_time(trials: Sequence[Trial], metric: str) -> Figure:
    figure, axes = _axes(8, "seconds", metric, "Score over time")
    complete = [(trial.finish_time, trial.score) for trial in trials if trial.status == COMPLETE]
    if complete:
        times, scores = np.transpose(sorted(complete))
        axes.scatter(times, scores, s=12, color=GREY, label="a trial that ran on all folds")
        axes.step(
            times, np.maximum.accumulate(scores), where="post", color=BLUE, label="best so far"
        )
        axes.legend(frameon=False, loc="lower right")
        # One poor trial would otherwise flatten all the rest.
        if (span := scores.max() - np.quantile(scores, 0.2)) > 0:
            axes.set_ylim(scores.max() - 2 * span, scores.max() + 0.15 * span)
    return figure


def _roc(curves: dict[int, np.ndarray], labels: Sequence[str]) -> Figure:
    figure, axes = _axes(4.4, "false positive rate", "true positive rate", "ROC")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    lines = [
        axes.plot([0, *np.linspace(0, 1, len(rates))], [0, *rates])[0] for rates in curves.values()
    ]
    axes.legend(
        lines, [labels[at][:24] for at in curves], frameon=False, loc="lower right", fontsize=8
    )
    return figure


def _calibration(said: np.ndarray, found: np.ndarray, labels: Sequence[str]) -> Figure:
    about = labels[1][:24] if len(labels) == 2 else "the likeliest class"
    figure, axes = _axes(4.4, f"predicted probability of {about}", "observed share", "Calibration")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(said, found, marker="o", color=BLUE)
    return figure


def _residuals(counts: np.ndarray, predictions: np.ndarray, residuals: np.ndarray) -> Figure:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    cloud, side = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    cloud.pcolormesh(predictions, residuals, np.sqrt(counts.T), cmap="Blues")
    cloud.axhline(0, color=GREY, linewidth=0.8)
    cloud.set(
        xlabel="prediction", ylabel="true value - prediction", title="Residuals (darker: more rows)"
    )
    side.stairs(counts.sum(axis=0), residuals, orientation="horizontal", fill=True, color=BLUE)
    side.set(xlabel="rows")
    return figure


def _axes(width: float, x: str, y: str, title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y, title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return text.getvalue()
