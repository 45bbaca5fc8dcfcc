"""Puts a task together. `fit`, `refit`, a single workflow and generated code all do it here."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from autoflow.task.losses import Loss
from autoflow.task.target import Target
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE, Task


def build_task(
    target: Target,
    *,
    loss: Loss | None = None,
    time_column: str | None = None,
    pos_label: Any = None,
    monotonic_cst: Mapping[str, int] | None = None,
    costs: Any = None,
    gap: float = 0.0,
    entity_column: str | None = None,
) -> Task:
    """Check the user's choices against the training target, and return them as one task.

    The target gives the classes and the lowest prediction. Columns go by their names in the schema.
    """
    loss = loss or target.task.loss
    _check_domain(loss, target.values)
    positive = positive_class(target.classes, pos_label)
    signs = read_constraints(monotonic_cst)
    if signs and target.n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs a number or two classes, but the target has {target.n_classes} "
            "classes. Leave it out, or merge the classes into two."
        )
    return Task(
        classes=target.classes,
        loss=loss,
        floor=loss.floor(target.values),
        time_column=time_column,
        monotonic={name: -sign if positive == 0 else sign for name, sign in signs.items()},
        pos_label_index=positive,
        costs=_read_costs(costs, target.n_classes),
        gap=gap,
        entity_column=entity_column,
    )


def rebuild_task(task: Task, target: Target) -> Task:
    """Return the task with the same choices, for other training rows."""
    is_binary = target.n_classes == 2
    return build_task(
        target,
        loss=task.loss,
        time_column=task.time_column,
        pos_label=task.pos_label if is_binary and task.positive == 0 else None,
        monotonic_cst=task.monotonic_cst,
        costs=task.costs,
        gap=task.gap,
        entity_column=task.entity_column,
    )


def positive_class(classes: np.ndarray | None, pos_label: Any) -> int | None:
    """Return the position of `pos_label` among two classes, or None if there are not two."""
    labels = [] if classes is None else classes.tolist()
    if pos_label is None:
        return 1 if len(labels) == 2 else None
    if len(labels) != 2:
        raise ValueError(
            f"pos_label needs two classes, and the target has {len(labels)}. Leave it unset."
        )
    if pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is no class. Choose one of {labels}.")
    return labels.index(pos_label)


def read_constraints(monotonic_cst: Any) -> dict[Any, int]:
    """Check the argument `monotonic_cst`, and return its columns that have a direction.

    A list of categories, from the lowest prediction to the highest, is the direction 1.
    """
    if monotonic_cst is None:
        return {}
    example = "such as {'duration': 1, 'income': -1, 'grade': ['A', 'B', 'C']}"
    if not isinstance(monotonic_cst, Mapping):
        raise ValueError(f"monotonic_cst is a dict of columns, {example}; not {monotonic_cst!r}.")
    signs = {}
    for name, given in monotonic_cst.items():
        if isinstance(given, list | tuple) and 1 < len(given) == len(set(map(str, given))):
            signs[name] = 1
        elif isinstance(given, Real) and given in (1, 0, -1):
            signs[name] = round(float(given))
        else:
            raise ValueError(
                f"monotonic_cst gives {name!r} {given!r}. Give 1, -1, or a list that holds each "
                f"of its categories once, {example}."
            )
    return {name: sign for name, sign in signs.items() if sign}


def _read_costs(costs: Any, n_classes: int) -> dict[str, float] | None:
    if costs is None:
        return None
    if not isinstance(costs, Mapping) or set(costs) != {FALSE_POSITIVE, FALSE_NEGATIVE}:
        raise ValueError(
            "costs is a dict of what each kind of mistake costs, such as "
            f"{{'false_positive': 1, 'false_negative': 5}}; not {costs!r}."
        )
    for mistake, cost in costs.items():
        if not isinstance(cost, Real) or not 0 < float(cost) < math.inf:
            raise ValueError(f"costs gives {mistake!r} {cost!r}. Give a number above 0.")
    if n_classes != 2:
        raise ValueError(
            f"costs needs two classes, and the target has {n_classes}. Leave it unset, and pass "
            "a scorer that counts your costs as the metric."
        )
    return {mistake: float(costs[mistake]) for mistake in (FALSE_POSITIVE, FALSE_NEGATIVE)}


def _check_domain(loss: Loss, values: np.ndarray) -> None:
    is_outside, description = loss.outside(values)
    if is_outside.any():
        raise ValueError(
            f"The model is fitted by {loss.name}, which is not defined where the target is "
            f"{description}, as it is in {is_outside.sum():,} rows. Choose another metric, or "
            "drop those rows."
        )
