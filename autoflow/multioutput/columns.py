"""Recognises a `y` of several targets, and reads their values, some of which may be missing."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.frames import as_frame, find_label, has_names, locate
from autoflow.manager.problem import FitArguments
from autoflow.manager.target import marked_as_missing

MAX_TARGETS = 1_000


def split_off_targets(given: FitArguments) -> tuple[FitArguments, pd.DataFrame | None]:
    """Return the arguments, and a column for each target if there are several.

    Those columns are then neither in the arguments' table nor in their descriptions.
    """
    descriptions = given.descriptions if isinstance(given.descriptions, Mapping) else {}
    described = descriptions.get("target")
    y = described if given.y is None and isinstance(described, list) else given.y
    if not isinstance(y, list | tuple | pd.Index) and len(_shape(y)) != 2:
        return given, None
    frame = as_frame(given.X, given.descriptions)
    given = given._replace(X=frame)
    if _are_names(y, frame):
        used = [find_label(frame, name, "the targets") for name in y]
        if len(used) == 1:
            return given._replace(y=used[0]), None
        targets = _columns(frame, used)
    elif len(shape := _shape(y)) == 2 and shape[1] > 1:
        targets = _as_table(y, len(frame))
        used = [name for name in targets.columns if _is_copy(targets[name], frame)]
    elif isinstance(y, pd.DataFrame) and shape[1] == 1 and has_names(y):
        values = _as_table(y, len(frame)).iloc[:, 0]
        return given._replace(y=values.name if _is_copy(values, frame) else values), None
    else:
        return given, None
    if targets.shape[1] > MAX_TARGETS:
        raise ValueError(
            f"y has {targets.shape[1]:,} targets, and the limit is {MAX_TARGETS:,}. Fit a model "
            "for each part of them."
        )
    for role in ("sample_weight", "groups", "time_column"):
        if isinstance(label := getattr(given, role), str) and label in used:
            raise ValueError(f"{role} {label!r} is one of the targets. Name another column.")
    for place, labels in descriptions.items():
        for label in labels if isinstance(labels, list) else [labels]:
            if place != "target" and isinstance(label, str) and label in used:
                raise ValueError(
                    f"{label!r} is a target, and column_descriptions has it under {place!r} too. "
                    "Take it out there: no target is a feature."
                )
    if described is not None:
        listed = described if isinstance(described, list) else [described]
        if others := [name for name in listed if name not in used]:
            raise ValueError(f"column_descriptions names the target {others[0]!r}, but y does not.")
        given = given._replace(
            descriptions={k: v for k, v in descriptions.items() if k != "target"}
        )
    return given._replace(X=frame.drop(columns=used), y=None), targets


def targets_of_new_rows(frame: pd.DataFrame, y: Any, names: Sequence[Hashable]) -> pd.DataFrame:
    """Return a column for each of a fitted model's targets, in its order and under its names.

    Columns that have those names are matched by name, and any others by position.
    """
    if y is None:
        if absent := [name for name, at in zip(names, locate(frame, names)) if at is None]:
            raise ValueError(
                f"The table has no column {absent[0]!r}. Add the targets, or pass them as y."
            )
        y = list(names)
    if _are_names(y, frame):
        targets = _columns(frame, [find_label(frame, name, "the targets") for name in y])
    elif len(_shape(y)) == 2:
        targets = _as_table(y, len(frame))
    else:
        raise ValueError(
            f"The model has {len(names)} targets, so y needs a column or a name for each. For one "
            "of them, use model.for_target(name)."
        )
    positions = locate(targets, names)
    if None not in positions:
        targets = targets.iloc[:, positions]
    elif targets.shape[1] != len(names):
        raise ValueError(
            f"y has {targets.shape[1]} columns, and the model has the {len(names)} targets "
            f"{list(names)[:20]}."
        )
    elif any(at not in (None, own) for own, at in enumerate(positions)):
        raise ValueError(f"y has only some of the targets {list(names)[:20]}, in another order.")
    return targets.set_axis(target_index(names), axis=1)


def known_rows(values: pd.Series, kind: str) -> np.ndarray:
    """Return a mask of the rows whose value is not missing, blank, infinite or marked so."""
    is_missing = values.isna().to_numpy() | marked_as_missing(values, kind)[0]
    if values.dtype.kind == "O":
        is_missing |= values.astype(str).str.strip().eq("").to_numpy(bool, na_value=True)
    elif values.dtype.kind == "f":
        is_missing |= np.isinf(values.to_numpy(float, na_value=np.nan))
    return ~is_missing


def target_index(names: Sequence[Hashable]) -> pd.Index:
    return pd.Index(list(names), name="target", tupleize_cols=False)


def side_by_side(names: Sequence[Hashable], columns: Iterable[pd.Series]) -> pd.DataFrame:
    """Return a column for each of these targets."""
    table = pd.concat(columns, axis=1, ignore_index=True, sort=False)
    return table.set_axis(target_index(names), axis=1)


@contextmanager
def naming_target(name: Hashable) -> Iterator[None]:
    """Say which target an error is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Target {name!r}: {error}") from error


def _shape(y: Any) -> tuple[int, ...]:
    if isinstance(y, list | tuple):
        return (len(y), *np.shape(y[0])) if y else (0,)
    if hasattr(y, "shape"):
        return tuple(y.shape)
    return np.asarray(y).shape if hasattr(y, "__array__") else ()


def _are_names(y: Any, frame: pd.DataFrame) -> bool:
    """Tell a list of columns' names from a list of one target's values."""
    if not isinstance(y, list | tuple | pd.Index) or not 0 < len(y) <= frame.shape[1]:
        return False
    if not all(isinstance(name, Hashable) for name in y):
        return False
    if isinstance(y, tuple) and y in frame.columns.tolist():
        return False
    are_columns = [at is not None for at in locate(frame, list(y))]
    are_words = all(isinstance(name, str) for name in y)
    if len(y) == len(frame):
        return are_words and all(are_columns) and len(set(y)) == len(y)
    return are_words or all(are_columns)


def _columns(frame: pd.DataFrame, labels: list[Hashable]) -> pd.DataFrame:
    if len(set(labels)) < len(labels):
        raise ValueError(f"y names a column more than once: {labels[:20]}.")
    return frame.iloc[:, locate(frame, labels)]


def _as_table(y: Any, rows: int) -> pd.DataFrame:
    targets = as_frame(y.toarray() if hasattr(type(y), "toarray") else y)
    if len(targets) != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: the table has {rows:,} rows, and y has "
            f"{len(targets):,}."
        )
    if has_names(targets):
        return targets
    # Bare positions would be mistaken for the columns of a table that has no names either.
    return targets.set_axis([f"target_{at}" for at in range(targets.shape[1])], axis=1)


def _is_copy(values: pd.Series, frame: pd.DataFrame) -> bool:
    """Tell whether the table holds this target under the same name."""
    if values.name not in frame.columns.tolist():
        return False
    own, given = (s.reset_index(drop=True).astype(object) for s in (frame[values.name], values))
    both = own.notna() & given.notna()
    return bool((own[both] == given[both]).all())
