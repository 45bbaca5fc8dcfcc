"""What the commands that train a model say about it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from autoflow.cli import targets
from autoflow.cli.terminal import say, show


def summarize_fit(model: Any, output: Path) -> None:
    metric = targets.first(model)._searched.evidence.metric
    show_members(model.leaderboard_, "mean score" if targets.has_several(model) else metric)
    say_validation_score(model)
    say_threshold(model)
    columns = model.data_manager_.describe()
    for row in columns[columns.why.str.startswith("set aside")].head(10).itertuples():
        say(f"Column {row.column!r} is {row.why}.")
    say(f"Saved {output}. Next: autoflow report {output} --output report.html")


def show_members(board: Any, metric: str) -> None:
    n_failed = int(board.error.notna().sum())
    failures = f" ({n_failed} failed)" if n_failed else ""
    members = board[board.weight > 0].sort_values("weight", ascending=False)
    say(f"The model, from {len(board)} trials{failures}:", "bold")
    show(
        ["weight", "learner", "trial", metric],
        zip(
            map("{:.0%}".format, members.weight),
            members.learner,
            members.trial,
            members.score.fillna(members.partial_score),
        ),
    )


def say_validation_score(model: Any) -> None:
    validation = targets.first(model)._searched.evidence
    if validation.situations:
        say(f"{validation.metric} out of fold (higher is better):", "bold")
        named = ["target"] if targets.has_several(model) else []
        lines = model.validation_.reset_index().itertuples(index=False)
        show([*named, "situation", "score", "std", "naive baseline", "rows"], lines)
        if model.gap_:
            gap = str(model.gap_).removesuffix(" 00:00:00")
            say(f"No fold trained on rows within a gap of {gap} before those it scored.")
        return
    say(
        f"{validation.metric} out of fold (higher is better): {validation.score:.5g}; "
        f"naive baseline: {validation.baseline:.5g}"
    )


def say_threshold(model: Any) -> None:
    """Say how a model of two classes decides."""
    for name, own in zip(model.target_names_, targets.each(model)):
        task, start = (
            own._fitted.model.task,
            f"For {name!r}, it" if targets.has_several(model) else "It",
        )
        if task.n_classes == 2:
            rule = f"where its probability is above {own.threshold_:.3g}"
            say(f"{start} predicts {task.pos_label!r} {rule}.")
