"""Follows a table's columns through a space without fitting anything, to see what can run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from autoflow.components import catalogue
from autoflow.components.base.component import BUILT_IN, LEARNER, ROUTE, SPLIT, USER
from autoflow.hdl.binding import learner_names
from autoflow.manager.profile import Profile
from autoflow.manager.schema import BLOCK_KINDS, Schema
from autoflow.manager.table import NATIVE, SPARSE, STRING
from hdl.candidates import Candidate, Step
from hdl.edges import TARGET, Edge, Groups
from hdl.errors import HDLError, nearest
from hdl.space import Space
from hdl.walk import suited


class ColumnState(NamedTuple):
    """Columns that every step treats alike. `derived` ones no longer stand for the user's."""

    origin: int
    kind: str
    gaps: bool
    derived: bool = False


Strands = frozenset[ColumnState]


class ColumnPropagation:
    def __init__(
        self, space: Space, schema: Schema, is_regression: bool, constrained: Collection[str] = ()
    ) -> None:
        self.space, self.is_regression, self.constrained = space, is_regression, constrained
        steps = [step for edge in space.edges for c in edge.candidates for step in c.steps]
        # What a user's transformer makes is only guessed at.
        self.is_exact = not any(step.component.role == USER for step in _transformers(space))
        splits = [catalogue.build(step) for step in steps if step.component.role == SPLIT]
        tests = [split.goes_first for split in splits]
        tests += dict.fromkeys(component.takes for component in BUILT_IN.values())
        alike: dict[tuple[object, ...], list[Profile]] = {}
        for p in schema.profiles:
            key = (
                p.group,
                p.kind,
                p.missing > 0,
                p.name in constrained,
                *(test(BLOCK_KINDS[p.kind], p) for test in tests),
            )
            alike.setdefault(key, []).append(p)
        self.origins = list(alike.values())
        self.first: dict[str, list[ColumnState]] = {group: [] for group in schema.groups}
        for at, (p, *_) in enumerate(self.origins):
            self.first[p.group].append(ColumnState(at, BLOCK_KINDS[p.kind], p.missing > 0))

    @property
    def entering(self) -> dict[str, Strands]:
        """For each edge's key, all that may enter it."""
        return self._possible[0]

    def reach(self) -> dict[str, list[Profile]]:
        """The columns that may arrive in each group. Fails if some could not go on from there."""
        reached = {group: self.profiles(held) for group, held in self._possible[1].items() if held}
        left = {tail for edge in self.space.edges if not edge.in_place for tail in edge.tails}
        for group in reached.keys() - left:
            into = [f"Edge {e.key!r}: " for e in self.space.edges if group in e.heads]
            names = [profile.name for profile in reached[group][:5]]
            raise HDLError(
                f"{''.join(into[:1])}Group {group!r} holds columns {names} but has no way to "
                f"'target'. Add an edge from it, or drop them with '{group}->num': 'operate.drop'. "
                f"If it is misspelt: {nearest(group, left - reached.keys() or left)}"
            )
        return reached

    def profiles(self, strands: Iterable[ColumnState]) -> list[Profile]:
        return [p for at in sorted({strand.origin for strand in strands}) for p in self.origins[at]]

    def takes(self, step: Step, strand: ColumnState) -> bool:
        component = step.component
        if component.role == USER:
            return strand.kind not in (NATIVE, SPARSE)
        if self.is_constrained(strand) and component.role != ROUTE and not component.keeps_order:
            return False
        return component.takes(strand.kind, self._profile(strand))

    def is_constrained(self, strand: ColumnState) -> bool:
        return self.origins[strand.origin][0].name in self.constrained

    def serves_target(self, candidate: Candidate) -> bool:
        components = (step.component for step in candidate.steps)
        return self.is_regression or all(c.takes_classes or c.role == ROUTE for c in components)

    def on_target(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Those that suit the task. For classes, an edge that can only pass them on is none."""
        serving = list(filter(self.serves_target, candidates))
        acts = any(step.component.role != ROUTE for c in serving for step in c.steps)
        return serving if acts or self.is_regression else []

    def through(
        self, steps: Sequence[Step], strands: Strands, hopeful: bool = False
    ) -> list[Strands]:
        """What comes out for each head. If `hopeful`, users' steps are taken to fill gaps."""
        for step in steps:
            component = step.component
            if component.role == SPLIT:
                split = catalogue.build(step)
                first = frozenset(s for s in strands if split.goes_first(s.kind, self._profile(s)))
                return [first, strands - first]
            taken = {strand for strand in strands if self.takes(step, strand)}
            fills = component.fills_gaps or (hopeful and component.role == USER)
            made = {
                ColumnState(
                    s.origin,
                    component.emits or s.kind,
                    s.gaps and not fills,
                    s.derived or bool(component.emits),
                )
                for s in (() if component.role == ROUTE else taken)
            }
            strands = (strands if component.keeps_input else strands - taken) | made
        return [strands]

    @cached_property
    def _possible(self) -> tuple[dict[str, Strands], dict[str, list[ColumnState]]]:
        groups, entering = Groups(self.first), {}
        for edge in self.space.feature_edges:
            entering[edge.key] = frozenset(groups.entering(edge))
            outputs = [self.through(c.steps, entering[edge.key]) for c in edge.candidates]
            groups.deliver(edge, [frozenset().union(*each) for each in zip(*outputs)])
        last = self.space.learner_edge
        return entering | {last.key: frozenset(groups.entering(last))}, groups.held

    def _profile(self, strand: ColumnState) -> Profile | None:
        return None if strand.derived else self.origins[strand.origin][0]


class Routes:
    """For one learner: which candidates leave the columns a way to it that it can take."""

    def __init__(self, flow: ColumnPropagation, learner: Candidate, hopeful: bool) -> None:
        self.flow, self.learner, self.hopeful = flow, learner, hopeful
        self.names = learner_names(learner)
        self._can_leave = cache(self._can_leave)  # type: ignore[method-assign]

    def candidates(self, edge: Edge, strands: Strands) -> list[Candidate]:
        return [c for c in suited(edge, self.names) if self._leads_on(edge, c, strands)]

    def outputs(self, candidate: Candidate, strands: Strands) -> list[Strands]:
        return self.flow.through(candidate.steps, strands, self.hopeful)

    def obstacle(self) -> str:
        """Why the learner cannot be reached, found by following first choices; empty if it can."""
        groups = Groups(self.flow.first)
        last_edge: dict[int, str] = {}
        for edge in self.flow.space.feature_edges:
            if entering := frozenset(groups.entering(edge)):
                options = self.candidates(edge, entering) or suited(edge, self.names)
                if not options:
                    return f"Edge {edge.key!r} has no candidate for it. Widen a `_for`."
                groups.deliver(edge, self.outputs(options[0], entering))
                if not edge.in_place and not set(edge.tails) & set(
                    self.flow.space.learner_edge.tails
                ):
                    last_edge |= dict.fromkeys((strand.origin for strand in entering), edge.key)
        for strand, problem in self._refused(
            frozenset(groups.entering(self.flow.space.learner_edge))
        ):
            names = [profile.name for profile in self.flow.profiles([strand])[:5]]
            key = last_edge.get(strand.origin, self.flow.space.learner_edge.key)
            return f"Columns {names} would reach it through edge {key!r} {problem}."
        return ""

    def _leads_on(self, edge: Edge, candidate: Candidate, strands: Strands) -> bool:
        outputs = zip(edge.heads, self.outputs(candidate, strands))
        return all(self._can_leave(head, output, edge.in_place) for head, output in outputs)

    def _can_leave(self, group: str, strands: Strands, past_in_place: bool) -> bool:
        leaving = [edge for edge in self.flow.space.edges if group in edge.tails and strands]
        in_place = [edge for edge in leaving if edge.in_place and not past_in_place]
        return all(
            not self._refused(strands) if edge.is_learner else self.candidates(edge, strands)
            for edge in in_place or [edge for edge in leaving if not edge.in_place]
        )

    def _refused(self, strands: Strands) -> list[tuple[ColumnState, str]]:
        *before, last = self.learner.steps
        accepts_gaps = last.component.accepts_gaps or (self.hopeful and last.component.role == USER)
        problems = []
        for strand in sorted(self.flow.through(before, strands, self.hopeful)[0]):
            if strand.kind == STRING:
                problems.append(
                    (strand, "as unencoded strings. Add an encoder such as encode.one_hot")
                )
            elif strand.kind == NATIVE and not last.component.accepts_native:
                problems.append((strand, "as native categories. Offer encode.one_hot too"))
            elif strand.kind == SPARSE and not last.component.accepts_sparse:
                able = [name for name, other in BUILT_IN.items() if other.accepts_sparse]
                problems.append(
                    (strand, f"as sparse counts, which only {', '.join(able)} can take")
                )
            elif strand.gaps and not accepts_gaps:
                problems.append((strand, "with missing values. Add impute.fill_num"))
        return problems


class Guide:
    """Leads one walk of the space: see `hdl.walk`."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.names: Sequence[str] = routes.names
        self.groups = Groups(routes.flow.first)

    def offer(self, edge: Edge) -> Sequence[Candidate]:
        if TARGET in edge.tails:
            return self.routes.flow.on_target(suited(edge, self.names))
        entering = frozenset(self.groups.entering(edge))
        if not entering:
            return []
        offered = self.routes.candidates(edge, entering) or suited(edge, self.names)
        return [c for c in offered if not self._only_repeats_drop(edge, c, offered, entering)]

    def idle(self, edge: Edge, candidate: Candidate, position: int) -> Collection[str]:
        flow, step = self.routes.flow, candidate.steps[position]
        component = step.component
        if TARGET in edge.tails or component.role == USER or not flow.is_exact:
            return ()
        given = flow.through(candidate.steps[:position], frozenset(self.groups.entering(edge)))[0]
        if component.role == LEARNER:
            return () if any(strand.kind == NATIVE for strand in given) else component.native_only
        only_fills = component.fills_gaps and not component.emits
        has_work = any(flow.takes(step, s) and (s.gaps or not only_fills) for s in given)
        return () if has_work else step.parameters

    def take(self, edge: Edge, candidate: Candidate) -> None:
        if TARGET not in edge.tails:
            entering = frozenset(self.groups.entering(edge))
            self.groups.deliver(edge, self.routes.outputs(candidate, entering))

    def _only_repeats_drop(
        self, edge: Edge, candidate: Candidate, offered: Sequence[Candidate], entering: Strands
    ) -> bool:
        """On a side branch, a candidate with no column to work on is the same as turning it off."""
        flow = self.routes.flow
        ends = {*edge.heads, *(tail for tail in edge.tails if self.groups.held.get(tail))}
        is_branch = not edge.in_place and ends <= set(flow.space.learner_edge.tails)
        is_idle = not any(
            flow.takes(step, strand) for step in candidate.steps for strand in entering
        )
        return is_branch and is_idle and any(c.name == "operate.drop" for c in offered)


def _transformers(space: Space) -> list[Step]:
    before_learner = [s for c in space.learner_edge.candidates for s in c.steps[:-1]]
    return before_learner + [s for e in space.feature_edges for c in e.candidates for s in c.steps]
