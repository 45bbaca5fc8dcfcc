"""Follows a table's columns through a space without fitting anything, to see what can run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from autoflow.components import catalogue
from autoflow.components.base.component import BUILT_IN, ROUTE, SPLIT, USER, Component, pasts
from autoflow.components.series.pasts import SeriesProfile
from autoflow.manager.profile import Profile
from autoflow.manager.schema import BLOCK_KINDS, Schema
from autoflow.manager.table import NATIVE, PAST, SPARSE
from hdl.candidates import Candidate, Step
from hdl.edges import Edge
from hdl.errors import HDLError, nearest
from hdl.space import Space
from hdl.traversal import Groups


class ColumnState(NamedTuple):
    """What has become of some input columns that every step treats alike."""

    # The position of those input columns in `ColumnPropagation.origins`.
    origin: int
    kind: str
    has_missing: bool
    # Whether a step has made new columns of them, which their profiles no longer describe.
    derived: bool = False


ColumnStates = frozenset[ColumnState]


class ColumnPropagation:
    """Tells in which states a table's columns may reach each edge of a space.

    Attributes
    ----------
    origins : the profiles of the input columns, in lists that every step treats alike
    first : the states in each group before any edge has run
    entering : for each edge's key, the states that may enter it under any choice of candidates
    is_exact : False if the space has a user's transformer, whose output can only be guessed
    """

    def __init__(
        self, space: Space, schema: Schema, is_regression: bool, constrained: Collection[str] = ()
    ) -> None:
        self.space, self.is_regression, self.constrained = space, is_regression, constrained
        self.is_exact = not any(step.component.role == USER for step in _transformers(space))
        self.origins = _treated_alike(space, schema, constrained)
        self.first: dict[str, list[ColumnState]] = {group: [] for group in schema.groups}
        for origin, profiles in enumerate(self.origins):
            profile = profiles[0]
            state = ColumnState(origin, _kind_of(profile), profile.missing > 0)
            self.first[profile.group].append(state)
        self.entering: dict[str, ColumnStates] = {}
        # Every walk through the space asks again what the same steps make of the same states.
        self._after: dict[tuple[Component, ColumnStates, bool], ColumnStates] = {}
        self._possible = Groups(self.first)
        self._possible.traverse(space.feature_edges, self._run_every_candidate)
        learner_edge = space.learner_edge
        self.entering[learner_edge.key] = frozenset(self._possible.entering(learner_edge))

    def reached_groups(self) -> dict[str, list[Profile]]:
        """Return the columns that may arrive in each group, and fail if some could not go on."""
        contents = self._possible.contents
        reached = {group: self.profiles(states) for group, states in contents.items() if states}
        with_exit = {tail for edge in self.space.edges if not edge.in_place for tail in edge.tails}
        for group in reached.keys() - with_exit:
            into = [f"Edge {edge.key!r}: " for edge in self.space.edges if group in edge.heads]
            names = [profile.name for profile in reached[group][:5]]
            raise HDLError(
                f"{''.join(into[:1])}Group {group!r} holds columns {names} but has no way to "
                f"'target'. Add an edge from it, or drop them with '{group}->num': 'operate.drop'. "
                f"If it is misspelt: {nearest(group, with_exit - reached.keys() or with_exit)}"
            )
        return reached

    def profiles(self, states: Iterable[ColumnState]) -> list[Profile]:
        """Return the profiles of the input columns that these states come from."""
        origins = sorted({state.origin for state in states})
        return [profile for origin in origins for profile in self.origins[origin]]

    def takes(self, step: Step, state: ColumnState) -> bool:
        """Tell whether the step works on columns in this state. If not, they pass it by."""
        component = step.component
        if state.kind == PAST and component.role != ROUTE:
            return component.takes is pasts
        if component.role == USER:
            return state.kind not in (NATIVE, SPARSE)
        if self.is_constrained(state) and component.role != ROUTE and not component.keeps_order:
            return False
        return component.takes(state.kind, self._profile(state))

    def is_constrained(self, state: ColumnState) -> bool:
        return self.origins[state.origin][0].name in self.constrained

    def suits_target(self, candidate: Candidate) -> bool:
        """Tell whether a candidate of the edge 'target->target' can take this task's target."""
        components = (step.component for step in candidate.steps)
        return self.is_regression or all(c.takes_classes or c.role == ROUTE for c in components)

    def target_candidates(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return those that suit the target. For classes, return none if none would change it."""
        suitable = list(filter(self.suits_target, candidates))
        has_effect = any(step.component.role != ROUTE for c in suitable for step in c.steps)
        return suitable if has_effect or self.is_regression else []

    def through(
        self, steps: Sequence[Step], states: ColumnStates, optimistic: bool = False
    ) -> list[ColumnStates]:
        """Return the states that leave a chain of steps, for each head of its edge.

        If `optimistic`, a user's step is assumed to fill in missing values.
        """
        for step in steps:
            component = step.component
            if component.role == SPLIT:
                split = catalogue.build(step)
                first = frozenset(s for s in states if split.goes_first(s.kind, self._profile(s)))
                return [first, states - first]
            key = component, states, optimistic
            if key not in self._after:
                self._after[key] = self._through_step(step, states, optimistic)
            states = self._after[key]
        return [states]

    def _through_step(self, step: Step, states: ColumnStates, optimistic: bool) -> ColumnStates:
        component = step.component
        taken = {state for state in states if self.takes(step, state)}
        imputes = component.imputes_missing or (optimistic and component.role == USER)
        made = {
            ColumnState(
                state.origin,
                kind=component.emits or state.kind,
                has_missing=state.has_missing and not imputes,
                derived=state.derived or bool(component.emits),
            )
            for state in taken
            if component.role != ROUTE
        }
        passed_on = states if component.keeps_input else states - taken
        return passed_on | made

    def _run_every_candidate(self, edge: Edge, entering: list[ColumnState]) -> list[ColumnStates]:
        states = self.entering[edge.key] = frozenset(entering)
        by_candidate = [self.through(candidate.steps, states) for candidate in edge.candidates]
        return [frozenset().union(*for_head) for for_head in zip(*by_candidate)]

    def _profile(self, state: ColumnState) -> Profile | None:
        return None if state.derived else self.origins[state.origin][0]


def _treated_alike(
    space: Space, schema: Schema, constrained: Collection[str]
) -> list[list[Profile]]:
    """Group the columns that no split and no built-in step tells apart."""
    splits = [catalogue.build(step) for step in space.steps if step.component.role == SPLIT]
    tests = [split.goes_first for split in splits]
    tests += dict.fromkeys(component.takes for component in BUILT_IN.values())
    alike: dict[tuple[object, ...], list[Profile]] = {}
    for profile in schema.profiles:
        kind = _kind_of(profile)
        answers = [test(kind, profile) for test in tests]
        key = (profile.group, profile.kind, profile.missing > 0, profile.name in constrained)
        alike.setdefault((*key, *answers), []).append(profile)
    return list(alike.values())


def _transformers(space: Space) -> list[Step]:
    before_learner = [s for c in space.learner_edge.candidates for s in c.steps[:-1]]
    return before_learner + [s for e in space.feature_edges for c in e.candidates for s in c.steps]


def _kind_of(profile: Profile) -> str:
    return PAST if isinstance(profile, SeriesProfile) else BLOCK_KINDS[profile.kind]
