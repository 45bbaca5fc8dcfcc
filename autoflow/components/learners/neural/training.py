"""Trains a network batch by batch, under the task's loss."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autoflow.components.base.learner import Link
from autoflow.components.learners.neural.adam import Adam, AdamParams
from autoflow.components.learners.neural.backprop import Architecture, Backprop
from autoflow.components.learners.neural.network import Inputs
from autoflow.task.target import Target

_MIN_CLASS_SHARE = 1e-4
# Odds beyond exp(30) change nothing, and would lead to denormal numbers.
_MAX_LOGIT = 30


class Training:
    """One run of training. `target` is `standardized`, and `smoothing` is label smoothing."""

    def __init__(
        self,
        inputs: Inputs,
        target: Target,
        architecture: Architecture,
        params: AdamParams,
        seed: int,
        smoothing: float = 0.0,
    ) -> None:
        random = np.random.default_rng(seed)
        self.inputs, self.task, self.smoothing = inputs, target.task, smoothing
        self.labels = target.values.astype(self.task.pick(int, np.float32))
        self.batches = _batches(target, architecture.batch, random)
        self.backprop = Backprop(architecture, random)
        self.backprop.initialize(inputs.take(next(self.batches)), _prior(target))
        self.adam = Adam(self.backprop, params)

    def step(self, rate_share: float, averaged_share: float) -> None:
        """Learn from the next batch. `Adam.step` explains the arguments."""
        rows = next(self.batches)
        batch = self.inputs.take(rows)
        gradient = self._loss_gradient(self.backprop.forward(batch), self.labels[rows])
        self.backprop.backward(batch, np.divide(gradient, len(rows), dtype=np.float32))
        self.adam.step(rate_share, averaged_share)

    def _loss_gradient(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The gradient of each row's loss in its scores. Both have the shape (outputs, batch)."""
        if not self.task.n_classes:
            return self.task.loss.gradient(labels, scores)
        if len(scores) == 1:
            probabilities = 1 / (1 + np.exp(-scores.clip(-_MAX_LOGIT, _MAX_LOGIT)))
            one_hot = labels
        else:
            probabilities = np.exp(np.maximum(scores - scores.max(axis=0), -_MAX_LOGIT))
            probabilities /= probabilities.sum(axis=0)
            one_hot = labels == np.arange(len(scores))[:, None]
        uniform = self.smoothing / self.task.n_classes
        return probabilities - (one_hot * np.float32(1 - self.smoothing) + uniform)


def standardized(target: Target, link: Link) -> Target:
    """The target in the units that the network learns: see `Link.labels`."""
    return Target(link.labels(target), link.task, target.weights)


def mean_loss(target: Target, scores: np.ndarray) -> float:
    """The weighted mean loss of `scores`, of shape (rows, outputs), on a `standardized` target."""
    y, predicted = target.values, target.task.from_scores(scores.astype(float))
    of_truth = predicted[np.arange(len(y)), y] + 1e-7 if target.n_classes else predicted[:, 0]
    losses = target.task.loss.per_row(y, of_truth)
    return float(np.mean(losses if target.weights is None else losses * target.weights))


def _prior(target: Target) -> np.ndarray:
    """The scores of the best constant prediction."""
    constant = target.best_constant()
    if not target.n_classes:
        loss = target.task.loss
        return loss.to_scores(np.maximum(constant, loss.floor(target.values)))
    logits = np.log(np.maximum(constant, _MIN_CLASS_SHARE))
    return logits if target.n_classes > 2 else logits[1:] - logits[0]


def _batches(target: Target, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the rows of each batch, without end.

    Rows are drawn in proportion to their weights, so the loss of a batch needs no weights.
    """
    count, waiting = len(target.values), np.empty(0, int)
    cumulative_weights = None if target.weights is None else np.cumsum(target.weights, dtype=float)
    while True:
        rows = np.arange(count)
        if cumulative_weights is not None and cumulative_weights[-1] > 0:
            positions = (rows + random.random()) * (cumulative_weights[-1] / count)
            rows = cumulative_weights[:-1].searchsorted(positions, "right")
        waiting = np.append(waiting, random.permutation(rows))
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
