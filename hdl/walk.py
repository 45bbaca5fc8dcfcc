"""Picks one workflow from a space, by putting questions to a chooser.

The defaults, the portfolio and optuna are each a chooser: a function that answers questions.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from hdl.candidates import Candidate, Step
from hdl.edges import TARGET, Edge
from hdl.parameters import Parameter
from hdl.space import Space
from hdl.traversal import Groups


@dataclass(frozen=True)
class Question:
    """Asks for the label of an edge's candidate or, if `step` is set, for its parameter `key`.

    A `name` always comes with the same `parameter`. Earlier answers may leave only some of an
    edge's labels `allowed`.
    """

    name: str
    parameter: Parameter
    edge: Edge
    allowed: tuple[str, ...] = ()
    step: Step | None = None
    key: str = ""

    def admits(self, answer: Any) -> bool:
        return self.parameter.contains(answer) if self.step else answer in self.allowed


Chooser = Callable[[Question], Any]


class Guide(Protocol):
    """Knows which candidates can run for one learner, given the columns that reach an edge."""

    # The names by which `_for` may call the learner, the most specific first.
    names: Sequence[str]
    # The columns in each group before any edge has run, in a form that only the guide reads.
    first: Mapping[str, Sequence[Any]]

    def offer(self, edge: Edge, groups: Groups[Any]) -> Sequence[Candidate]:
        """Return the candidates that can run on the edge, or none if no column arrives."""

    def inactive_parameters(
        self, edge: Edge, candidate: Candidate, position: int, entering: Sequence[Any]
    ) -> Collection[str]:
        """Return the parameters of one step that could have no effect, and so are not asked."""

    def outputs(self, candidate: Candidate, entering: Collection[Any]) -> Sequence[Iterable[Any]]:
        """Return the columns that the candidate gives to each head of its edge."""


def defaults(question: Question) -> Any:
    """Answer every question with its default."""
    return question.parameter.default


def suited(edge: Edge, learner_names: Sequence[str]) -> list[Candidate]:
    """Return the edge's candidates whose `_for` allows the learner."""
    return [c for c in edge.candidates if not c.only_for or set(c.only_for) & set(learner_names)]


def pick(space: Space, chooser: Chooser, guide_for: Callable[[Candidate], Guide]) -> Space:
    """Choose a workflow. The learner comes first, so that each edge offers only what suits it."""
    last = space.learner_edge
    learner = _ask_candidate("learner", last, last.candidates, last.candidates, (), chooser)
    guide = guide_for(learner)
    groups = Groups(guide.first)
    chosen: list[Edge] = []

    def choose(edge: Edge, entering: list[Any]) -> Sequence[Iterable[Any]] | None:
        offered = guide.offer(edge, groups)
        if not offered:
            return None
        name, options = f"{learner.label}: {edge.key}", suited(edge, guide.names)
        candidate = _ask_candidate(name, edge, options, offered, guide.names, chooser)
        chosen.append(_ask_parameters(edge, candidate, entering, chooser, guide))
        return None if TARGET in edge.tails else guide.outputs(candidate, entering)

    groups.traverse(space.edges[:-1], choose)
    chosen.append(_ask_parameters(last, learner, groups.entering(last), chooser, guide))
    return Space(tuple(chosen))


def _ask_candidate(
    name: str,
    edge: Edge,
    options: Sequence[Candidate],
    offered: Sequence[Candidate],
    learner_names: Sequence[str],
    chooser: Chooser,
) -> Candidate:
    """Choose one of `offered`. The question lists all `options`, so that it never changes."""
    if len(offered) == 1:
        return offered[0]
    preferred = [c for learner in learner_names for c in offered if learner in c.default_for]
    labels = tuple(option.label for option in options)
    parameter = Parameter("choice", labels, (preferred or offered)[0].label)
    by_label = {candidate.label: candidate for candidate in offered}
    return by_label[chooser(Question(name, parameter, edge, tuple(by_label)))]


def _ask_parameters(
    edge: Edge, candidate: Candidate, entering: Sequence[Any], chooser: Chooser, guide: Guide
) -> Edge:
    """Return the edge with this candidate alone, and a constant for each of its parameters."""
    steps = []
    for position, step in enumerate(candidate.steps):
        prefix = candidate.label if edge.is_learner else f"{edge.key}: {candidate.label}"
        if len(candidate.steps) > 1:
            prefix += f": {position}"
        inactive: Collection[str] = ()
        if step.parameters:
            inactive = guide.inactive_parameters(edge, candidate, position, entering)
        values: dict[str, Any] = {}
        for key, value in step.parameters.items():
            if not isinstance(value, Parameter):
                values[key] = value
            elif value.applies(values):
                answer = defaults if key in inactive else chooser
                values[key] = answer(Question(f"{prefix}: {key}", value, edge, (), step, key))
        steps.append(replace(step, parameters=values))
    return replace(edge, candidates=(Candidate(tuple(steps), candidate.label),))
