"""Draws the report's plots as SVG."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from autoflow.diagnostics.cutoffs import Cutoffs
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.rows import NEW_ROWS
from autoflow.diagnostics.timeline import Timeline
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.search.trial import COMPLETE, Trial
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE
from autoflow.warning_filters import silenced

BLUE, ORANGE, GREY = "#3b6ea5", "#d9822b", "#9a9a9a"
# A plot is narrow enough to be read on a phone.
_INCHES = 4.4, 3.3
# Text is neither drawn as outlines nor read as mathematics.
STYLE = {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False, "font.size": 9}
_MAX_LABEL = 24
_EQUAL_COSTS = {FALSE_POSITIVE: 1.0, FALSE_NEGATIVE: 1.0}
# The plots of cut-offs end where fewer than this share of the positive rows would be flagged.
_LEAST_RECALL = 0.02

# Each summary stands under the name of its rows: validation first, and then perhaps new rows.
Summaries = Mapping[str, ValidationSummary]


def all_plots(
    trials: Sequence[Trial],
    model: Model,
    summaries: Summaries,
    cutoffs: Mapping[str, Cutoffs],
    positive: int | None,
) -> dict[str, list[str]]:
    """Return the plots of each section of the page. `positive` is a position among two classes."""
    labels = [] if model.classes is None else [str(label)[:_MAX_LABEL] for label in model.classes]
    metric = next(iter(summaries.values())).metric
    # The browser sets the text in its own fonts, so it does not matter that ours lack a letter.
    with matplotlib.rc_context(STYLE), silenced("Glyph .* missing"):
        figures = {
            "rates": _rate_plots(summaries, labels, positive),
            "cutoff": _cutoff_plots(cutoffs, model, labels, positive),
            "errors": _error_plots(summaries, labels, positive),
            "search": [score_over_time(trials, metric)],
        }
        return {section: list(map(to_svg, own)) for section, own in figures.items()}


def _rate_plots(
    summaries: Summaries, labels: Sequence[str], positive: int | None
) -> Iterator[Figure]:
    if labels:
        yield _calibration(summaries, labels, positive)
    if any(summary.deciles for summary in summaries.values()):
        yield _gains(summaries, labels[positive]) if positive is not None else _means(summaries)
    if any(s.timeline and s.timeline.observed is not None for s in summaries.values()):
        yield _rates_over_time(summaries, None if positive is None else labels[positive])


def _cutoff_plots(
    cutoffs: Mapping[str, Cutoffs], model: Model, labels: Sequence[str], positive: int | None
) -> Iterator[Figure]:
    if not cutoffs or positive is None:
        return
    threshold, costs = model.blend.cutoff_for(positive), model.task.costs
    x = f"cut-off on the probability of {labels[positive]}"
    y = "cost per row" if costs else "wrong decisions per row"
    cost_figure, cost_axes = new_axes(x, y, "Cost against the cut-off")
    share_figure, share_axes = new_axes(x, "", "What is flagged")
    for source, own in cutoffs.items():
        line = {"color": _colour(source)}
        cost_axes.plot(own.thresholds, own.cost(costs or _EQUAL_COSTS), label=source, **line)
        share_axes.plot(own.thresholds, own.recall, **line)
        share_axes.plot(own.thresholds, own.flagged, "--", **line)
    share_axes.plot([], [], color=GREY, label=f"of the {labels[positive]} rows")
    share_axes.plot([], [], "--", color=GREY, label="of all rows")
    share_axes.yaxis.set_major_formatter(PercentFormatter(1))
    useful = [own.thresholds[own.recall >= _LEAST_RECALL] for own in cutoffs.values()]
    right = min(1, 1.1 * max(np.concatenate(useful).max(initial=0.01), threshold))
    for axes in (cost_axes, share_axes):
        axes.axvline(
            threshold, color="#444", linewidth=1, linestyle=":", label="the model's cut-off"
        )
        axes.set_xlim(0, right)
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    # Under a rare class, flagging every row costs so much that it would flatten the rest.
    curves = [own.cost(costs or _EQUAL_COSTS) for own in cutoffs.values()]
    if ceiling := 2.5 * max(curve[-1] for curve in curves):
        cost_axes.set_ylim(top=min(ceiling, cost_axes.get_ylim()[1]))
    yield from (cost_figure, share_figure)


def _error_plots(
    summaries: Summaries, labels: Sequence[str], positive: int | None
) -> Iterator[Figure]:
    if next(iter(summaries.values())).roc:
        yield _roc(summaries, labels, positive)
    for source, summary in summaries.items():
        if summary.residuals:
            yield _residuals(source, *summary.residuals)
    if any(summary.timeline for summary in summaries.values()):
        yield _error_over_time(summaries, bool(labels))


def score_over_time(trials: Sequence[Trial], metric: str) -> Figure:
    """Plot each complete trial's score at the time when it ended, and the best so far."""
    words = words_for(metric)
    figure, axes = new_axes("seconds", words.title, "Progress of the search")
    complete = [(trial.finish_time, trial.score) for trial in trials if trial.status == COMPLETE]
    if complete:
        times, scores = np.transpose(sorted(complete))
        best = words.shown(np.maximum.accumulate(scores))
        axes.scatter(times, words.shown(scores), s=12, color=GREY, label="a complete trial")
        axes.step(times, best, where="post", color=BLUE, label="best so far")
        axes.legend(frameon=False)
        # One poor trial would otherwise flatten all the rest.
        if (span := scores.max() - np.quantile(scores, 0.2)) > 0:
            axes.set_ylim(sorted(words.shown(scores.max() + span * np.array([-2, 0.15]))))
    return figure


