"""Features from related tables as columns of the main table, which its schema reads."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.frames import as_row
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.related.feature_set import RelatedFeatures

_CELLS_FOR_A_LEARNER, _MOST_FEATURES = 1_500_000, 360
_FEATURES_PER_TABLE = (20, 250)


def aggregate_profile(name: str, values: np.ndarray, table: str) -> Profile:
    """An aggregate is a plain number, with no unit and no code for a missing value."""
    present = values[~np.isnan(values)]
    counts = len(values), len(values) - len(present), len(np.unique(present))
    return Profile(name, name, "num", *counts, "an aggregate", NumberStyle(), group=table)


def features_per_table(n_rows: int, n_tables: int) -> int:
    """How many features of each table a learner gets by default.

    With few rows, picking costs accuracy and saves no time. With many, it is the other way round.
    """
    in_all = min(_CELLS_FOR_A_LEARNER / n_rows, _MOST_FEATURES)
    return int(np.clip(in_all / max(1, n_tables), *_FEATURES_PER_TABLE))


def usual_profiles(schema: Schema) -> Sequence[Profile]:
    """The profiles, with only as many of each related table as a learner gets by default."""
    if schema.related is None or not schema.profiles:
        return schema.profiles
    tables = [name for name in schema.related.links if not schema.related.is_looked_up(name)]
    most = features_per_table(schema.profiles[0].rows, len(tables))
    return [
        profile
        for group, profiles in schema.groups.items()
        for profile in profiles[: most if group in tables else None]
    ]


def without_features(schema: Schema, names: Collection[str]) -> Schema:
    return replace(
        schema,
        profiles=tuple(profile for profile in schema.profiles if profile.name not in names),
        labels=tuple(label for label in schema.labels if label not in names),
        fills={name: fill for name, fill in schema.fills.items() if name not in names},
        related=schema.related.keeping(schema.related.features.keys() - set(names)),
    )


class RelatedScore:
    """Gives scikit-learn's `score` the argument `related`. It stands before their mixin."""

    _with_features: Callable[[Any, Any], Any]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, related: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor."""
        rows = self._with_features(X, related)
        return super().score(rows, y, sample_weight)  # type: ignore[misc]


def main_labels(schema: Schema) -> list[Hashable]:
    """The columns that the main table itself had at fit, without the target."""
    made: RelatedFeatures | None = schema.related
    return [label for label in schema.labels if made is None or label not in made.features]


def with_features(schema: Schema, X: Any, related: Any, row_as_dict: bool = False) -> Any:
    """The rows `X`, with the features that the schema makes from the `related` tables.

    Rows that hold all those features already, as the result of `to_sql` does, need no tables.
    With `row_as_dict`, a single row comes back as a dict, which is much quicker to make.
    """
    made: RelatedFeatures | None = schema.related
    if made is None:
        if related is not None and (not isinstance(related, Mapping) or len(related)):
            raise ValueError("The model was fitted without related tables. Leave `related` out.")
        return X
    frame = schema.frame(X)
    present = made.features.keys() & frame.columns.tolist()
    if related is None and len(present) == len(made.features):
        return frame
    if row_as_dict and (row := as_row(frame)):
        return dict(zip(*row)) | made.compute_row(frame, related)
    frame = frame.drop(columns=list(present)) if present else frame
    return beside(frame, made.compute(frame, related))


def beside(main: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """Both tables side by side. They have the same index, in which labels may repeat."""
    joined = pd.concat([main, features], axis=1)
    joined.attrs = main.attrs
    return joined
