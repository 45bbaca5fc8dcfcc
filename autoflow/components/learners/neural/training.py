"""Trains a network batch by batch, under the task's loss."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autoflow.components.base.learner import Link
from autoflow.components.learners.neural.adam import Adam, Rates
from autoflow.components.learners.neural.backprop import Backprop, Design
from autoflow.components.learners.neural.network import Inputs
from autoflow.task.target import Target

_LEAST_SHARE = 1e-4
# Odds beyond exp(30) change nothing, and would lead to denormal numbers.
_MOST_LOGIT = 30


class Training:
    """`target` is in the link's units. Classes are learnt with `smoothing` spread over them all."""

    def __init__(
        self,
        inputs: Inputs,
        target: Target,
        design: Design,
        rates: Rates,
        seed: int,
        smoothing: float = 0.0,
    ) -> None:
        random = np.random.default_rng(seed)
        self.inputs, self.task, self.smoothing = inputs, target.task, smoothing
        self.labels = target.values.astype(self.task.pick(int, np.float32))
        self.batches = _batches(target, design.batch, random)
        self.backprop = Backprop(design, random)
        self.backprop.start(inputs.take(next(self.batches)), _prior(target))
        self.adam = Adam(self.backprop, rates)

    def step(self, pace: float, memory: float) -> None:
        """Learn from the next batch. `Adam.step` explains the arguments."""
        rows = next(self.batches)
        batch = self.inputs.take(rows)
        slope = self._slope(self.backprop.forward(batch), self.labels[rows])
        self.backprop.backward(batch, np.divide(slope, len(rows), dtype=np.float32))
        self.adam.step(pace, memory)

    def _slope(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Of each row's loss in its scores. Rows are columns here."""
        if not self.task.n_classes:
            return self.task.loss.gradient(labels, scores)
        if len(scores) == 1:
            chances = 1 / (1 + np.exp(-scores.clip(-_MOST_LOGIT, _MOST_LOGIT)))
            wanted = labels
        else:
            chances = np.exp(np.maximum(scores - scores.max(axis=0), -_MOST_LOGIT))
            chances /= chances.sum(axis=0)
            wanted = labels == np.arange(len(scores))[:, None]
        even = self.smoothing / self.task.n_classes
        return chances - (wanted * np.float32(1 - self.smoothing) + even)


def in_units(target: Target, link: Link) -> Target:
    return Target(link.labels(target), link.task, target.weights)


def mean_loss(target: Target, scores: np.ndarray) -> float:
    """`target` is in the link's units."""
    y, predicted = target.values, target.task.from_scores(scores.astype(float))
    own = predicted[np.arange(len(y)), y] + 1e-7 if target.n_classes else predicted[:, 0]
    losses = target.task.loss.per_row(y, own)
    return float(np.mean(losses if target.weights is None else losses * target.weights))


def _prior(target: Target) -> np.ndarray:
    """The scores of the best constant prediction."""
    constant = target.best_constant()
    if not target.n_classes:
        loss = target.task.loss
        return loss.to_scores(np.maximum(constant, loss.floor(target.values)))
    logits = np.log(np.maximum(constant, _LEAST_SHARE))
    return logits if target.n_classes > 2 else logits[1:] - logits[0]


def _batches(target: Target, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Epoch after epoch. A row comes as often as its weight says, so batches need no weights."""
    count, waiting = len(target.values), np.empty(0, int)
    shares = None if target.weights is None else np.cumsum(target.weights, dtype=float)
    while True:
        rows = np.arange(count)
        if shares is not None and shares[-1] > 0:
            evenly = (rows + random.random()) * (shares[-1] / count)
            rows = shares[:-1].searchsorted(evenly, "right")
        waiting = np.append(waiting, random.permutation(rows))
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