def _calibration(summaries: Summaries, labels: Sequence[str], positive: int | None) -> Figure:
    about = "the likeliest class" if positive is None else labels[positive]
    observed = "share that are of it" if positive is None else "observed rate"
    figure, axes = new_axes(f"predicted probability of {about}", observed, "Calibration")
    for source, summary in summaries.items():
        if summary.deciles:
            curve = np.array([summary.deciles.predicted, summary.deciles.observed])
        else:
            # Of two classes, this curve is about the second.
            curve = np.array(summary.calibration or ([], []))
            curve = 1 - curve if positive == 0 else curve
        axes.plot(*curve, marker="o", markersize=4, color=_colour(source), label=source)
    _add_diagonal(axes)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def _means(summaries: Summaries) -> Figure:
    figure, axes = new_axes("predicted mean", "observed mean", "The deciles")
    for source, summary in summaries.items():
        if deciles := summary.deciles:
            line = {"marker": "o", "markersize": 4, "color": _colour(source), "label": source}
            axes.plot(deciles.predicted, deciles.observed, **line)
    _add_diagonal(axes)
    axes.locator_params(nbins=5)
    return figure


def _add_diagonal(axes: Any) -> None:
    ends = np.array([*axes.get_xlim(), *axes.get_ylim()])
    ends = np.array([ends.min(), ends.max()])
    axes.plot(ends, ends, ":", color=GREY, label="as predicted", zorder=1)
    axes.set(xlim=ends, ylim=ends)
    axes.legend(frameon=False)


def _gains(summaries: Summaries, label: str) -> Figure:
    figure, axes = new_axes(
        "share of rows, highest probability first", f"share of {label} found", "Cumulative gains"
    )
    for source, summary in summaries.items():
        if (deciles := summary.deciles) and deciles.observed.any():
            totals = (deciles.weight, deciles.weight * deciles.observed)
            shares = [np.append(0, each.cumsum() / each.sum()) for each in totals]
            axes.plot(*shares, marker="o", markersize=3, color=_colour(source), label=source)
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="guessing")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower right")
    return figure


def _rates_over_time(summaries: Summaries, label: str | None) -> Figure:
    figure, axes = new_axes("", "mean" if label is None else f"rate of {label}", "Over time")
    for source, summary in summaries.items():
        if (line := summary.timeline) and line.observed is not None:
            times, colour = _time_axis(axes, line), _colour(source)
            axes.plot(times, line.observed, "o", markersize=3, color=colour)
            axes.plot(times, line.predicted, color=colour, label=f"predicted, {source}")
    axes.plot([], [], "o", markersize=3, color=GREY, label="observed")
    if label is not None:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


def _error_over_time(summaries: Summaries, of_classes: bool) -> Figure:
    error = "log loss" if of_classes else "mean absolute error"
    figure, axes = new_axes("", error, "Error over time")
    for source, summary in summaries.items():
        if line := summary.timeline:
            style = {"marker": "o", "markersize": 3, "color": _colour(source), "label": source}
            axes.plot(_time_axis(axes, line), line.errors, **style)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


def _time_axis(axes: Any, line: Timeline) -> np.ndarray:
    """Label the horizontal axis for a timeline, and return its times as they are plotted."""
    axes.set_xlabel(line.column[:40])
    if line.kind != "date":
        return line.times
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return line.times.astype("datetime64[s]")


def _roc(summaries: Summaries, labels: Sequence[str], positive: int | None) -> Figure:
    """Plot the positive class for each source of rows, or else the classes in validation."""
    title = "ROC curves in validation" if positive is None else f"ROC curve for {labels[positive]}"
    figure, axes = new_axes("false positive rate", "true positive rate (recall)", title)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    lines, names = [], []
    for source, summary in list(summaries.items())[: 1 if positive is None else None]:
        for at, rates in (summary.roc or {}).items():
            curve = np.array([[0, *np.linspace(0, 1, len(rates))], [0, *rates]])
            # Of two classes, the curve is about the second, and the first's is its mirror image.
            curve = 1 - curve[::-1] if positive == 0 else curve
            lines += axes.plot(*curve, color=None if positive is None else _colour(source))
            names.append(labels[at] if positive is None else source)
    axes.legend(lines, names, frameon=False, loc="lower right", fontsize=8)
    return figure


def _residuals(
    source: str, counts: np.ndarray, predictions: np.ndarray, residuals: np.ndarray
) -> Figure:
    figure, axes = new_axes(
        "prediction (darker: more rows)", "true value minus prediction", f"Residuals, {source}"
    )
    axes.pcolormesh(predictions, residuals, np.sqrt(counts.T), cmap="Blues", rasterized=True)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.locator_params(nbins=5)
    return figure


def _colour(source: str) -> str:
    return ORANGE if source == NEW_ROWS else BLUE


def new_axes(x: str, y: str, title: str) -> tuple[Figure, Any]:
    """Return a figure of the report's size and its axes, with these labels."""
    figure = Figure(figsize=_INCHES, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y, title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def to_svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()
