"""The arguments of `fit`, read and checked."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.data_manager import check_not_empty, described_places, find_target
from autoflow.manager.frames import as_frame, column_or_values
from autoflow.manager.target import check_learnable, read_target
from autoflow.task.target import Target


@dataclass(frozen=True, eq=False)
class Problem:
    frame: pd.DataFrame
    target: Target
    target_name: Hashable
    groups: np.ndarray | None
    # `column_descriptions`, with the columns that held the target, the weights and the groups.
    descriptions: dict[str, list[Hashable]]

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        task: str,
        descriptions: Mapping[str, Any] | None,
        sample_weight: Any,
        groups: Any,
    ) -> Problem:
        frame = as_frame(X, descriptions)
        check_not_empty(frame)
        places = described_places(frame, descriptions)
        values, used = find_target(frame, y, places)
        if values is None:
            raise ValueError(
                "AutoFlow requires y to be passed, but the target y is None. "
                "Give its values, or its column's name."
            )
        places |= dict.fromkeys(used, "target")
        columns = {}
        for role, given in (("sample_weight", sample_weight), ("groups", groups)):
            if given is not None:
                columns[role], taken = column_or_values(frame, given, role)
                places = dict.fromkeys(taken, "ignore") | places
        target = read_target(values, task, columns.get("sample_weight"))
        check_learnable(target)
        described: dict[str, list[Hashable]] = {}
        for label, place in places.items():
            described.setdefault(place, []).append(label)
        name = "target" if values.name is None else values.name
        groups = columns["groups"].to_numpy() if "groups" in columns else None
        return cls(frame, target, name, groups, described)
