"""A forecaster's HTML report."""

from __future__ import annotations

import os
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from autoflow.diagnostics.report import page, plots
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.plots import BLUE, GREY, ORANGE
from autoflow.forecasting.evaluation import COVERAGE, ScoredForecasts, Scores
from autoflow.forecasting.frequency import wall_clock
from autoflow.forecasting.metrics import MASE, RMSSE
from autoflow.forecasting.outcome import ForecastSearch
from autoflow.outcome import now
from autoflow.search.leaderboard import leaderboard
from autoflow.warning_filters import silenced
from hdl.picture import Picture
from hdl.writing import write_bytes

_SHOWN_SERIES, _SHOWN_TRIALS = 3, 25
_MOST_SHOWN_PERIODS = 400
_TITLE_LENGTH = 44


def write_report(
    path: str | os.PathLike[str],
    record: ForecastSearch,
    model_id: str,
    ensemble: Picture,
    scored: ScoredForecasts | None,
    new_scores: Scores | None,
) -> None:
    """`scored` are the forecasts to plot. With no `new_scores`, they are the backtests'."""
    scores = new_scores or record.scores
    with matplotlib.rc_context(plots.STYLE), silenced("Glyph .* missing"):
        figures = {
            "steps": [_error_by_step(scores), _coverage_by_step(scores)],
            "search": [plots.score_over_time(record.trials, record.scores.metric)],
            **(_examples(scored) if scored else {}),
        }
        shown = {name: [page.markup(plots.to_svg(f)) for f in own] for name, own in figures.items()}
    board = leaderboard(record.trials, record.weights)
    worst = pd.DataFrame(scores.worst, columns=["series", "MASE", "seasonal naive MASE"])
    html = page.template("forecast.html").render(
        record=record,
        model_id=model_id,
        today=now()[:10],
        layout=record.layout,
        scores=scores,
        is_backtest=new_scores is None,
        was_trained_on=new_scores and scored and scored.are_mostly_before(record.trained_until),
        errors=scores.table().rename(index=_title, columns=_title).rename_axis("").reset_index(),
        metric=words_for(scores.metric),
        coverage=scores.errors[COVERAGE][0],
        worst=worst,
        plots=shown,
        ensemble=page.inline(ensemble),
        space=page.inline(record.space.draw()),
        board=page.top_trials(board, _SHOWN_TRIALS, record.scores.metric),
        failures=board.dropna(subset="error")[["trial", "learner", "error"]].head(_SHOWN_TRIALS),
    )
    write_bytes(path, html.encode(errors="replace"))


def _title(name: str) -> str:
    if name in (MASE, RMSSE, "mae", "rmse", "wape"):
        return name.upper()
    return words_for(name).title + (", negated" if name.startswith("neg_") else "")


def _examples(scored: ScoredForecasts) -> dict[str, list[Figure]]:
    """Plot the largest series, some of middling error, and the worst."""
    rows = scored.rows
    sizes = pd.Series(np.abs(rows.actual)).groupby(rows.series).mean()
    ranked = scored.mase_by_series(scored.prediction).sort_values(ascending=False).index
    largest = list(sizes.nlargest(_SHOWN_SERIES).index)
    middle = [series for series in ranked[len(ranked) // 2 :] if series not in largest]
    chosen = {"largest": largest}
    if len(sizes) > _SHOWN_SERIES:
        chosen |= {"typical": middle[:_SHOWN_SERIES], "worst": list(ranked[:_SHOWN_SERIES])}
    return {name: [_forecast_of(scored, series) for series in own] for name, own in chosen.items()}


def _forecast_of(scored: ScoredForecasts, series: int) -> Figure:
    """Plot the series' latest forecast among those that reach furthest."""
    history, panel = scored.rows.history, scored.rows.history.panel
    own = np.flatnonzero(scored.rows.series == series)
    pasts = scored.rows.pasts.take(own)
    counts = np.bincount(pasts.origin)
    origin = np.flatnonzero(counts == counts.max())[-1]
    is_shown = pasts.origin == origin
    own, ahead = own[is_shown], pasts.target_slots[is_shown]
    length = min(
        max(3 * panel.horizon, min(panel.season, 5 * panel.horizon), 16), _MOST_SHOWN_PERIODS
    )
    stop = pasts.ranges.stop[origin]
    slots = np.arange(max(pasts.ranges.start[origin], stop - length), ahead.max() + 1)

    def times(at: np.ndarray) -> Any:
        found = history.times(np.full(len(at), series), at)
        return wall_clock(found) if history.layout.frequency.is_dated else found

    columns = history.layout.columns
    title = history.label(series)[:_TITLE_LENGTH]
    figure, axes = plots.new_axes("", str(columns.target)[:_TITLE_LENGTH], title)
    dot = {"marker": "o", "markersize": 4 if len(own) < 3 else 0}
    band = scored.band[own].T
    if len(own) > 1:
        axes.fill_between(times(ahead), *band, color=BLUE, alpha=0.2, linewidth=0, label="80% band")
    else:
        axes.vlines(times(ahead), *band, color=BLUE, alpha=0.3, linewidth=6, label="80% band")
    axes.plot(times(slots), panel.values[slots], color="#222", linewidth=1, label="what happened")
    naive = pasts.seasonal_naive()[is_shown]
    axes.plot(times(ahead), naive, color=ORANGE, linewidth=0.9, label="seasonal naive", **dot)
    axes.plot(times(ahead), scored.prediction[own], color=BLUE, label="forecast", **dot)
    if history.layout.frequency.is_dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=7, columnspacing=1)
    return figure


def _error_by_step(scores: Scores) -> Figure:
    steps, model, naive, _ = scores.by_step.T
    figure, axes = _by_step("MASE", "Error by step")
    axes.plot(steps, model, marker="o", markersize=3, color=BLUE, label="forecast")
    axes.plot(steps, naive, marker="o", markersize=3, color=ORANGE, label="seasonal naive")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


def _coverage_by_step(scores: Scores) -> Figure:
    figure, axes = _by_step("values within the band", "Coverage of the 80% band")
    axes.axhline(0.8, linestyle=":", color=GREY)
    axes.plot(scores.by_step[:, 0], scores.by_step[:, 3], marker="o", markersize=3, color=BLUE)
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _by_step(label: str, title: str) -> tuple[Figure, Any]:
    figure, axes = plots.new_axes("periods ahead", label, title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure, axes
