"""Before a search: computes the features of related tables, and adds them to the main table."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.components import aggregators
from autoflow.components.base.step import sample_rows
from autoflow.manager.data_manager import DataManager
from autoflow.manager.problem import Problem
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.related.cells import CellReader
from autoflow.related.feature_set import RelatedFeatures
from autoflow.related.features import Aggregate, Feature, name_of
from autoflow.related.linking import link_tables
from autoflow.related.links import MAIN
from autoflow.related.schema import aggregate_profile, beside
from autoflow.related.tables import LinkedTables
from autoflow.task.target import Target
from autoflow.training.related_edges import node_of, related_edges
from autoflow.warning_filters import silenced

# The features of all rows take at most this many cells, unless that would leave very few.
_MOST_CELLS, _FEWEST_FEATURES = 20_000_000, 30
# Where they would take more, at most this share of the rows picks those to compute. So few rows
# hardly make the folds optimistic, though they are validated on too.
_SHARE_THAT_PICKS, _MOST_ROWS_THAT_PICK = 0.1, 10_000


def add_related_features(
    problem: Problem, manager: DataManager, related: Any, description: Mapping[str, Any]
) -> tuple[Problem, dict[str, Any]]:
    """Add the features to `manager`. Return the problem with them, and the completed space."""
    added = _add_features(problem, manager, related, description)
    # Arrow keeps the memory of the files that it read, which the workers will need.
    pa.default_memory_pool().release_unused()
    return added


def _add_features(
    problem: Problem, manager: DataManager, related: Any, description: Mapping[str, Any]
) -> tuple[Problem, dict[str, Any]]:
    kinds = {profile.label: profile.kind for profile in manager._profiles}
    kind = kinds.get(problem.time_column)
    tables, readers = link_tables(
        problem.frame, related, problem.time_column, kind if kind in ("num", "date") else None
    )
    description, proposed, has_edge = related_edges(description, tables, readers)
    features = _named(list(proposed), problem.frame.columns, tables, readers)
    made = RelatedFeatures.of(tables, readers, features)
    made = _within_memory(made, tables, problem.target)
    columns = made.from_tables(tables)
    signatures = {name: proposed[feature] for name, feature in made.features.items()}
    profiles = _aggregate_profiles(columns, made, signatures)
    profiles += _lookup_profiles(columns, made, signatures, manager, has_edge)
    names = [profile.name for profile in profiles]
    frame = beside(problem.frame, columns[names])
    main = manager._schema
    schema = Schema.learn(frame, [*main.profiles, *profiles], [*main.labels, *names])
    manager._schema = replace(schema, related=made.keeping(set(names)))
    return replace(problem, frame=frame), description


def _named(
    features: Sequence[Feature],
    taken: Sequence[Hashable],
    tables: LinkedTables,
    readers: Mapping[str, CellReader],
) -> dict[str, Feature]:
    """Names differ from each other and from the main table's in more than case, as SQL needs."""
    labels = Counter(str(label) for reader in readers.values() for label in reader.categories)
    ambiguous = frozenset(label for label, count in labels.items() if count > 1)
    in_dates = tables.cutoff is None or tables.cutoff.holds_dates
    used, named = {str(label).lower() for label in taken}, {}
    for feature in features:
        name = stem = name_of(feature, in_dates, ambiguous)
        for count in itertools.count(2):
            if name.lower() not in used:
                break
            name = f"{stem} ({count})"
        used.add(name.lower())
        named[name] = feature
    return named


def _within_memory(made: RelatedFeatures, tables: LinkedTables, target: Target) -> RelatedFeatures:
    """Of too many aggregates for so many rows, keep those that are most useful on a sample."""
    n_rows = tables.n_rows(MAIN)
    aggregates = [name for name, f in made.features.items() if isinstance(f, Aggregate)]
    most = max(_FEWEST_FEATURES, _MOST_CELLS // n_rows)
    if len(aggregates) <= most:
        return made
    rows = sample_rows(n_rows, min(_MOST_ROWS_THAT_PICK, math.ceil(_SHARE_THAT_PICKS * n_rows)), 0)
    frames = {**tables.frames, MAIN: tables.frames[MAIN].iloc[rows]}
    with silenced():
        sample = made.keeping(set(aggregates)).from_tables(
            LinkedTables(frames, tables.links, tables.cutoff)
        )
    order = aggregators.most_useful(sample.to_numpy(), target.take(rows), 0)
    return made.keeping(made.features.keys() - set(sample.columns[order[most:]]))


def _aggregate_profiles(
    columns: pd.DataFrame, made: RelatedFeatures, signatures: Mapping[str, list[str]]
) -> list[Profile]:
    """Constant features are left out, and of equal ones in a table the first stands for all."""
    profiles: dict[tuple[str, bytes], Profile] = {}
    for name, feature in made.features.items():
        if not isinstance(feature, Aggregate):
            continue
        values, node = columns[name].to_numpy(), node_of(feature, made.links)
        key = (node, blake2b(np.where(np.isnan(values), np.inf, values).tobytes()).digest())
        profile = profiles.get(key) or aggregate_profile(name, values, node)
        if profile.cardinality + bool(profile.missing) < 2:
            continue
        own = tuple(dict.fromkeys([*profile.aggregators, *signatures[name]]))
        profiles[key] = replace(profile, aggregators=own)
    return list(profiles.values())


def _lookup_profiles(
    columns: pd.DataFrame,
    made: RelatedFeatures,
    signatures: Mapping[str, list[str]],
    manager: DataManager,
    has_edge: set[str],
) -> list[Profile]:
    """Looked-up columns are read like the main table's. Dates and text join its groups."""
    profiles = []
    for name, feature in made.features.items():
        if isinstance(feature, Aggregate):
            continue
        profile, node = manager._place(columns[name], name, None), node_of(feature, made.links)
        if profile.group and profile.kind in ("num", "cat") and node in has_edge:
            own = tuple(dict.fromkeys(signatures[name]))
            profile = replace(profile, group=node, aggregators=own)
        if profile.group:
            profiles.append(profile)
    return profiles
