"""What a store was made for, as digests, so that another search is not mixed into it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np

from autoflow.components.component import FOREIGN
from autoflow.components.step import digest
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.table import Table
from autoflow.task.target import Target


def identity_of(
    table: Table,
    target: Target,
    groups: np.ndarray | None,
    space: WorkflowSpace,
    preset: str,
    scorer: Any,
    cv: Any,
) -> dict[str, Any]:
    """`preset` is the name that the space was asked for by, if it was."""
    columns, places = {}, {}
    for block in table.blocks:
        for at, column in enumerate(block.columns):
            levels = list(block.levels[at]) if block.levels else []
            columns[column.name] = digest(
                np.nan_to_num(block.values[:, at], nan=np.inf).tobytes(), levels
            )
            places[column.name] = column.profile and column.profile.group
    steps = [step for edge in space._space.edges for c in edge.candidates for step in c.steps]
    classes = [step.component.factory for step in steps if step.component.role == FOREIGN]
    splits = [edge.to_dict() for edge in space._space.edges if len(edge.heads) > 1]
    thresholds = [split.get("threshold") for split in splits if isinstance(split, dict)]
    return {
        "table": columns,
        "target": _digest([target.values, target.classes]),
        "sample_weight": _digest(target.weights),
        "groups": _digest(groups),
        "column groups": places,
        "space": _digest([space._space.to_dict(), classes]),
        "preset": preset and f"{preset} {thresholds}",
        "metric": _digest(scorer),
        "cv": _digest(cv),
    }


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    # A preset grows between releases, and the store goes on with the one that it has.
    same_preset = given["preset"] and given["preset"] == stored["preset"]
    skipped = {
        "preset",
        "space" if same_preset else "",
        "column groups" if stored["table"] != given["table"] else "",
    }
    found = []
    for name, old in stored.items():
        if name not in skipped and old != (new := given[name]):
            columns = (
                sorted(c for c in {*old, *new} if old.get(c) != new.get(c))
                if isinstance(old, dict)
                else []
            )
            found.append(f"{name} (columns {columns[:5]})" if columns else name)
    return found


def _digest(value: Any) -> str:
    return digest(_described(value))


def _described(value: Any, depth: int = 0) -> Any:
    """Plain data that is the same in every process, as pickles and reprs are not."""

    def inner(item: Any) -> Any:
        return _described(item, depth + 1)

    if value is None or isinstance(value, str | bytes | int | float) or depth > 24:
        return value if depth <= 24 else None
    if isinstance(value, np.ndarray | np.generic):
        return digest(
            value.astype(float).tobytes() if value.dtype.kind in "biuf" else value.tolist()
        )
    if isinstance(value, Mapping):
        return sorted((str(key), inner(item)) for key, item in value.items())
    if isinstance(value, list | tuple | range):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        return inner([value.co_code, value.co_names, value.co_consts])
    if hasattr(value, "__qualname__"):
        return inner(value.__code__) if value.__name__ == "<lambda>" else value.__qualname__
    if hasattr(value, "_score_func"):
        return inner([value._score_func, value._sign, value._kwargs])
    if hasattr(value, "get_params"):
        return type(value).__name__, inner(value.get_params(deep=False))
    if hasattr(value, "test_fold"):  # a PredefinedSplit's repr leaves its folds out
        return inner(value.test_fold)
    return re.sub(r" at 0x\w+", "", repr(value))
