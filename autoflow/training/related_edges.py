"""Gives each related table its edge in the space, and lists the features that the edges need."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from autoflow.components import aggregators, catalogue
from autoflow.components.aggregators import Aggregator
from autoflow.components.base.component import DENSE
from autoflow.hdl.binding import bind
from autoflow.hdl.hdl_constructor import parse_space
from autoflow.related.cells import CellReader
from autoflow.related.description import ChildTable, describe_child
from autoflow.related.features import Age, Aggregate, Column, Feature, tables_of
from autoflow.related.links import MAIN, owner_of
from autoflow.related.schema import features_per_table
from autoflow.related.tables import LinkedTables
from hdl.candidates import Step
from hdl.edges import Edge
from hdl.errors import HDLError, located, nearest
from hdl.parameters import Parameter

_DROP = "operate.drop"
_SIMPLER_CHAINS = (
    ("aggregate.summary", "aggregate.windows", "aggregate.last", "aggregate.trends"),
    ("aggregate.shares", "aggregate.per_category"),
)


class RelatedEdges(NamedTuple):
    # The space, with the default edges that it lacked.
    description: dict[str, Any]
    # Each feature, with the signatures of the aggregators that propose it.
    proposed: dict[Feature, list[str]]
    # The groups from which an edge starts.
    tails: set[str]


def related_edges(
    description: Mapping[str, Any], tables: LinkedTables, readers: Mapping[str, CellReader]
) -> RelatedEdges:
    nodes = {name: _Node(name, tables, readers) for name in tables.links}
    description = _with_default_edges(description, nodes, tables.n_rows(MAIN))
    space = bind(parse_space(description), {}, None)
    proposed: dict[Feature, list[str]] = {}
    for edge in space.edges:
        with located(f"Edge {edge.key!r}"):
            for feature, signature in _proposed_on(edge, nodes):
                proposed.setdefault(feature, []).append(signature)
    tails = {tail for edge in space.edges for tail in edge.tails}
    for name in nodes:
        if name not in tails:
            proposed |= {feature: [] for feature in nodes[name].features(None)}
    return RelatedEdges(description, proposed, tails)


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
        return node_of(feature, self._links) == self.name

    def _looked_up(self, only_numbers: bool) -> Iterator[Feature]:
        for label, profile in self._reader.profiles.items():
            if profile.kind == "num" or not only_numbers:
                yield Column(self.name, label)
            if label in self._reader.dates and self._cutoff and self._cutoff.holds_dates:
                yield Age(Column(self.name, label))


def node_of(feature: Feature, links: Mapping[str, Any]) -> str:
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
        signed = [(step, step.signature if step else "") for step in steps]
        proposed = [(f, signature) for step, signature in signed for f in node.features(step)]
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
