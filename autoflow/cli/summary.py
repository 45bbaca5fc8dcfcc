"""What the commands that train a model say about it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from autoflow.cli.terminal import say, show


def summarize_fit(model: Any, output: Path) -> None:
    show_members(model.leaderboard_, model._searched.evidence.metric)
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
    validation = model._searched.evidence
    say(
        f"{validation.metric} out of fold (higher is better): {validation.score:.5g}; "
        f"naive baseline: {validation.baseline:.5g}"
    )


def say_threshold(model: Any) -> None:
    """Say how a model of two classes decides."""
    task = model._fitted.model.task
    if task.n_classes == 2:
        say(
            f"It predicts {task.pos_label!r} where its probability is above {model.threshold_:.3g}."
        )
