"""Which class is the positive one where `pos_label` has not said so, and the warning of it."""

from __future__ import annotations

import warnings
from typing import Any

from autoflow.exceptions import DataWarning
from autoflow.task.task import Task

_USUAL_CLASSES = ([0, 1], [-1, 1])
_AFFIRMATIVE_WORDS = frozenset({"yes", "y", "true", "t", "positive", "pos", "1"})


def warn_of_assumed_class(task: Task, dependents: list[str], stacklevel: int = 2) -> None:
    """Name the class that was taken as positive for `dependents`, such as "monotonic_cst"."""
    if task.classes is None or task.n_classes != 2 or not dependents:
        return
    if task.classes.tolist() in _USUAL_CLASSES:
        return
    other = task.classes.tolist()[1 - task.positive]
    warnings.warn(
        f"The positive class is taken to be {task.pos_label!r} for {' and '.join(dependents)}. "
        f"If {other!r} is the one to find, fit with pos_label={other!r}. "
        f"pos_label={task.pos_label!r} confirms it.",
        DataWarning,
        stacklevel=stacklevel + 1,
    )


def is_affirmative(task: Task) -> bool:
    """Tell whether the positive class has a name such as "yes", which leaves little doubt."""
    return str(task.pos_label).casefold() in _AFFIRMATIVE_WORDS


def scored_label(task: Task, pos_label: Any) -> Any:
    """Return the class that a fitted model's metrics score, given the estimator's `pos_label`."""
    if task.pos_label_index is not None or task.classes is None or task.n_classes != 2:
        return task.pos_label
    # Release 0.2 saved no positive class. Its `pos_label` was for metrics alone, and 1 by default.
    return 1 if pos_label is None and 1 in task.classes.tolist() else pos_label
