"""A quick model, fitted in this process when no trial has finished a fold."""

from __future__ import annotations

from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import hdl
from autoflow.hdl.binding import bind
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.evaluation.fold_task import FoldTask, SharedData, sendable
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.pools import InlinePool
from autoflow.search.policy.proposal import walk
from autoflow.search.trial import STOPPED, Trial
from autoflow.workflow.fitter import FoldResult
from hdl.walk import defaults

FALLBACK = "fallback"
_MAX_CELLS, _MIN_ROWS, _MAX_ROWS = 60_000, 200, 3_000
# The work is bounded by rows and rounds, so that a busy machine gets as good a model.
_MAX_FIT_SECONDS = 5
_FORECAST = "encode.label|seasonal_naive"
_ENCODERS = "encode.datetime|encode.label"
_BOOSTING = {
    "_chain": [_ENCODERS, {"_name": "lightgbm", "n_estimators": 20, "learning_rate": 0.15}]
}
# Boosting grows a tree for each class in every round, which is too slow for this many.
_MANY_CLASSES = 20
_LINEAR = {
    "_chain": [_ENCODERS, "impute.fill_num|scale.standard", {"_name": "linear", "max_iter": 10}]
}
# It is the last resort, so on a busy machine it is waited for far longer than it should take.
MAX_WAIT_SECONDS = 10.0


class FallbackModel:
    """A plain model on a sample of the first fold. It starts at once, and runs no user's code."""

    def __init__(self, space: WorkflowSpace, shared: SharedData) -> None:
        schema, task = space._schema, shared.target.task
        every_group = ",".join(schema.groups) or "num"
        chain = _LINEAR if task.n_classes >= _MANY_CLASSES else _BOOSTING
        is_forecast = shared.target.validation.series is not None
        description = {f"{every_group}->target": _FORECAST if is_forecast else chain}
        plain = WorkflowSpace(bind(hdl.parse(description), {}, task.kind), schema, task.kind)
        self._trial = walk(plain, defaults, FALLBACK).trial
        rows = _MAX_CELLS // max(1, len(schema.profiles))
        self._trial.train_rows = max(_MIN_ROWS, min(_MAX_ROWS, rows))
        self._pool = InlinePool(detached=True)
        # A copy has a cache of its own, which no other thread writes to.
        self._pool.install(replace(shared))
        self._future: Future[Any] = self._pool.submit(
            FoldTask(sendable(self._trial.workflow), 0, self._trial.train_rows, _MAX_FIT_SECONDS)
        )

    def trial(self, scoring: Scoring) -> Trial | None:
        """Wait for the model, and return it as a scored trial, or None if it failed too."""
        if not wait([self._future], MAX_WAIT_SECONDS).done:
            return None
        if not isinstance(result := self._future.result(), FoldResult):
            return None
        scoring.enter(self._trial, 0, result)
        self._trial.status = STOPPED
        scoring.close(self._trial)
        return self._trial

    def close(self) -> None:
        self._pool.close()
