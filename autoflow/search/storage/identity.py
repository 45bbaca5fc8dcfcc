"""What a store was made for, as digests, so that another search is not mixed into it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np

import hdl
from autoflow.components.base.component import USER
from autoflow.components.base.step import digest
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.table import PAST, Block, Table
from autoflow.task.target import Target

_BY_COLUMN = ("table", "column groups")
_MAX_DEPTH = 24


def identity_of(
    table: Table, target: Target, groups: np.ndarray | None, space: Any, cv: Any
) -> dict[str, Any]:
    """`space` is as the user gave it. A preset may grow, and the store goes on with what it has.

    The metric is not here: it is checked by scoring stored predictions again.
    """
    columns, places = {}, {}
    for block in table.blocks:
        for at, column in enumerate(block.columns):
            columns[column.name] = _digest_of_column(block, at)
            places[column.name] = column.profile and column.profile.group
    return {
        "table": columns,
        "target": digest_of([target.values, target.classes]),
        "sample_weight": digest_of(target.weights),
        "groups": digest_of(groups),
        "column groups": places,
        "space": digest_of(space),
        "cv": digest_of(cv),
        "time_column": target.task.time_column,
        "times": digest_of(target.times),
        "monotonic_cst": dict(target.task.monotonic),
    }


def _digest_of_column(block: Block, at: int) -> str:
    if block.kind == PAST:
        return block.values.fingerprint(block.columns[at].name)
    levels = list(block.levels[at]) if block.levels else []
    return digest(np.nan_to_num(block.values[:, at], nan=np.inf).tobytes(), levels)


def as_given(description: Any, space: WorkflowSpace) -> Any:
    """Return what the user decided about the space: its description, splits and own classes."""
    is_file = not isinstance(description, Mapping) and bool(re.search(r"\.\w+$", str(description)))
    splits = [step.parameters for step in _steps(space) if "threshold" in step.parameters]
    classes = [step.component.factory for step in _steps(space) if step.component.role == USER]
    thresholds = [split["threshold"] for split in splits]
    return [hdl.read(description) if is_file else description, thresholds, classes]


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Name the parts in which two identities differ."""
    found = []
    for name, new in given.items():
        old = stored.get(name, new)
        if old == new or (name == "column groups" and stored["table"] != given["table"]):
            continue
        columns = (
            [c for c in {*old, *new} if old.get(c) != new.get(c)] if name in _BY_COLUMN else []
        )
        found.append(f"{name} (columns {sorted(columns)[:5]})" if columns else name)
    return found


def _steps(space: WorkflowSpace) -> list[Any]:
    return [step for edge in space._space.edges for c in edge.candidates for step in c.steps]


def digest_of(value: Any) -> str:
    return digest(_described(value))


def _described(value: Any, depth: int = 0) -> Any:
    """Describe a value by plain data that, unlike a pickle, is the same in every process."""

    def inner(item: Any) -> Any:
        return _described(item, depth + 1)

    if depth > _MAX_DEPTH:
        return None
    if value is None or isinstance(value, str | bytes | int | float):
        return value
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
    if hasattr(value, "get_params"):
        return type(value).__name__, inner(value.get_params(deep=False))
    if hasattr(value, "test_fold"):  # A PredefinedSplit's repr leaves its folds out.
        return inner(value.test_fold)
    return re.sub(r" at 0x\w+", "", repr(value))
