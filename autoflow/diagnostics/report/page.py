"""Writes the HTML report, and a fitted model's view in a notebook."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from autoflow.diagnostics import wording
from autoflow.diagnostics.cutoffs import Cutoffs
from autoflow.diagnostics.explanations.edges import edge_worth, remarks
from autoflow.diagnostics.explanations.mixing import Predict
from autoflow.diagnostics.rates import weights_of
from autoflow.diagnostics.report import facts, tables
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.overview import column_lines, recounted, score_lines
from autoflow.diagnostics.report.rows import NEW_ROWS, VALIDATION, Measured, NewRows, measure
from autoflow.diagnostics.report.warnings import checks_run, report_warnings
from autoflow.model.drawing import draw_ensemble
from autoflow.model.identity import model_id
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.outcome import Fitted, SearchResult, now
from autoflow.search.leaderboard import leaderboard
from autoflow.task.building import positive_class
from hdl.picture import Picture
from hdl.writing import write_bytes

_SHOWN_TRIALS, _TRIALS_IN_A_NOTEBOOK = 25, 5
_SHOWN_SET_ASIDE = 10
# A table's cell that holds a number, perhaps with a spread or a percent sign, or nothing.
_FIGURE = re.compile(r"[-+\d.,e%± ]*")


def write_report(
    path: str | os.PathLike[str],
    record: SearchResult,
    fitted: Fitted,
    predict: Predict,
    new: NewRows | None,
    pos_label: Any,
) -> None:
    """Write the page. `predict` gives probabilities or numbers for a table that the schema read."""
    # Imported here, so that a notebook's view does not load matplotlib.
    from autoflow.diagnostics.report.plots import all_plots

    model, validation = fitted.model, record.evidence
    labels = [] if model.classes is None else list(map(str, model.classes))
    positive = positive_class(model.classes, pos_label) if labels else None
    measured = None if new is None else measure(model, validation, new, predict(new.table))
    scored = measured.evidence if measured else None
    first = f"{VALIDATION}, before calibration" if model.blend.calibration else VALIDATION
    at_new_threshold = recounted(validation, model)
    summaries = {first: at_new_threshold or validation} | ({NEW_ROWS: scored} if scored else {})
    cutoffs = _cutoffs(model, validation, scored, positive)
    plots = all_plots(record.trials, model, summaries, cutoffs, positive)
    typical_rows = new.table if new and new.are_typical else None
    described = record.manager.describe()
    page = template("report.html").render(
        record=record,
        model_id=model_id(model),
        today=now()[:10],
        task=model.task,
        evidence=validation,
        metric=words_for(validation.metric),
        labels=labels,
        positive=None if positive is None else labels[positive],
        threshold=model.blend.cutoff_for(model.blend.positive),
        is_recounted=at_new_threshold is not None,
        new=new,
        scored=scored,
        is_weighted=any(summary.is_weighted for summary in summaries.values()),
        scores=score_lines(list(summaries.values())),
        # Among many classes, each column is shown with the class that it moves most.
        effects=column_lines(
            model, predict, record.summary, typical_rows, positive if labels else 0
        ),
        effects_are_drawn=typical_rows is None,
        warnings=report_warnings(record, model, positive, new, measured),
        checks=checks_run(record, model, new),
        facts=facts.model_facts(record, model),
        constraints=facts.constraints(record, model),
        reads_entity=model.task.entity_column in [p.name for p in model.schema.profiles],
        held_rows=facts.held_rows(record, fitted),
        situations=tables.situation_table(validation),
        rate_tables=_rate_tables(summaries, labels),
        cutoff_tables=[
            (
                source,
                tables.cutoff_table(own, model.blend.cutoff_for(own.positive), model.task.costs),
            )
            for source, own in cutoffs.items()
        ],
        segments=_segment_table(model, new, measured, positive),
        confusions=[
            (source, tables.confusion_table(summary.confusion, labels))
            for source, summary in summaries.items()
            if summary.confusion is not None
        ],
        plots={section: list(map(markup, svgs)) for section, svgs in plots.items()},
        drift=tables.drift_table(new.drift) if new and new.drift is not None else None,
        columns=tables.column_table(record),
        set_aside=described[described.why.str.startswith("set aside")].head(_SHOWN_SET_ASIDE),
        **_about_the_search(record, fitted),
    )
    write_bytes(path, page.encode(errors="replace"))


def notebook_view(record: SearchResult, fitted: Fitted) -> str:
    """Return the HTML that a notebook shows: the score, the ensemble and the best trials."""
    board, metric = leaderboard(record.trials, record.weights), record.evidence.metric
    shown = top_trials(board, _TRIALS_IN_A_NOTEBOOK, metric).head(_TRIALS_IN_A_NOTEBOOK)
    return template("notebook.html").render(
        record=record,
        metric=words_for(metric),
        picture=inline(ensemble_picture(record, fitted)),
        board=shown.drop(columns="steps"),
    )


def ensemble_picture(record: SearchResult, fitted: Fitted) -> Picture:
    workflows = {number: record.trials[number].settled() for number in record.members}
    return draw_ensemble(fitted.model, workflows)


def top_trials(board: pd.DataFrame, count: int, metric: str = "score") -> pd.DataFrame:
    """Return the leaderboard's best `count` trials, and any members of the model below them."""
    board, words = board[(board.index < count) | (board.weight > 0)], words_for(metric)
    steps = []
    for chosen in board.filter(like="->").to_numpy():
        labels = (label for label in chosen if pd.notna(label) and not label.startswith("operate."))
        steps.append("; ".join(map(tables.titled_candidate, dict.fromkeys(labels))))
    columns = {
        "trial": board.trial,
        words.title: words.shown(board.score),
        "weight": [f"{weight:.0%}" if weight else "" for weight in board.weight],
        "learner": board.learner.map(tables.titled_candidate),
        "status": board.status,
        "seconds": [f"{seconds:,.2f}" for seconds in board.fit_time],
        "steps": steps,
    }
    return pd.DataFrame(columns)


