"""Lets `monotonic_cst` constrain a column of ordered categories."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import find_label
from autoflow.manager.ordinal import as_ranks, declared_order
from autoflow.manager.profile import BUILT_IN_GROUPS
from autoflow.task.building import read_constraints


def read_as_ranks(manager: DataManager, frame: pd.DataFrame, monotonic_cst: Any) -> None:
    """Make number columns of the constrained features whose categories have an order."""
    orders = _declared_orders(frame, monotonic_cst)
    changed = {}
    for profile in manager._schema.profiles:
        if profile.label in orders:
            ranks = as_ranks(profile, frame[profile.label], orders[profile.label])
            if profile.group in BUILT_IN_GROUPS:
                ranks = replace(ranks, group=ranks.plain_group(manager.highR_nan_threshold))
            changed[profile.name] = ranks
    if changed:
        manager._profiles = [changed.get(profile.name, profile) for profile in manager._profiles]
        features = tuple(changed.get(profile.name, profile) for profile in manager._schema.profiles)
        manager._schema = replace(manager._schema, profiles=features).relearn(frame)


def check_same_orders(manager: DataManager, frame: pd.DataFrame, monotonic_cst: Any) -> None:
    """Refuse a refit on categories in another order than the workflows were chosen for."""
    orders = _declared_orders(frame, monotonic_cst)
    for profile in manager._schema.profiles:
        given = orders.get(profile.label, ())
        if given != tuple(level for level in profile.ordered_levels if level in given):
            raise ValueError(
                f"The order of the categories of {profile.label!r} has changed since the workflows "
                f"were chosen, when it was {list(profile.ordered_levels)[:20]}. Call fit."
            )


def _declared_orders(frame: pd.DataFrame, monotonic_cst: Any) -> dict[Hashable, tuple[str, ...]]:
    orders = {}
    for column in read_constraints(monotonic_cst):
        label = find_label(frame, column, "monotonic_cst")
        if levels := declared_order(frame[label], monotonic_cst[column]):
            orders[label] = levels
    return orders
