"""The base class of learners, and the values that they are given."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autoflow.components.base.component import Algorithm, Component
from autoflow.records import record
from autoflow.task.losses import LogLoss, Loss, SquaredError
from autoflow.task.target import Target
from autoflow.task.task import Task


class Rows(NamedTuple):
    """A learner's input: `X` of shape (rows, columns), and the target.

    In training rows, every class has at least one row.
    """

    X: np.ndarray
    target: Target
    # For each column that holds native categories: its position, and its number of levels.
    native: dict[int, int]
    # For each constrained column: its position, and 1 if predictions may only rise with it, or -1.
    monotone: Mapping[int, int] = {}
    # Equal keys stand for equal `X`, so that a learner can keep what it derives from it.
    key: Hashable | None = None

    def take(self, rows: np.ndarray) -> Rows:
        return self._replace(X=self.X[rows], target=self.target.take(rows), key=None)


@dataclass(frozen=True)
class FitBudget:
    """The seed, threads and time of one fit.

    A learner that works in rounds stops at `deadline`, on the monotonic clock.
    """

    seed: int = 0
    threads: int = 1
    deadline: float = math.inf
    # The learner's own share, which does not run while the steps before it are fitted.
    learner_seconds: float = math.inf

    def from_now(self) -> FitBudget:
        """Return the budget of a learner that starts now."""
        return replace(self, deadline=min(self.deadline, time.monotonic() + self.learner_seconds))

    @property
    def is_spent(self) -> bool:
        return time.monotonic() > self.deadline


class Learner(Algorithm):
    """A built-in model, which stands at the end of a workflow."""

    component: ClassVar[Component]
    # The parameter that counts rounds. While it is None, early stopping on a holdout finds it.
    rounds_parameter: ClassVar[str] = ""
    # If its best round is among the first so many, a longer training would only overfit.
    early_rounds: ClassVar[int] = 0
    # This is the dtype of its training matrix. Single precision halves the memory.
    precision: ClassVar[type] = float

    @property
    def stops_early(self) -> bool:
        return bool(self.rounds_parameter) and getattr(self, self.rounds_parameter) is None

    def takes(self, loss: Loss) -> bool:
        """Whether it can minimise this loss. If not, it is given squared error in its place."""
        return isinstance(loss, SquaredError | LogLoss)

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        """Fit on `train`. A learner that `stops_early` gets a holdout, and sets `rounds_`."""
        raise NotImplementedError

    def infer(self, X: np.ndarray) -> np.ndarray:
        """Predict probabilities of shape (rows, classes), or numbers of shape (rows, 1)."""
        raise NotImplementedError

    def _parameters_but(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.get_params().items() if key not in names}


def as_columns(predicted: np.ndarray, task: Task) -> np.ndarray:
    """Widen a two-class prediction of shape (rows, 1) to (rows, 2). Others stay as they are."""
    return predicted if predicted.shape[1] == task.width else np.hstack([1 - predicted, predicted])


def relative_weights(target: Target) -> np.ndarray | None:
    """Return the weights scaled to mean 1, so that their unit does not affect a penalty."""
    return None if target.weights is None else target.weights / target.weights.mean()


@record("link")
@dataclass(frozen=True, eq=False)
class Link:
    """Maps between the target and a learner's raw scores, which do not depend on its unit."""

    task: Task
    center: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, target: Target) -> Link:
        task = target.task
        return cls(Task(task.classes, task.loss), *task.loss.units(target.values))

    def labels(self, target: Target) -> np.ndarray:
        """Return what to learn: the classes' positions, or the standardised numbers."""
        return self.task.pick(target.values, (target.values - self.center) / self.scale)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores of shape (rows, outputs) into predictions."""
        predicted = self.task.from_scores(scores)
        return predicted if self.task.n_classes else predicted * self.scale + self.center


@record("range")
@dataclass(frozen=True, eq=False)
class Range:
    """Clips a learner's input to near its training range, so that its output stays finite."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, times: np.ndarray | None = None) -> Range:
        """With the rows' `times`, a column that rises or falls with them is cut by `in_time`."""
        low, high = np.nan_to_num(np.array([X.min(axis=0), X.max(axis=0)], float))
        # Only the columns with NaN are copied, since X may be most of the worker's memory.
        for at in np.flatnonzero(np.isnan(X).any(axis=0)):
            filled = np.nan_to_num(X[:, at])
            low[at], high[at] = filled.min(), filled.max()
        low, high = np.maximum(2 * low - high, -1e15), np.minimum(2 * high - low, 1e15)
        if times is None:
            return cls(low, high)
        ends = cls.in_time(X, times)
        return cls(np.maximum(low, ends.low), np.minimum(high, ends.high))

    @classmethod
    def in_time(cls, X: np.ndarray, times: np.ndarray) -> Range:
        """Bound only the columns that rise or fall with time, each at its last value.

        All later rows lie beyond that value. There a network or a kernel predicts what no fold has
        tested, and differently with each seed. So it gets the last value that it saw, like a tree.
        """

        def extremes(rows: np.ndarray) -> list[np.ndarray]:
            return [f.reduce(X, where=rows[:, None], initial=np.nan) for f in (np.fmin, np.fmax)]

        middle, late = np.quantile(times, [0.5, 0.9])
        (early_low, early_high), (low, high) = extremes(times <= middle), extremes(times >= late)
        lowest, highest = np.fmin.reduce(X), np.fmax.reduce(X)
        return cls(
            np.where(high < early_low, lowest, -np.inf), np.where(low > early_high, highest, np.inf)
        )

    def check_saved(self) -> None:
        if np.ndim(self.low) != 1 or np.shape(self.low) != np.shape(self.high):
            raise ValueError("A range needs a low and a high value for each column.")

    def take(self, columns: np.ndarray) -> Range:
        return Range(self.low[columns], self.high[columns])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """A missing value becomes zero, or the nearest value in range."""
        return np.minimum(np.maximum(np.where(np.isnan(X), 0.0, X), self.low), self.high)

    def for_training(self, X: np.ndarray, dtype: type = float) -> np.ndarray:
        """Clip like a call, but with no temporary copy of `X`."""
        bounded: np.ndarray = np.clip(X, self.low, self.high, out=np.empty(X.shape, dtype))
        np.copyto(bounded, np.clip(0, self.low, self.high), where=np.isnan(bounded))
        return bounded
