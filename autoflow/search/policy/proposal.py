"""A workflow that may be tried, and the choosers that make one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.trial import Trial, pick_trial
from hdl.walk import Chooser, Question

# Where a trial came from.
DEFAULT, PORTFOLIO, OPTUNA, RANDOM = "default", "portfolio", "optuna", "random"
START_FROM, LONGER = "start_from", "longer"
# The origins of trials that the user asked for.
ASKED_FOR = (START_FROM, DEFAULT)
_CONTINUOUS_TYPES = ("uniform", "loguniform", "int_uniform", "int_loguniform")


@dataclass(frozen=True, eq=False)
class Proposal:
    trial: Trial
    # The trial's key as it was proposed, before it was made to fit the time.
    key: str
    questions: Mapping[str, Question]
    # The seconds for one fold: as the portfolio predicts them, and as they are now expected.
    prior: float | None = None
    seconds: float = math.nan
    # How many times faster it learns than was proposed.
    speed_up: float = 1.0


def walk(space: WorkflowSpace, chooser: Chooser, origin: str) -> Proposal:
    """Propose the workflow that the chooser picks."""
    trial, questions = pick_trial(space, chooser, origin)
    return Proposal(trial, trial.key, questions)


def defaults_but(wanted: Mapping[str, Any]) -> Chooser:
    """Return a chooser of what is `wanted`, by question name, and else of the defaults."""

    def choose(question: Question) -> Any:
        name = question.name
        if name in wanted and question.admits(wanted[name]):
            return wanted[name]
        return question.parameter.default

    return choose


def like(trial: Trial, changes: Mapping[str, Any]) -> Chooser:
    """Return a chooser that answers as the trial did, but for `changes`."""
    return defaults_but({**{name: a.value for name, a in trial.answers.items()}, **changes})


def with_training_scaled(
    space: WorkflowSpace, trial: Trial, factor: float
) -> tuple[Trial, float] | None:
    """Make the learner train about `factor` times as long, as by a lower learning rate.

    Return the changed trial with the factor that the parameter's range allowed, or None if the
    space searches no such parameter.
    """
    parameter, power = trial.component.cost_parameter or ("", 1)
    name = f"{trial.learner}: {parameter}"
    answer = trial.answers.get(name)
    if not answer or not answer.value or answer.parameter.type not in _CONTINUOUS_TYPES:
        return None
    low, high = answer.parameter.values
    value = min(max(answer.value * factor**power, low), high)
    if answer.parameter.is_integer:
        value = math.floor(value)
    changed = walk(space, like(trial, {name: value}), trial.origin).trial
    return changed, (value / answer.value) ** power
