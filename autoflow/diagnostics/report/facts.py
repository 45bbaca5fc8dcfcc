"""States what a model is: its identity, its training, its rules, and the training rows it holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from autoflow.components.base.component import USER
from autoflow.diagnostics import wording
from autoflow.diagnostics.report.metrics import words_for
from autoflow.model.model import Model
from autoflow.outcome import Fitted, SearchResult
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE
from autoflow.workflow.fitted import FoldModel
from autoflow.workflow.plan import plan_of
from hdl.drawing import titled
from hdl.space import Space

_SECONDS_PER_DAY = 86_400
_UNKNOWN_CONTENTS = "unknown, since it is not one of AutoFlow's own steps"


def model_facts(record: SearchResult, model: Model) -> dict[str, str]:
    """Return a sentence or two under each heading that applies to this model."""
    task, named, profiles = model.task, record.named or {}, record.manager._profiles
    rows = record.summary.rows if record.summary else profiles[0].rows
    facts = {"Training": f"{rows:,} rows. The model reads {_columns(model)}."}
    if "sample_weight" in named:
        facts["Weights"] = f"Each row counts by its value of {named['sample_weight']!r}."
    elif record.evidence.is_weighted:
        facts["Weights"] = "Each row counts by a weight that was given with it."
    if task.time_column:
        holds_dates = any(p.name == task.time_column and p.kind == "date" for p in profiles)
        facts["Time"] = _time(task.time_column, task.gap, holds_dates)
    if "groups" in named:
        facts["Groups"] = (
            f"Rows with the same {named['groups']!r} were never split between training and "
            "validation, so the scores are for new ones."
        )
    elif task.entity_column:
        facts["Repeated entity"] = (
            f"Several rows share each {task.entity_column!r}. The model is made both for those "
            "that it has seen and for new ones."
        )
    if task.n_classes == 2:
        facts["Cut-off"] = _cutoff(model, record.evidence.metric)
    elif model.blend.class_scales is not None:
        title = words_for(record.evidence.metric).title
        facts["Decision"] = f"The probabilities are weighted for the best {title} before one wins."
    if task.costs:
        negative = task.classes.tolist()[1 - task.positive]  # type: ignore[union-attr]
        facts["Costs"] = (
            f"Flagging a row that is {negative!r} costs {task.costs[FALSE_POSITIVE]:g}. "
            f"Passing a row that is {task.pos_label!r} costs {task.costs[FALSE_NEGATIVE]:g}."
        )
    if model.blend.calibration:
        facts["Calibration"] = (
            "After training, the probabilities were corrected on recent rows. The validation "
            "figures on this page are from before that."
        )
    return facts


def constraints(record: SearchResult, model: Model) -> list[str]:
    """Return a sentence for each monotonic constraint."""
    task, profiles = model.task, {profile.name: profile for profile in record.manager._profiles}
    subject = task.pick(f"The probability of {task.pos_label!r}", "The prediction")
    sentences = []
    for name, sign in task.monotonic_cst.items():
        along = "rises"
        if name in profiles and profiles[name].ordered_levels:
            along = "goes along " + " → ".join(map(wording.level, profiles[name].ordered_levels))
        sentences.append(f"{subject} never {'falls' if sign > 0 else 'rises'} as {name!r} {along}.")
    return sentences


def held_rows(record: SearchResult, fitted: Fitted) -> pd.DataFrame:
    """Return a row for each step of the saved model that holds training rows, or may do so."""
    model, best = fitted.model, fitted.best_workflow
    holders: dict[tuple[str, str], list[str]] = {}
    for member in model.members:
        workflow = record.trials[member.trial].settled()
        for found in dict.fromkeys(_holders(workflow, list(model.schema.groups), member.folds)):
            holders.setdefault(found, []).append(f"trial {member.trial}")
    if record.best not in record.members:
        groups = list(best.schema_.groups)
        for found in dict.fromkeys(_holders(best.workflow, groups, [best.model_])):
            holders.setdefault(found, []).append(f"trial {record.best} (not in the ONNX file)")
    lines = [(step, ", ".join(trials), what) for (step, what), trials in holders.items()]
    return pd.DataFrame(lines, columns=["step", "in", "holds"])


def _holders(
    workflow: Space, groups: list[str], folds: Sequence[FoldModel]
) -> Iterator[tuple[str, str]]:
    """Yield the label of each step that holds rows in some fold, with what it holds."""
    plan = plan_of(workflow, groups)
    steps = [*(operation.step for operation in plan.operations), plan.learner, *plan.target_steps]
    for fold in folds:
        objects: list[Any] = [node.step.step for node in fold.nodes]
        for step, fitted in zip(steps, [*objects, fold.head.learner, *fold.head.target_steps]):
            if step.component.role == USER:
                yield step.name, _UNKNOWN_CONTENTS
            elif step.component.holds_rows and fitted is not None and fitted.has_learnt():
                yield titled(step.component.title, step.name), step.component.holds_rows


def _columns(model: Model) -> str:
    columns = wording.count(len(model.schema.profiles), "column")
    if related := model.schema.related:
        return f"{columns}, of which {len(related.features):,} are made from related tables"
    return columns


def _time(column: str, gap: float, holds_dates: bool) -> str:
    text = f"The model is made for rows later in {column!r}, and was validated on later rows."
    if not gap:
        return text
    length = f"{gap / _SECONDS_PER_DAY:.4g} days" if holds_dates else f"{gap:.4g}"
    return (
        f"{text} A gap of {length} lay between those and the rows that it had learnt from, since "
        "an outcome takes that long to be known."
    )


def _cutoff(model: Model, metric: str) -> str:
    blend = model.blend
    if blend.is_set_by_hand:
        origin = "That value was set by hand."
    elif model.task.costs:
        origin = "Above that value, flagging is the cheaper choice under the costs."
    elif blend.class_scales is not None:
        origin = f"That value was tuned for the best {words_for(metric).title}."
    else:
        origin = "That value is the default: it was not tuned, and no costs were given."
    return (
        f"A row is flagged as {model.task.pos_label!r} if its probability of that is above "
        f"{blend.cutoff_for(blend.positive):.4g}. {origin}"
    )
