"""A workflow that may be tried, and the walks of the space that make one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.trial import Answer, Trial
from hdl.walk import Chooser, Question

# Where a trial came from.
DEFAULT, PORTFOLIO, OPTUNA, RANDOM = "default", "portfolio", "optuna", "random"
START_FROM, LONGER = "start_from", "longer"
# The origins of trials that the user asked for.
ASKED_FOR = (START_FROM, DEFAULT)
_STEPLESS = ("uniform", "loguniform", "int_uniform", "int_loguniform")


@dataclass(frozen=True, eq=False)
class Proposal:
    trial: Trial
    # The trial's key as it was proposed, before it was made to fit the time.
    key: str
    questions: Mapping[str, Question]
    # Seconds for one fold: as the portfolio has it, and as now expected.
    prior: float | None = None
    seconds: float = math.nan
    # How many times faster it learns than was proposed.
    speed_up: float = 1.0


def walk(space: WorkflowSpace, chooser: Chooser, origin: str) -> Proposal:
    answers, questions = {}, {}

    def recording(question: Question) -> Any:
        questions[question.name] = question
        answer = answers[question.name] = Answer(question.parameter, chooser(question))
        return answer.value

    trial = Trial(space._pick(recording), answers, origin)
    return Proposal(trial, trial.key, questions)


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


def with_effort(space: WorkflowSpace, trial: Trial, factor: float) -> tuple[Trial, float] | None:
    """The trial learning for `factor` times as long, and the factor that the space allows."""
    parameter, power = trial.component.effort or ("", 1)
    answer = trial.answers.get(name := f"{trial.learner}: {parameter}")
    if not answer or not answer.value or answer.parameter.type not in _STEPLESS:
        return None
    low, high = answer.parameter.values
    value = min(max(answer.value * factor**power, low), high)
    value = math.floor(value) if answer.parameter.type.startswith("int") else value
    changed = walk(space, like(trial, {name: value}), trial.origin).trial
    return changed, (value / answer.value) ** power
