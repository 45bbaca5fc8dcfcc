"""The AdamW optimiser on one vector of weights, with a running average of those weights."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from autoflow.components.learners.neural.backprop import Backprop, Weights

# Work that changes little from step to step is done once in this many.
_STRIDE = 4
_STEPS_BETWEEN_EIGENBASES = 40
# An eigendecomposition costs the cube of a layer's number of inputs.
_MAX_PRECONDITIONED_INPUTS = 400


@dataclass(frozen=True)
class AdamParams:
    """The optimiser's hyperparameters."""

    # This is the rate of a hidden layer's matrix. The other weights' rates follow from it.
    learning_rate: float
    # Decoupled weight decay: the share by which a step at the full rate shrinks the weights.
    decay: float = 0.0
    # An L2 penalty: the loss gains this times half the sum of the squared weights.
    penalty: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.99
    # Whether each layer steps along its gradient's principal axes (SOAP, Vyas et al. 2024).
    precondition: bool = False


class Adam:
    """Updates the weights of a `Backprop` in place, from the gradient that it has just computed."""

    def __init__(self, backprop: Backprop, params: AdamParams) -> None:
        self.params, self.steps = params, 0
        self.weights, self.gradient = backprop.weights, backprop.gradient
        # The moments are decaying sums, not means, which saves a pass. `step` corrects for that.
        self.first_moments, self.second_moments = (
            Weights(backprop.architecture),
            Weights(backprop.architecture),
        )
        self.update, self.average = Weights(backprop.architecture), Weights(backprop.architecture)
        self.average.all[:] = self.weights.all
        self.rate_factors, self.decay_factors = (
            backprop.rate_factors().all,
            backprop.decay_factors().all,
        )
        layers = enumerate(self.weights.layers) if params.precondition else ()
        self.preconditioners = {
            at: _Preconditioner(layer.shape[1])
            for at, layer in layers
            if layer.shape[1] <= _MAX_PRECONDITIONED_INPUTS
        }
        self.next_refresh = 2

    def step(self, rate_share: float, averaged_share: float) -> None:
        """Take one step at `rate_share` times the learning rate.

        The running average of the weights spans about the last `averaged_share` of all steps so
        far.
        """
        self.steps += 1
        params, weights, update = self.params, self.weights.all, self.update.all
        gradient, first_moments, second_moments = (
            self.gradient.all,
            self.first_moments.all,
            self.second_moments.all,
        )
        if params.penalty:
            np.multiply(weights, self.decay_factors, out=update)
            gradient += np.multiply(update, params.penalty, out=update)
        self._precondition_gradient()
        first_moments *= params.beta1
        first_moments += gradient
        second_moments *= params.beta2
        second_moments += np.square(gradient, out=gradient)
        second_moments += 1e-16
        np.divide(first_moments, np.sqrt(second_moments, out=update), out=update)
        update *= self.rate_factors
        correction1, correction2 = (
            (1 - b**self.steps) / (1 - b) for b in (params.beta1, params.beta2)
        )
        update *= rate_share * params.learning_rate * math.sqrt(correction2) / correction1
        for at, preconditioner in self.preconditioners.items():
            self.update.layers[at][:] = self.update.layers[at] @ preconditioner.basis.T
        weights -= update
        if self.steps % _STRIDE == 0:
            # Where the gradient stays zero, sums would fade into denormal numbers, which are slow.
            first_moments += 1e-13
            decay = min(_STRIDE * rate_share * params.decay, 0.5)
            weights -= np.multiply(
                np.multiply(weights, self.decay_factors, out=update), decay, out=update
            )
        if self.steps % _STRIDE == 0 or self.steps < _STRIDE:
            np.subtract(weights, self.average.all, out=update)
            update *= min(1.0, _STRIDE / (averaged_share * self.steps))
            self.average.all += update

    def _precondition_gradient(self) -> None:
        """Rotate each layer's gradient into its eigenbasis, and refresh the bases when due."""
        is_due = self.steps == self.next_refresh
        if is_due:
            self.next_refresh += min(2 * self.steps, _STEPS_BETWEEN_EIGENBASES)
        for at, preconditioner in self.preconditioners.items():
            gradient = self.gradient.layers[at]
            if is_due or self.steps % _STRIDE == 0:
                preconditioner.observe(gradient)
            if is_due:
                rotation = preconditioner.refresh()
                self.first_moments.layers[at][:] = self.first_moments.layers[at] @ rotation
                self.second_moments.layers[at][:] = self.second_moments.layers[at] @ np.square(
                    rotation
                )
            gradient[:] = gradient @ preconditioner.basis


class _Preconditioner:
    """The eigenvectors of the covariance of one layer's recent gradients, over its inputs."""

    def __init__(self, inputs: int) -> None:
        self.basis = np.eye(inputs, dtype=np.float32)
        self.covariance = np.zeros_like(self.basis)

    def observe(self, gradient: np.ndarray) -> None:
        self.covariance *= 0.9
        self.covariance += gradient.T @ gradient

    def refresh(self) -> np.ndarray:
        """Recompute the eigenvectors, and return the rotation from the old ones to the new."""
        from scipy.linalg import eigh

        old, self.basis = self.basis, eigh(self.covariance, driver="evd", check_finite=False)[1]
        return old.T @ self.basis
