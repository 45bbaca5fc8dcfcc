"""Finds, for one learner, the candidates that bring it the columns in a form that it can take."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from autoflow.components.base.component import BUILT_IN, LEARNER, USER
from autoflow.hdl.binding import learner_names
from autoflow.hdl.propagation import ColumnPropagation, ColumnState, ColumnStates
from autoflow.manager.table import NATIVE, PAST, SPARSE, STRING
from hdl.candidates import Candidate
from hdl.edges import TARGET, Edge
from hdl.traversal import Groups
from hdl.walk import suited


class _Arrival(NamedTuple):
    """Columns that have arrived in a group, before or after the group's in-place edge."""

    group: str
    states: ColumnStates
    after_in_place: bool


class Routes:
    """The ways through a space to one learner. It is the `Guide` of `hdl.walk.pick`.

    If `optimistic`, users' steps are assumed to fill in missing values, and users' learners to
    accept them.
    """

    def __init__(
        self, propagation: ColumnPropagation, learner: Candidate, optimistic: bool
    ) -> None:
        self._propagation, self._learner, self._optimistic = propagation, learner, optimistic
        self._space = propagation.space
        self.names: Sequence[str] = learner_names(learner)
        self.first: Mapping[str, Sequence[ColumnState]] = propagation.first
        self._reaches: dict[_Arrival, bool] = {}
        self._known_options: dict[tuple[str, ColumnStates], list[Candidate]] = {}

    def obstacle(self) -> str:
        """Say why the learner cannot be reached, or return "" if it can."""
        learner_edge = self._space.learner_edge
        edges_without_candidate: list[str] = []
        # For each origin, the edge on which its columns should have been made acceptable.
        responsible: dict[int, str] = {}

        def run_first_choice(edge: Edge, entering: list[ColumnState]) -> list[ColumnStates] | None:
            if not entering:
                return None
            options = self._options(edge, frozenset(entering))
            if not options:
                edges_without_candidate.append(edge.key)
                return None
            if not edge.in_place and set(edge.tails).isdisjoint(learner_edge.tails):
                responsible.update({state.origin: edge.key for state in entering})
            return self.outputs(options[0], entering)

        groups = Groups(self.first)
        groups.traverse(self._space.feature_edges, run_first_choice)
        if edges_without_candidate:
            return f"Edge {edges_without_candidate[0]!r} has no candidate for it. Widen a `_for`."
        refused = self._refused(frozenset(groups.entering(learner_edge)))
        if not refused:
            return ""
        state, problem = refused[0]
        names = [profile.name for profile in self._propagation.profiles([state])[:5]]
        key = responsible.get(state.origin, learner_edge.key)
        return f"Columns {names} would reach it through edge {key!r} {problem}."

    def offer(self, edge: Edge, groups: Groups[ColumnState]) -> Sequence[Candidate]:
        if TARGET in edge.tails:
            return self._propagation.target_candidates(suited(edge, self.names))
        entering = frozenset(groups.entering(edge))
        if not entering:
            return []
        options = self._options(edge, entering)
        can_be_turned_off = any(candidate.name == "operate.drop" for candidate in options)
        if can_be_turned_off and self._is_side_branch(edge, groups):
            # A candidate with no column to work on would only repeat the drop.
            return [candidate for candidate in options if self._has_work(candidate, entering)]
        return options

    def inactive_parameters(
        self, edge: Edge, candidate: Candidate, position: int, entering: Sequence[ColumnState]
    ) -> Collection[str]:
        propagation, step = self._propagation, candidate.steps[position]
        component = step.component
        if TARGET in edge.tails or component.role == USER or not propagation.is_exact:
            return ()
        given = propagation.through(candidate.steps[:position], frozenset(entering))[0]
        if component.role == LEARNER:
            return () if any(state.kind == NATIVE for state in given) else component.native_only
        taken = [state for state in given if propagation.takes(step, state)]
        if component.imputes_missing and not component.emits:
            taken = [state for state in taken if state.has_missing]
        return () if taken else step.parameters

    def outputs(
        self, candidate: Candidate, entering: Collection[ColumnState]
    ) -> list[ColumnStates]:
        return self._propagation.through(candidate.steps, frozenset(entering), self._optimistic)

    def _options(self, edge: Edge, entering: ColumnStates) -> list[Candidate]:
        """Return the candidates that lead on to the learner, or all of them if none does."""
        key = edge.key, entering
        if key not in self._known_options:
            candidates = suited(edge, self.names)
            leading_on = [
                candidate
                for candidate in candidates
                if all(map(self._reaches_learner, self._arrivals(edge, candidate, entering)))
            ]
            self._known_options[key] = leading_on or candidates
        return self._known_options[key]

    def _arrivals(self, edge: Edge, candidate: Candidate, entering: ColumnStates) -> list[_Arrival]:
        outputs = zip(edge.heads, self.outputs(candidate, entering))
        return [_Arrival(head, states, edge.in_place) for head, states in outputs if states]

    def _reaches_learner(self, arrival: _Arrival) -> bool:
        """Tell whether each edge out of the group has a candidate that leads on to the learner."""
        # A depth-first search with a stack of its own: a long chain would overflow Python's.
        pending = [arrival]
        while arrival not in self._reaches:
            verdict = self._verdict(pending[-1])
            if isinstance(verdict, _Arrival):
                pending.append(verdict)
            else:
                self._reaches[pending.pop()] = verdict
        return self._reaches[arrival]

    def _verdict(self, arrival: _Arrival) -> bool | _Arrival:
        """Decide on an arrival, or return a later one that has to be decided first."""
        for edge in self._exits(arrival):
            if edge.is_learner:
                if self._refused(arrival.states):
                    return False
                continue
            for candidate in suited(edge, self.names):
                later = self._arrivals(edge, candidate, arrival.states)
                if undecided := [one for one in later if one not in self._reaches]:
                    return undecided[0]
                if all(self._reaches[one] for one in later):
                    break
            else:
                return False
        return True

    def _exits(self, arrival: _Arrival) -> list[Edge]:
        leaving = [edge for edge in self._space.edges if arrival.group in edge.tails]
        in_place = [edge for edge in leaving if edge.in_place]
        if in_place and not arrival.after_in_place:
            return in_place
        return [edge for edge in leaving if not edge.in_place]

    def _refused(self, states: ColumnStates) -> list[tuple[ColumnState, str]]:
        """Return the states that the learner cannot take, each with the reason and the remedy."""
        *before, last = self._learner.steps
        learner = last.component
        accepts_missing = learner.accepts_gaps or (self._optimistic and learner.role == USER)
        problems = []
        for state in sorted(self._propagation.through(before, states, self._optimistic)[0]):
            if state.kind == STRING:
                problem = "as unencoded strings. Add an encoder such as encode.one_hot"
            elif state.kind == NATIVE and not learner.accepts_native:
                problem = "as native categories. Offer encode.one_hot too"
            elif state.kind == SPARSE and not learner.accepts_sparse:
                able = [name for name, other in BUILT_IN.items() if other.accepts_sparse]
                problem = f"as sparse counts, which only {', '.join(able)} can take"
            elif state.has_missing and state.kind != PAST and not accepts_missing:
                problem = "with missing values. Add impute.fill_num"
            else:
                continue
            problems.append((state, problem))
        return problems

    def _is_side_branch(self, edge: Edge, groups: Groups[ColumnState]) -> bool:
        """Tell whether the learner reads both the edge's input and its output."""
        filled_tails = [tail for tail in edge.tails if groups.contents.get(tail)]
        read_by_learner = set(self._space.learner_edge.tails)
        return not edge.in_place and read_by_learner.issuperset([*edge.heads, *filled_tails])

    def _has_work(self, candidate: Candidate, entering: ColumnStates) -> bool:
        takes = self._propagation.takes
        return any(takes(step, state) for step in candidate.steps for state in entering)
