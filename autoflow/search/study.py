"""The search as optuna sees it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import FrozenTrial, TrialState

from autoflow.search.trial import COMPLETE, FAILED, Trial
from hdl.parameters import Parameter
from hdl.walk import Question

STUDY_NAME = "autoflow"
_STATES = {COMPLETE: TrialState.COMPLETE, FAILED: TrialState.FAIL}


class Sampler:
    """TPE. Each learner has a study of its own, so that it is tuned even while another leads."""

    def __init__(self, seed: int) -> None:
        self._tpe = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=3, multivariate=False, constant_liar=False
        )
        self._random = optuna.samplers.RandomSampler(seed)
        self._studies: dict[str | None, optuna.Study] = {}
        self._asking = optuna.trial.create_trial(state=TrialState.RUNNING)

    def tell(self, trial: Trial) -> None:
        told = frozen(trial)
        for learner in (None, trial.learner):
            self._study(learner).add_trial(told)

    def ask(self, question: Question, learner: str | None) -> Any:
        """With no `learner`, all trials are heard."""
        parameter = question.parameter
        drawn = self._tpe.sample_independent(
            self._study(learner), self._asking, question.name, _distribution(parameter)
        )
        return (
            parameter.values[_options(parameter).index(drawn)]
            if parameter.type == "choice"
            else drawn
        )

    def at_random(self, question: Question) -> Any:
        """A number from the question's range."""
        return self._random.sample_independent(
            self._study(None), self._asking, question.name, _distribution(question.parameter)
        )

    def _study(self, learner: str | None) -> optuna.Study:
        if learner not in self._studies:
            self._studies[learner] = study_of([])
        return self._studies[learner]


def study_of(trials: Iterable[Trial], storage: Any = None) -> optuna.Study:
    """A study that holds `trials`. Those that the storage has already are not added again."""
    with _quiet():
        study = optuna.create_study(
            study_name=STUDY_NAME, direction="maximize", storage=storage, load_if_exists=True
        )
    study.add_trials(map(frozen, list(trials)[len(study.get_trials(deepcopy=False)) :]))
    return study


def frozen(trial: Trial) -> FrozenTrial:
    answers = trial.answers
    return optuna.trial.create_trial(
        state=_STATES.get(trial.status, TrialState.PRUNED),
        value=trial.score if trial.status == COMPLETE else None,
        params={name: _as_told(*answer) for name, answer in answers.items()},
        distributions={name: _distribution(answer.parameter) for name, answer in answers.items()},
        user_attrs={"origin": trial.origin, "error": trial.error},
    )


def _distribution(parameter: Parameter) -> distributions.BaseDistribution:
    if parameter.type == "choice":
        return distributions.CategoricalDistribution(_options(parameter))
    low, high = parameter.values[:2]
    # optuna warns when it trims a range to its last whole step.
    with warnings.catch_warnings(action="ignore"):
        if parameter.is_integer:
            return distributions.IntDistribution(low, high, parameter.is_log, parameter.step or 1)
        return distributions.FloatDistribution(low, high, parameter.is_log, parameter.step)


def _options(parameter: Parameter) -> list[Any]:
    """optuna stores only plain values, so others go by their position and type."""
    return [
        value
        if isinstance(value, str | int | float | None) and value == value
        else f"{at}: {type(value).__name__}"
        for at, value in enumerate(parameter.values)
    ]


def _as_told(parameter: Parameter, value: Any) -> Any:
    return (
        _options(parameter)[parameter.values.index(value)] if parameter.type == "choice" else value
    )


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
