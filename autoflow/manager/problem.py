"""The arguments of `fit`, read and checked."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.manager.data_manager import check_not_empty, described_places, find_target
from autoflow.manager.frames import as_frame, column_or_values, find_label
from autoflow.manager.gaps import read_gap
from autoflow.manager.target import check_learnable, read_target
from autoflow.manager.times import read_times
from autoflow.task.target import Target
from autoflow.task.validation import Validation


class FitArguments(NamedTuple):
    """The arguments as they came."""

    X: Any
    y: Any
    descriptions: Mapping[str, Any] | None = None
    sample_weight: Any = None
    groups: Any = None
    time_column: Any = None
    related: Any = None
    gap: Any = None


@dataclass(frozen=True, eq=False)
class Problem:
    frame: pd.DataFrame
    target: Target
    target_name: Hashable
    groups: np.ndarray | None
    # `column_descriptions`, with the columns that held the target, the weights and the groups.
    descriptions: dict[str, list[Hashable]]
    time_column: Hashable
    # Those of `sample_weight` and `groups` that were given as a column's name.
    named: dict[str, Hashable]
    # The user's gap, in the time column's units. If it is None, it is still to be estimated.
    gap: float | None = None
    # The names of the columns that turned out to be ids, and so are not read as numbers.
    reread_ids: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: FitArguments, kind: str, time_style: Any = None) -> Problem:
        frame = as_frame(given.X, given.descriptions)
        check_not_empty(frame)
        places = described_places(frame, given.descriptions)
        values, used = find_target(frame, given.y, places)
        if values is None:
            raise ValueError(
                "AutoFlow requires y to be passed, but the target y is None. "
                "Give its values, or its column's name."
            )
        places |= dict.fromkeys(used, "target")
        columns = {}
        named: dict[str, Hashable] = {}
        for role, rows in (("sample_weight", given.sample_weight), ("groups", given.groups)):
            if rows is not None:
                columns[role], taken = column_or_values(frame, rows, role)
                places = dict.fromkeys(taken, "ignore") | places
                named.update(zip([role], taken))
        target = read_target(values, kind, columns.get("sample_weight"))
        check_learnable(target)
        time_column, times, holds = None, None, None
        if given.time_column is not None:
            time_column = _time_label(frame, given.time_column, places)
            times, holds = read_times(frame[time_column], time_style, places.get(time_column))
            if given.related is not None and np.ptp(times) == 0:
                # One cut-off for all rows limits the related tables, but orders nothing.
                times = None
            else:
                # Days numbered in a row would be set aside as a row id.
                places.setdefault(time_column, holds)
        described: dict[str, list[Hashable]] = {}
        for label, place in places.items():
            described.setdefault(place, []).append(label)
        name = "target" if values.name is None else values.name
        groups = columns["groups"].to_numpy() if "groups" in columns else None
        codes = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
        target = replace(target, validation=Validation(times, groups=codes))
        gap = read_gap(given.gap, holds)
        return cls(frame, target, name, groups, described, time_column, named, gap)


def _time_label(frame: pd.DataFrame, name: Any, places: Mapping[Hashable, str]) -> Hashable:
    if not isinstance(name, Hashable):
        raise ValueError("time_column is the name of one of the table's columns, not its values.")
    label = find_label(frame, name, "time_column")
    if places.get(label) == "target":
        raise ValueError(f"time_column {label!r} is the target. Name the column of the times.")
    return label
