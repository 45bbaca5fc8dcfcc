"""Sorts a table's columns into feature groups."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol

import pandas as pd

from autoflow.manager.frames import as_frame, column_or_values, find_label
from autoflow.manager.profile import GROUP_ALIASES, KIND_OF_GROUP, Profile
from autoflow.manager.profiling import profile_column, profile_plain_numbers
from autoflow.manager.schema import Schema
from autoflow.manager.table import unique_names
from autoflow.manager.target import find_missing_marks, infer_task
from autoflow.records import record
from autoflow.saving.pickles import PickledAsData

ROLES = {"target": "the target", "id": "described as an id", "ignore": "ignored"}
# The space "auto" sends a column with more levels than this to highC_cat, whatever its rows.
_AUTO_MAX_LEVELS = 32
_GROUPS_AFTER_SPLITS = ("cat_nan", "num_nan", "highC_cat", "lowR_cat")


class SearchedSpace(Protocol):
    def columns_by_group(self) -> dict[str, list[str]]: ...


@record(
    "data manager",
    fields=("_profiles", "_schema", "task", "highR_nan_threshold", "highC_cat_threshold"),
)
class DataManager(PickledAsData):
    """Gives each column its first feature group, from the training table alone.

    Parameters
    ----------
    X : table or path
        The training rows.
    y : array or column name, optional
        The target.
    column_descriptions : dict, optional
        The keys "target", "id" and "ignore" name columns that are not features. Any other key is
        a group, built in or new, and puts its columns there, as in `{"cat": ["zip"]}`.
    highR_nan_threshold : float
        A column with a higher ratio of missing values goes to `highR_nan`.
    highC_cat_threshold : float
        A category column with more distinct values per row is split off to `highC_cat`.
    task : "classification" or "regression", optional
        Inferred from the target if not given.

    Examples
    --------
    >>> DataManager({"a": [1.5, None, 2], "b": ["x", "y", "x"]}).column2feature_groups
    {'a': 'nan', 'b': 'cat'}
    """

    # In a fitted model, this is the space that was searched, whose splits `describe` follows.
    space: SearchedSpace | None = None

    def __init__(
        self,
        X: Any,
        y: Any = None,
        column_descriptions: Mapping[str, Any] | None = None,
        highR_nan_threshold: float = 0.5,
        *,
        highC_cat_threshold: float = 0.5,
        task: str | None = None,
    ) -> None:
        self.highR_nan_threshold = _ratio("highR_nan_threshold", highR_nan_threshold)
        self.highC_cat_threshold = _ratio("highC_cat_threshold", highC_cat_threshold)
        frame = as_frame(X, column_descriptions)
        check_not_empty(frame)
        places = described_places(frame, column_descriptions)
        target, used = find_target(frame, y, places)
        places |= dict.fromkeys(used, "target")
        self.task = task or (None if target is None else infer_task(target))
        names = unique_names(map(str, frame.columns))
        plain = profile_plain_numbers(frame, names)
        self._profiles = [
            self._in_own_group(plain[at])
            if at in plain and label not in places
            else self._place(frame.iloc[:, at], names[at], places.get(label))
            for at, label in enumerate(frame.columns)
        ]
        features = [profile for profile in self._profiles if profile.group]
        labels = [label for label in frame.columns if places.get(label) != "target"]
        self._schema = Schema.learn(frame, features, labels)

    @property
    def column2feature_groups(self) -> dict[Hashable, str]:
        """The first group of each column that is a feature."""
        return {profile.label: profile.group for profile in self._schema.profiles}

    def describe(self) -> pd.DataFrame:
        """Return a row for each column: its kind, its first group, where splits send it, and why.

        The splits are those of the model's space or, with no model, those of "auto".
        """
        after_splits = self._groups_after_splits()
        return pd.DataFrame(
            {
                "column": profile.label,
                "kind": profile.kind,
                "missing_ratio": profile.missing_ratio,
                "cardinality": profile.cardinality,
                "group": profile.group,
                "after_splits": " > ".join(after_splits.get(profile.name, [])),
                "why": profile.reason,
            }
            for profile in self._profiles
        )

    def _with_ids(
        self,
        frame: pd.DataFrame,
        categories: Mapping[Hashable, str],
        set_aside: Mapping[Hashable, str],
    ) -> DataManager:
        """Return a copy that reads some columns as categories and sets others aside.

        Both mappings go from a column's label to the reason.
        """
        if not categories and not set_aside:
            return self

        def placed(profile: Profile) -> Profile:
            if profile.label in set_aside:
                return replace(profile, group="", reason=f"set aside: {set_aside[profile.label]}")
            if profile.label not in categories:
                return profile
            profile = profile_column(frame[profile.label], profile.name, "cat")
            group = profile.plain_group(self.highR_nan_threshold)
            return replace(profile, group=group, reason=categories[profile.label])

        manager = object.__new__(type(self))
        vars(manager).update(vars(self), _profiles=list(map(placed, self._profiles)))
        features = [profile for profile in manager._profiles if profile.group]
        manager._schema = Schema.learn(frame, features, self._schema.labels)
        return manager

    def _place(self, series: pd.Series, name: str, place: str | None) -> Profile:
        if place in ROLES:
            return _profile_unread(series, name, place, self.task)
        if series.dtype.kind == "c":
            raise ValueError(f"Complex data not supported (column {series.name!r}).")
        profile = profile_column(series, name, KIND_OF_GROUP.get(place or ""))
        if place:
            return replace(profile, group=place, reason="placed by column_descriptions")
        return self._in_own_group(profile)

    def _in_own_group(self, profile: Profile) -> Profile:
        if profile.useless:
            return replace(profile, reason=f"set aside: {profile.useless}")
        own_group = profile.kind in ("date", "text")
        group = profile.kind if own_group else profile.plain_group(self.highR_nan_threshold)
        share = f"; {profile.missing_ratio:.1%} missing" if profile.missing else ""
        return replace(profile, group=group, reason=profile.reason + share)

    def _groups_after_splits(self) -> dict[str, list[str]]:
        if self.space is None:
            return {profile.name: self._splits_of_auto(profile) for profile in self._profiles}
        reached = self.space.columns_by_group()
        first_group = {profile.name: profile.group for profile in self._profiles}
        groups: dict[str, list[str]] = {}
        for group in _GROUPS_AFTER_SPLITS:
            for name in reached.get(group, []):
                if group != first_group.get(name):
                    groups.setdefault(name, []).append(group)
        return groups

    def _splits_of_auto(self, profile: Profile) -> list[str]:
        groups = []
        if profile.group in ("nan", "highR_nan"):
            groups.append("cat_nan" if profile.is_categorical else "num_nan")
        if profile.group in ("cat", "cat_nan") or "cat_nan" in groups:
            has_many = profile.has_many_levels(self.highC_cat_threshold, _AUTO_MAX_LEVELS)
            groups.append("highC_cat" if has_many else "lowR_cat")
        return groups


def check_not_empty(frame: pd.DataFrame) -> None:
    if len(frame) == 0:
        raise ValueError(f"The table has no rows: 0 sample(s) (shape={frame.shape}).")
    if frame.shape[1] == 0:
        raise ValueError(
            f"The table has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required."
        )


def described_places(frame: pd.DataFrame, descriptions: Any) -> dict[Hashable, str]:
    """Return the role or group that `column_descriptions` gives each column that it names."""
    if not isinstance(descriptions, Mapping | None):
        raise ValueError("column_descriptions must be a dict, such as {'id': 'PassengerId'}.")
    places: dict[Hashable, str] = {}
    for place, given in (descriptions or {}).items():
        if not isinstance(place, str) or not place.strip():
            raise ValueError(f"column_descriptions has the key {place!r}; keys are group names.")
        is_tuple_name = isinstance(given, tuple) and given in frame.columns.tolist()
        for name in given if pd.api.types.is_list_like(given) and not is_tuple_name else [given]:
            label = find_label(frame, name, f"{place!r} in column_descriptions")
            if places.setdefault(label, place) != place:
                raise ValueError(
                    f"Column {label!r} is described as both {places[label]!r} and {place!r}. "
                    "Keep one."
                )
    return {label: GROUP_ALIASES.get(place, place) for label, place in places.items()}


def find_target(
    frame: pd.DataFrame, y: Any, places: Mapping[Hashable, str]
) -> tuple[pd.Series | None, list[Hashable]]:
    """Return the target's values, from `y` or the descriptions, and any column that holds them."""
    described = [label for label, place in places.items() if place == "target"]
    if y is None and not described:
        return None, []
    values, used = column_or_values(frame, described[0] if y is None else y, "the target")
    if len({*used, *described}) > 1:
        raise ValueError(f"More than one column is named as the target: {[*used, *described]}.")
    return values, used or described


def _profile_unread(series: pd.Series, name: str, role: str, task: str | None) -> Profile:
    """A column that is no feature is only counted, so nothing in it can be refused."""
    distinct = series.astype(str).nunique() if series.dtype == object else series.nunique()
    marked, marks = find_missing_marks(series, task) if role == "target" else (0, "")
    reason = f"{ROLES[role]}; {marks} counted as missing" if marked else ROLES[role]
    missing = int(series.isna().sum()) + marked
    return Profile(series.name, name, role, len(series), missing, distinct, reason)


def _ratio(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)
