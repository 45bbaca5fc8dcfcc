"""The search as optuna sees it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import optuna
from optuna import distributions
from optuna.trial import FrozenTrial, TrialState

from autoflow.search.trial import COMPLETE, FAILED, PRUNED, Trial
from autoflow.warning_filters import silenced
from hdl.parameters import Parameter
from hdl.walk import Question

STUDY_NAME = "autoflow"
_STATES = {COMPLETE: TrialState.COMPLETE, FAILED: TrialState.FAIL, "": TrialState.RUNNING}


class Studies:
    """A study of all ended trials, and one for each learner, to tune it while another leads."""

    def __init__(self) -> None:
        self._studies: dict[str | None, optuna.Study] = {}
        self._added: set[int] = set()

    def update(self, trials: Iterable[Trial], best: Trial | None) -> None:
        """Add the trials that have ended. A pruned one is scored by how it compares with `best`."""
        for trial in trials:
            if trial.status and trial.number not in self._added:
                self._added.add(trial.number)
                stored = frozen(_as_if_complete(trial, best) if best else trial)
                for learner in (None, trial.learner):
                    self.of(learner).add_trial(stored)

    def of(self, learner: str | None) -> optuna.Study:
        if learner not in self._studies:
            self._studies[learner] = study_of([])
        return self._studies[learner]


class Sampler:
    def __init__(self, studies: Studies, random: np.random.Generator) -> None:
        self._studies, self.random = studies, random
        seed = int(random.integers(2**31))
        self._tpe = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=3, multivariate=False, constant_liar=False
        )
        self._uniform = optuna.samplers.RandomSampler(seed)
        self._asking = optuna.trial.create_trial(state=TrialState.RUNNING)

    def ask(self, question: Question, learner: str | None) -> Any:
        """Return TPE's answer, from the trials of one `learner` or, if it is None, of all."""
        parameter = question.parameter
        drawn = self._tpe.sample_independent(
            self._studies.of(learner), self._asking, question.name, _distribution(parameter)
        )
        is_choice = parameter.type == "choice"
        return parameter.values[_options(parameter).index(drawn)] if is_choice else drawn

    def at_random(self, question: Question, but: Sequence[Any] = ()) -> Any:
        """Return a uniformly drawn answer, which is none of `but` if there is another."""
        parameter = question.parameter
        if parameter.type != "choice":
            return self._uniform.sample_independent(
                self._studies.of(None), self._asking, question.name, _distribution(parameter)
            )
        options = [v for v in question.allowed or parameter.values if v not in but] or but
        return options[int(self.random.integers(len(options)))]


def study_of(trials: Iterable[Trial], storage: Any = None) -> optuna.Study:
    with _quiet():
        study = optuna.create_study(study_name=STUDY_NAME, direction="maximize", storage=storage)
    study.add_trials(map(frozen, trials))
    return study


def tell(study: optuna.Study, trial: Trial) -> None:
    """End a trial that the study has as running."""
    ended = frozen(trial)
    with _quiet():
        study.tell(trial.number, ended.value, ended.state, skip_if_finished=True)


def frozen(trial: Trial) -> FrozenTrial:
    answers = trial.answers
    return optuna.trial.create_trial(
        state=_STATES.get(trial.status, TrialState.PRUNED),
        value=trial.score if trial.status == COMPLETE else None,
        params={name: _as_stored(*answer) for name, answer in answers.items()},
        distributions={name: _distribution(answer.parameter) for name, answer in answers.items()},
        user_attrs={"origin": trial.origin, "error": trial.error},
    )


def _as_if_complete(trial: Trial, best: Trial) -> Trial:
    """Estimate a pruned trial's score on all folds, from its lead on the folds that it has run."""
    if trial.status != PRUNED or not trial.fold_scores:
        return trial
    leads = [score - best.fold_scores[fold] for fold, score in trial.fold_scores.items()]
    score = best.score + float(np.mean(leads))
    return replace(trial, status=COMPLETE, score=score) if np.isfinite(score) else trial


def _distribution(parameter: Parameter) -> distributions.BaseDistribution:
    if parameter.type == "choice":
        return distributions.CategoricalDistribution(_options(parameter))
    low, high = parameter.values[:2]
    # optuna warns when it trims a range to its last whole step.
    with silenced():
        if parameter.is_integer:
            return distributions.IntDistribution(low, high, parameter.is_log, parameter.step or 1)
        return distributions.FloatDistribution(low, high, parameter.is_log, parameter.step)


def _options(parameter: Parameter) -> list[Any]:
    """optuna stores only plain values, so any other option is named by its position and type."""
    return [
        value
        if isinstance(value, str | int | float | None) and value == value
        else f"{at}: {type(value).__name__}"
        for at, value in enumerate(parameter.values)
    ]


def _as_stored(parameter: Parameter, value: Any) -> Any:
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