def _cutoffs(
    model: Model,
    validation: ValidationSummary,
    scored: ValidationSummary | None,
    positive: int | None,
) -> dict[str, Cutoffs]:
    """Return the positive class's cut-offs, by the name of the rows that they were counted on."""
    first = "calibration rows" if model.blend.calibration else VALIDATION
    found = {first: validation.cutoffs, NEW_ROWS: scored.cutoffs if scored else None}
    return {source: own for source, own in found.items() if own and own.positive == positive}


def _rate_tables(summaries: dict[str, ValidationSummary], labels: Sequence[str]) -> list[Any]:
    """Return each source of rows with its overall rates, and its table of deciles or classes."""
    found = []
    for source, summary in summaries.items():
        if summary.deciles:
            found.append(
                (source, summary.rates, tables.decile_table(summary.deciles, bool(labels)))
            )
        elif summary.rates:
            found.append((source, summary.rates, tables.class_table(summary, labels)))
    return found


def _segment_table(
    model: Model, new: NewRows | None, measured: Measured | None, positive: int | None
) -> tables.MarkedTable | None:
    if new is None or new.segments is None or measured is None:
        return None
    weights = weights_of(new.metric.target) if new.metric else np.ones(new.table.rows)
    return tables.segment_table(new.segments, measured, model, positive, weights)


def _about_the_search(record: SearchResult, fitted: Fitted) -> dict[str, Any]:
    worth, board = edge_worth(record), leaderboard(record.trials, record.weights)
    return {
        "best": record.trials[record.best],
        "statuses": Counter(trial.status for trial in record.trials),
        "space": inline(record.space.draw()),
        "workflow": inline(fitted.best_workflow._draw(remarks(worth))),
        "ensemble": inline(ensemble_picture(record, fitted)),
        "worth": tables.worth_table(worth, record.trials[record.best].workflow),
        "board": top_trials(board, _SHOWN_TRIALS, record.evidence.metric),
        "failures": board.dropna(subset="error")[["trial", "learner", "error"]].head(_SHOWN_TRIALS),
    }


def inline(picture: Picture) -> Markup:
    """Return a picture as an SVG element for a template."""
    return markup(picture.pipe("svg", encoding="utf-8"))


def markup(svg: str) -> Markup:
    """Return an SVG file's element for a template. Graphviz and matplotlib escape its text."""
    return Markup(svg[svg.index("<svg") :])


def template(name: str) -> jinja2.Template:
    """Return one of the templates. It escapes all text that is not `Markup`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoflow.diagnostics.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "cell": _cell,
        "score": _score,
        "counted": wording.count,
        "figure_columns": _figure_columns,
    }
    environment.globals |= {"cell": _cell, "percentage": tables.percentage}
    return environment.get_template(name)


def _cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else wording.number(float(value))
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)


def _score(value: float) -> str:
    """Format a score. Those between 0.01 and 10 get three decimals, so that they line up."""
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 10 else _cell(value) or "n/a"


def _figure_columns(frame: pd.DataFrame) -> list[bool]:
    """Tell for each column whether it holds only figures, which are aligned to the right."""
    return [all(_FIGURE.fullmatch(_cell(value)) for value in cells) for _, cells in frame.items()]
