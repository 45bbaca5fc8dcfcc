"""The one walk of a space. It picks a workflow by putting questions to a chooser."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from hdl.candidates import Candidate, Step
from hdl.edges import Edge
from hdl.parameters import Parameter
from hdl.space import Space


@dataclass(frozen=True)
class Question:
    """Which candidate (by label) for an edge or, when `step` is set, which value for `key`.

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
    """Knows, for one learner and one walk, which candidates can run."""

    # What `_for` may call the learner, the most specific first.
    names: Sequence[str]

    def offer(self, edge: Edge) -> Sequence[Candidate]:
        """The candidates that can run after those taken so far; none if no column arrives."""

    def idle(self, edge: Edge, candidate: Candidate, position: int) -> Collection[str]:
        """The parameters of a candidate's step that could have no effect, and so are not asked."""

    def take(self, edge: Edge, candidate: Candidate) -> None: ...


def defaults(question: Question) -> Any:
    return question.parameter.default


def suited(edge: Edge, learner_names: Sequence[str]) -> list[Candidate]:
    return [c for c in edge.candidates if not c.only_for or set(c.only_for) & set(learner_names)]


def pick(space: Space, chooser: Chooser, guide_for: Callable[[Candidate], Guide]) -> Space:
    """The learner is chosen first, so that each edge offers only what suits it."""
    last = space.learner_edge
    learner = _ask_candidate("learner", last, last.candidates, last.candidates, (), chooser)
    guide = guide_for(learner)
    edges = []
    for edge in space.edges[:-1]:
        if offered := guide.offer(edge):
            name, options = f"{learner.label}: {edge.key}", suited(edge, guide.names)
            candidate = _ask_candidate(name, edge, options, offered, guide.names, chooser)
            edges.append(_with_values(edge, candidate, chooser, guide))
            guide.take(edge, candidate)
    return Space((*edges, _with_values(last, learner, chooser, guide)))


def _ask_candidate(
    name: str,
    edge: Edge,
    options: Sequence[Candidate],
    offered: Sequence[Candidate],
    learner_names: Sequence[str],
    chooser: Chooser,
) -> Candidate:
    if len(offered) == 1:
        return offered[0]
    preferred = [c for learner in learner_names for c in offered if learner in c.default_for]
    labels = tuple(option.label for option in options)
    parameter = Parameter("choice", labels, (preferred or offered)[0].label)
    by_label = {candidate.label: candidate for candidate in offered}
    return by_label[chooser(Question(name, parameter, edge, tuple(by_label)))]


def _with_values(edge: Edge, candidate: Candidate, chooser: Chooser, guide: Guide) -> Edge:
    steps = []
    for position, step in enumerate(candidate.steps):
        prefix = candidate.label if edge.is_learner else f"{edge.key}: {candidate.label}"
        prefix += f": {position}" if len(candidate.steps) > 1 else ""
        values: dict[str, Any] = {}
        idle = guide.idle(edge, candidate, position) if step.parameters else ()
        for key, value in step.parameters.items():
            if not isinstance(value, Parameter):
                values[key] = value
            elif value.applies(values):
                answer = defaults if key in idle else chooser
                values[key] = answer(Question(f"{prefix}: {key}", value, edge, (), step, key))
        steps.append(replace(step, parameters=values))
    return replace(edge, candidates=(Candidate(tuple(steps), candidate.label),))
