"""A workflow that may be tried, and the walks of the space that make one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.trial import Answer, Trial
from hdl.walk import Chooser, Question


@dataclass(eq=False)
class Proposal:
    trial: Trial
    questions: Mapping[str, Question]
    # Seconds for one fold: as the portfolio has it, and as now expected.
    prior: float | None = None
    seconds: float = math.nan


def walk(space: WorkflowSpace, chooser: Chooser, origin: str) -> Proposal:
    answers, questions = {}, {}

    def recording(question: Question) -> Any:
        questions[question.name] = question
        answer = answers[question.name] = Answer(question.parameter, chooser(question))
        return answer.value

    return Proposal(Trial(space._pick(recording), answers, origin), questions)


def defaults_but(wanted: Mapping[str, Any]) -> Chooser:
    """The defaults, but for what is `wanted` and possible."""

    def choose(question: Question) -> Any:
        name = question.name
        if name in wanted and question.admits(wanted[name]):
            return wanted[name]
        return question.parameter.default

    return choose


def like(trial: Trial, changes: Mapping[str, Any]) -> Chooser:
    return defaults_but({**{name: a.value for name, a in trial.answers.items()}, **changes})
