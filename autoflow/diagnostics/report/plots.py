"""The report's plots, as SVG."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from autoflow.model.validation_summary import ValidationSummary
from autoflow.search.trial import COMPLETE, Trial
from autoflow.warning_filters import silenced

BLUE, ORANGE, GREY = "#3b6ea5", "#d9822b", "#9a9a9a"
# For the first evidence and the second.
_SOURCES = (("out of fold", BLUE), ("new rows", ORANGE))
# Narrow enough to be read on a phone.
_INCHES = 4.4, 3.3
# Text stays text: neither drawn as outlines, nor read as mathematics.
STYLE = {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False, "font.size": 9}


def all_plots(
    trials: Sequence[Trial],
    evidences: Sequence[ValidationSummary],
    labels: Sequence[str],
    positive: int | None,
) -> dict[str, str]:
    """`evidences` are from the folds, and then perhaps from new rows.

    They are about the second of two classes, and are mirrored if `positive` is the first.
    """
    first, figures = evidences[0], {}
    # The browser sets the text in its own fonts, so it does not matter that ours lack a letter.
    with matplotlib.rc_context(STYLE), silenced("Glyph .* missing"):
        if any(evidence.timeline for evidence in evidences):
            figures["timeline"] = _error_over_time(evidences, bool(labels))
        if first.roc:
            figures["roc"] = _roc(evidences, labels, positive)
        if first.calibration:
            figures["calibration"] = _calibration(evidences, labels, positive)
        for evidence, (source, _) in zip(evidences, _SOURCES):
            if evidence.residuals:
                figures[f"residuals {source}"] = _residuals(source, *evidence.residuals)
        figures["search"] = score_over_time(trials, first.metric)
        return {name: to_svg(figure) for name, figure in figures.items()}


def _error_over_time(evidences: Sequence[ValidationSummary], of_classes: bool) -> Figure:
    figure, axes = new_axes(
        "", "log loss" if of_classes else "mean absolute error", "Error over time"
    )
    for evidence, (source, colour) in zip(evidences, _SOURCES):
        if line := evidence.timeline:
            times = line.times.astype("datetime64[s]") if line.kind == "date" else line.times
            axes.plot(times, line.errors, marker="o", markersize=3, color=colour, label=source)
            axes.set_xlabel(line.column[:40])
            if line.kind == "date":
                axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
                axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


def score_over_time(trials: Sequence[Trial], metric: str) -> Figure:
    figure, axes = new_axes("seconds", metric, "Progress of the search")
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


def _roc(
    evidences: Sequence[ValidationSummary], labels: Sequence[str], positive: int | None
) -> Figure:
    is_binary = positive is not None
    title = "ROC, out of fold" if positive is None else f"ROC for {labels[positive][:24]}"
    figure, axes = new_axes("false positive rate", "true positive rate", title)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    lines, names = [], []
    for evidence, (source, colour) in zip(evidences, _SOURCES if is_binary else _SOURCES[:1]):
        for at, rates in (evidence.roc or {}).items():
            curve = np.array([[0, *np.linspace(0, 1, len(rates))], [0, *rates]])
            curve = 1 - curve[::-1] if positive == 0 else curve
            lines += axes.plot(*curve, color=colour if is_binary else None)
            names.append(source if is_binary else labels[at][:24])
    axes.legend(lines, names, frameon=False, loc="lower right", fontsize=8)
    return figure


def _calibration(
    evidences: Sequence[ValidationSummary], labels: Sequence[str], positive: int | None
) -> Figure:
    about = "the likeliest class" if positive is None else labels[positive][:24]
    figure, axes = new_axes(f"predicted probability of {about}", "observed share", "Calibration")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    for evidence, (source, colour) in zip(evidences, _SOURCES):
        if evidence.calibration:
            curve = np.array(evidence.calibration)
            curve = 1 - curve if positive == 0 else curve
            axes.plot(*curve, marker="o", markersize=4, color=colour, label=source)
    axes.legend(frameon=False, loc="lower right")
    return figure


def _residuals(
    source: str, counts: np.ndarray, predictions: np.ndarray, residuals: np.ndarray
) -> Figure:
    figure, axes = new_axes(
        "prediction (darker: more rows)", "true value - prediction", f"Residuals, {source}"
    )
    axes.pcolormesh(predictions, residuals, np.sqrt(counts.T), cmap="Blues", rasterized=True)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.locator_params(nbins=5)
    return figure


def new_axes(x: str, y: str, title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=_INCHES, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y, title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return text.getvalue()
