"""Lets the commands treat a model of one target and a model of several alike."""

from __future__ import annotations

from typing import Any

from autoflow.cli import options


def names_in(texts: list[str] | None, columns: Any) -> Any:
    """Read `--target`, which may be repeated or hold commas, as `y`: a name or a list of them."""
    if not texts:
        return None
    names = options.split_names(texts, columns)
    return names[0] if len(names) == 1 else names


def has_several(model: Any) -> bool:
    return len(model.target_names_) > 1


def each(model: Any) -> list[Any]:
    """Return an estimator for each of the model's targets."""
    return [model.for_target(name) for name in model.target_names_]


def first(model: Any) -> Any:
    """Return the first target's estimator, which reads a table as all of them do."""
    return model.for_target(model.target_names_[0])
