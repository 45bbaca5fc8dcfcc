"""A network with an output for each target, whose hidden layers they share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.base.step import sample_rows
from autoflow.components.learners.neural.adam import AdamParams
from autoflow.components.learners.neural.backprop import Architecture
from autoflow.components.learners.neural.inputs import Encoding
from autoflow.components.learners.neural.mlp import RealMLP
from autoflow.components.learners.neural.training import Training
from autoflow.multioutput.joint_target import JointTarget
from autoflow.multioutput.learners.base import joint_learner, joint_target_of, sigmoid
from autoflow.task.target import Target

_MAX_HOLDOUT_ROWS = 2_000
_MIN_CLASS_SHARE = 1e-4


class _JointTraining(Training):
    """Its `labels` have the shape (rows, outputs). A missing one has no gradient."""

    # For classes, this is added to the scores. It has the shape (outputs, 1).
    prior_logits: np.ndarray | None = None

    def _loss_gradient(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        predicted = scores if self.prior_logits is None else sigmoid(scores + self.prior_logits)
        errors = predicted - labels.T
        return np.where(np.isnan(errors), 0, errors)


@joint_learner("encoding_", "network_", "rounds_", "slope_", "intercept_", "gives_probabilities_")
class JointRealMLP(RealMLP):
    """`real_mlp` for all targets. `slope_` and `intercept_` make its scores numbers or logits."""

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        target = joint_target_of(train)
        self.intercept_, self.slope_ = target.units()
        self.gives_probabilities_ = target.holds_classes
        if target.holds_classes:
            shares = self.intercept_.clip(_MIN_CLASS_SHARE, 1 - _MIN_CLASS_SHARE)
            self.intercept_, self.slope_ = np.log(shares / (1 - shares)), np.ones(len(shares))
        training = self._start(train, budget.seed)
        # Early stopping on later rows would pick the round whose bias happened to suit them.
        if holdout := (holdout if target.times is None else None):
            holdout = holdout.take(sample_rows(len(holdout.X), _MAX_HOLDOUT_ROWS, budget.seed))
            inputs = self.encoding_(holdout.X)
        best_loss, self.rounds_ = math.inf, 0
        for number in self._rounds(training, budget):
            network = training.adam.average.network()
            loss = self._loss(network(inputs), joint_target_of(holdout)) if holdout else -number
            if loss < best_loss or not self.rounds_:
                best_loss, self.rounds_, self.network_ = loss, number, network.halved()
            if number - self.rounds_ >= self._patience():
                break

    def infer(self, X: np.ndarray) -> np.ndarray:
        scores = self.network_(self.encoding_(X)).astype(float) * self.slope_ + self.intercept_
        return sigmoid(scores) if self.gives_probabilities_ else scores

    def check_saved(self) -> None:
        encoding, outputs = self.encoding_, len(self.slope_)
        self.network_.check(encoding.n_numbers, len(encoding.coded), encoding.n_vectors, outputs)

    def _labels(self, target: JointTarget) -> np.ndarray:
        if target.holds_classes:
            return target.matrix
        return (target.matrix - self.intercept_) / self.slope_

    def _loss(self, scores: np.ndarray, target: JointTarget) -> float:
        labels = self._labels(target)
        if target.holds_classes:
            logits = scores + self.intercept_
            losses = np.logaddexp(0, logits) - labels * logits
        else:
            losses = np.square(scores - labels)
        return float(np.nansum(losses.T * (1 if target.weights is None else target.weights)))

    def _training(
        self,
        train: Rows,
        encoding: Encoding,
        params: AdamParams,
        seed: int,
        smoothing: float = 0.0,
        **architecture: Any,
    ) -> Training:
        self.encoding_, target = encoding, joint_target_of(train)
        hidden, outputs = (self.width,) * self.depth, len(self.slope_)
        sizes: dict[str, Any] = {"codes": len(encoding.coded), "vectors": encoding.n_vectors}
        shape = Architecture(encoding.n_numbers, hidden, outputs, **sizes, **architecture)
        # Every score starts at zero, which stands for the target's mean.
        zeros = Target(np.zeros(len(train.X)), weights=target.weights)
        training = _JointTraining(encoding.for_training(train.X), zeros, shape, params, seed)
        training.labels = self._labels(target).astype(np.float32)
        if target.holds_classes:
            training.prior_logits = self.intercept_[:, None].astype(np.float32)
        return training
