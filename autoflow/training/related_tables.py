"""Before a search: gives each related table its edge, and computes what its aggregators propose."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.components import aggregators, catalogue
from autoflow.components.aggregators import Aggregator
from autoflow.components.base.component import DENSE
from autoflow.components.base.step import sample_rows
from autoflow.hdl.binding import bind
from autoflow.hdl.hdl_constructor import parse_space
from autoflow.manager.data_manager import DataManager
from autoflow.manager.problem import Problem
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.related.cells import CellReader
from autoflow.related.description import ChildTable, describe_child
from autoflow.related.feature_set import RelatedFeatures
from autoflow.related.features import Age, Aggregate, Column, Feature, name_of, tables_of
from autoflow.related.linking import link_tables
from autoflow.related.links import MAIN, owner_of
from autoflow.related.schema import aggregate_profile, beside, features_per_table
from autoflow.related.tables import LinkedTables
from autoflow.task.target import Target
from autoflow.warning_filters import silenced
from hdl.candidates import Step
from hdl.edges import Edge
from hdl.errors import HDLError, located, nearest
from hdl.parameters import Parameter

_DROP = "operate.drop"
_SIMPLER_CHAINS = (
    ("aggregate.summary", "aggregate.windows", "aggregate.last", "aggregate.trends"),
    ("aggregate.shares", "aggregate.per_category"),
)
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
    nodes = {name: _Node(name, tables, readers) for name in tables.links}
    description = _with_default_edges(description, nodes, len(problem.frame))
    space = bind(parse_space(description), {}, None)
    proposed: dict[Feature, list[str]] = {}
    for edge in space.edges:
        with located(f"Edge {edge.key!r}"):
            for feature, signature in _proposed_on(edge, nodes):
                proposed.setdefault(feature, []).append(signature)
    has_edge = {tail for edge in space.edges for tail in edge.tails}
    for name in nodes:
        if name not in has_edge:
            proposed |= {feature: [] for feature in nodes[name].features(None)}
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


class _Node:
    """One related table as a node of the space, with the features that it can be asked for."""

    def __init__(self, name: str, tables: LinkedTables, readers: Mapping[str, CellReader]) -> None:
        self.name, self._links, self._reader = name, tables.links, readers[name]
        self._cutoff = tables.cutoff
        # The table that is aggregated for the main rows, and whose rows this one adds to.
        root = name
        while (owner := owner_of(root, self._links)) != MAIN:
            root = owner
        self.is_lookup = self._links[root].is_lookup
        self._child: ChildTable | None = None
        if not self.is_lookup:
            self._child = describe_child(root, tables, readers)
        self._proposed: dict[str, list[Feature]] = {}
        self._functions: dict[str, Any] = {}

    def features(self, step: Aggregator | None) -> list[Feature]:
        """What `step` proposes. With None, all that the table gives to a step of another kind."""
        if self._child is None:
            return list(self._looked_up(only_numbers=step is not None))
        step = step or aggregators.Everything()
        function = getattr(step, "function", None)
        if self._functions.setdefault(step.signature, function) != function:
            raise HDLError(
                f"{step.component.name}: two different functions have the same name, as all "
                "lambdas do. Give each its own `name`."
            )
        if step.signature not in self._proposed:
            try:
                proposed = aggregators.proposals(step, self._child, self._is_own)
            except ValueError as error:
                raise HDLError(f"{step.component.name}: {error}") from None
            self._proposed[step.signature] = proposed
        return self._proposed[step.signature]

    def _is_own(self, feature: Aggregate) -> bool:
        return _node_of(feature, self._links) == self.name

    def _looked_up(self, only_numbers: bool) -> Iterator[Feature]:
        for label, profile in self._reader.profiles.items():
            if profile.kind == "num" or not only_numbers:
                yield Column(self.name, label)
            if label in self._reader.dates and self._cutoff and self._cutoff.holds_dates:
                yield Age(Column(self.name, label))


def _node_of(feature: Feature, links: Mapping[str, Any]) -> str:
    """A feature that reads several tables belongs to the one that is farthest down."""
    read = tables_of(feature)
    return next(name for name in reversed(list(links)) if name in read)


def _with_default_edges(
    description: Mapping[str, Any], nodes: Mapping[str, _Node], n_rows: int
) -> dict[str, Any]:
    space = parse_space(description)
    with_exit = {tail for edge in space.edges if not edge.in_place for tail in edge.tails}
    for edge in space.edges:
        for name in nodes.keys() & edge.heads if not edge.in_place else ():
            raise HDLError(f"Edge {edge.key!r} ends in {name!r}, which is a related table.")
    head = "num" if "num" in with_exit else space.learner_edge.tails[0]
    most = features_per_table(n_rows, sum(not node.is_lookup for node in nodes.values()))
    edges: dict[str, Any] = {}
    for name, node in nodes.items():
        if name in with_exit:
            continue
        if node.is_lookup:
            # Its columns may be categories, and may be missing, so they go where both are sorted.
            if "nan" in with_exit:
                edges[f"{name}->nan"] = ["operate.keep_going", _DROP]
            continue
        edges[f"{name}->{head}"] = _default_candidates(node, most)
    return {**description, **edges}


def _default_candidates(node: _Node, max_features: int) -> list[Any]:
    searched = {
        "_type": "int_loguniform",
        "_value": [8, 2 * max_features],
        "_default": max_features,
    }
    everything = {"_name": "aggregate.all", "max_features": searched}
    imputer = {"_name": "impute.fill_num", "add_indicator": False, "_vanilla": True}
    candidates: list[Any] = [
        everything,
        {
            "_chain": [everything, "scale.signed_log", imputer],
            "_for": [DENSE],
            "_default_for": [DENSE],
        },
    ]
    for chain in _SIMPLER_CHAINS:
        if names := [name for name in chain if node.features(_aggregator_named(name))]:
            each = {"max_features": max(8, max_features // len(names))}
            candidates.append({"_chain": [{"_name": name, **each} for name in names]})
    return [*candidates, _DROP]


def _aggregator_named(name: str) -> Aggregator:
    return catalogue.find(Step(name)).factory()


def _proposed_on(edge: Edge, nodes: Mapping[str, _Node]) -> Iterator[tuple[Feature, str]]:
    """The features that the edge's candidates need, each with its aggregator's signature or ""."""
    tables = [nodes[tail] for tail in edge.tails if tail in nodes]
    steps: list[Aggregator | None] = []
    for candidate in edge.candidates:
        leading = list(itertools.takewhile(aggregators.is_aggregator, candidate.steps))
        if any(map(aggregators.is_aggregator, candidate.steps[len(leading) :])):
            raise HDLError("aggregators must come first in their chain.")
        steps += [variant for step in leading for variant in _variants(step)]
        if not leading and candidate.steps[0].name != _DROP:
            steps.append(None)
    if any(steps) and not tables:
        tail = edge.tails[0]
        raise HDLError(f"{tail!r} is no related table. {nearest(tail, nodes)}")
    for node in tables:
        proposed = [
            (f, step.signature if step else "") for step in steps for f in node.features(step)
        ]
        if any(steps) and not proposed:
            raise HDLError(
                f"its aggregators find nothing to aggregate in {node.name!r}. Windows, trends and "
                "last values need a `time`, and shares need categories. Try aggregate.summary."
            )
        yield from proposed


def _variants(step: Step) -> Iterator[Aggregator]:
    """The aggregator under each choice of the parameters that decide its features."""
    options = {}
    for name, value in step.parameters.items():
        if not isinstance(value, Parameter):
            options[name] = (value,)
        elif name != "max_features":
            if value.type != "choice":
                raise HDLError(f"{step.name} can search {name!r} only as a `choice`.")
            options[name] = value.values
    for values in itertools.product(*options.values()):
        yield step.component.factory(**dict(zip(options, values)))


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
        values, node = columns[name].to_numpy(), _node_of(feature, made.links)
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
        profile, node = manager._place(columns[name], name, None), _node_of(feature, made.links)
        if profile.group and profile.kind in ("num", "cat") and node in has_edge:
            own = tuple(dict.fromkeys(signatures[name]))
            profile = replace(profile, group=node, aggregators=own)
        if profile.group:
            profiles.append(profile)
    return profiles
