"""A workflow that is proposed, and the record of how it did."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autoflow.components.base.component import TARGET_STEP, USER, Component
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.records import record
from autoflow.workflow.fitted import Packed
from hdl.parameters import Parameter
from hdl.space import Space
from hdl.walk import Chooser, Question

COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"
# The time ran out before the trial was complete.
STOPPED = "stopped"

# An edge's key, and the label of the candidate on it.
Choice = tuple[str, str]


@record("answer")
class Answer(NamedTuple):
    """The value that was chosen for one question of the space, with its range."""

    parameter: Parameter
    value: Any


@record("trial")
@dataclass(eq=False)
class Trial:
    """One workflow and its results on the folds. While it is under way, `status` is empty."""

    workflow: Space
    answers: Mapping[str, Answer]
    origin: str
    # If set, each fold trains on only this many of its rows.
    train_rows: int | None = None
    number: int = -1
    status: str = ""
    error: str = ""
    # Whether it took its worker down with it, or had to be killed.
    fatal: bool = False
    # If it was killed for taking too long, this is the seconds that it had had.
    killed_after: float | None = None
    score: float = math.nan
    # Under a metric on labels, its scores are those of this tuned decision.
    class_scales: np.ndarray | None = None
    fold_scores: dict[int, float] = field(default_factory=dict)
    rounds: int | None = None
    fold_rounds: dict[int, int] = field(default_factory=dict, repr=False)
    # Seconds, summed over the folds.
    fit_time: float = 0.0
    predict_time: float = 0.0
    # Seconds for one fold model: to fit once its shared steps are cached, and to predict.
    fold_time: float = math.nan
    time_per_row: float = 0.0
    one_row_time: float = 0.0
    finish_time: float = 0.0
    predicted: dict[int, np.ndarray] = field(default_factory=dict, repr=False)
    models: dict[int, Packed] = field(default_factory=dict, repr=False)

    @cached_property
    def key(self) -> str:
        """Equal for trials that gave the same answers."""
        # A default may be written 2 where a sampler draws 2.0.
        return repr(
            [
                (name, value if p.type == "choice" else float(value))
                for name, (p, value) in self.answers.items()
            ]
        )

    @property
    def learner(self) -> str:
        return self.workflow.learner_edge.candidates[0].label

    @property
    def component(self) -> Component:
        """The catalogue entry of this trial's learner."""
        return self.workflow.learner_edge.candidates[0].steps[-1].component

    @property
    def is_iterative(self) -> bool:
        """Whether its learner trains in rounds, and so has a usable model at any deadline."""
        return self.component.role != USER and bool(self.component.factory.rounds_parameter)

    @property
    def has_peaked(self) -> bool:
        """Whether its learner was best so early in its schedule that a longer one is of no use."""
        early = self.component.factory.early_rounds if self.is_iterative else 0
        return self.rounds is not None and self.rounds <= early

    @cached_property
    def choices(self) -> set[Choice]:
        return {(edge.key, edge.candidates[0].label) for edge in self.workflow.edges}

    @cached_property
    def steps(self) -> set[str]:
        return {step.name for edge in self.workflow.edges for step in edge.candidates[0].steps}

    @property
    def extends_a_trend(self) -> bool:
        used = (step.component for edge in self.workflow.edges for step in edge.candidates[0].steps)
        return any(c.role == TARGET_STEP and c.reads_times for c in used)

    @cached_property
    def user_choices(self) -> set[Choice]:
        """The choices that run a user's code."""
        chosen = ((edge.key, edge.candidates[0]) for edge in self.workflow.edges)
        return {
            (key, c.label) for key, c in chosen if any(s.component.role == USER for s in c.steps)
        }

    @property
    def partial_score(self) -> float:
        """The mean score of the folds that it has run."""
        known = [score for score in self.fold_scores.values() if not math.isnan(score)]
        return float(np.mean(known)) if known else math.nan

    @property
    def size(self) -> int:
        """The bytes of its learners, as they are packed."""
        return sum(len(model.head) for model in self.models.values())

    def blank(self) -> Trial:
        """Return the same workflow as a trial that has not run."""
        return Trial(self.workflow, self.answers, self.origin, self.train_rows)

    def summary(self) -> Trial:
        """Return the trial without its predictions and models."""
        return replace(self, predicted={}, models={})

    def settled(self) -> Space:
        """Return the workflow, with the number of rounds fixed at what early stopping found."""
        edge = self.workflow.learner_edge
        *before, last = edge.candidates[0].steps
        if self.rounds is None:
            return self.workflow
        last = replace(
            last,
            parameters={**last.parameters, last.component.factory.rounds_parameter: self.rounds},
        )
        edge = replace(edge, candidates=(replace(edge.candidates[0], steps=(*before, last)),))
        return Space((*self.workflow.edges[:-1], edge))


def pick_trial(
    space: WorkflowSpace, chooser: Chooser, origin: str
) -> tuple[Trial, dict[str, Question]]:
    """Return the trial that the chooser picks, and the questions that it was asked, by name."""
    answers: dict[str, Answer] = {}
    questions: dict[str, Question] = {}

    def ask_and_record(question: Question) -> Any:
        value = chooser(question)
        questions[question.name] = question
        answers[question.name] = Answer(question.parameter, value)
        return value

    return Trial(space._pick(ask_and_record), answers, origin), questions
