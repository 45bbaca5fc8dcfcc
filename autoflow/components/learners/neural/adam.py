"""Adam with decoupled weight decay, on one vector of weights, and their running average."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from autoflow.components.learners.neural.backprop import Backprop, Weights

# Work that changes little from step to step is done once in this many.
_STRIDE = 4
_STEPS_BETWEEN_TURNS = 40
# Axes cost the cube of a layer's inputs to find.
_MOST_TURNED_INPUTS = 400


@dataclass(frozen=True)
class Rates:
    """How fast a network's weights move and shrink."""

    # For a hidden layer's matrix. The other weights' rates follow from it.
    rate: float
    # The share by which a step at full pace shrinks the matrices and the vectors.
    decay: float = 0.0
    # The weight of half the matrices' squares in the loss.
    penalty: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.99
    # Whether each layer steps along its gradient's principal axes (SOAP, Vyas et al. 2024).
    turns: bool = False


class Adam:
    def __init__(self, backprop: Backprop, rates: Rates) -> None:
        self.rates, self.steps = rates, 0
        self.weights, self.gradient = backprop.weights, backprop.gradient
        # Sums that fade, which cost a pass less than means. `step` makes up for it.
        self.sums, self.squares = Weights(backprop.design), Weights(backprop.design)
        self.change, self.average = Weights(backprop.design), Weights(backprop.design)
        self.average.all[:] = self.weights.all
        self.speeds, self.shrinks = backprop.speeds().all, backprop.shrinks().all
        layers = enumerate(self.weights.layers) if rates.turns else ()
        self.axes = {
            at: _Axes(layer.shape[1])
            for at, layer in layers
            if layer.shape[1] <= _MOST_TURNED_INPUTS
        }
        self.next_turn = 2

    def step(self, pace: float, memory: float) -> None:
        """Move at `pace` times the rate. The average spans the last `memory` of all steps."""
        self.steps += 1
        rates, weights, change = self.rates, self.weights.all, self.change.all
        gradient, sums, squares = self.gradient.all, self.sums.all, self.squares.all
        if rates.penalty:
            np.multiply(weights, self.shrinks, out=change)
            gradient += np.multiply(change, rates.penalty, out=change)
        self._turn_gradient()
        sums *= rates.beta1
        sums += gradient
        squares *= rates.beta2
        squares += np.square(gradient, out=gradient)
        squares += 1e-16
        np.divide(sums, np.sqrt(squares, out=change), out=change)
        change *= self.speeds
        count1, count2 = ((1 - b**self.steps) / (1 - b) for b in (rates.beta1, rates.beta2))
        change *= pace * rates.rate * math.sqrt(count2) / count1
        for at, axes in self.axes.items():
            self.change.layers[at][:] = self.change.layers[at] @ axes.basis.T
        weights -= change
        if self.steps % _STRIDE == 0:
            # Where the gradient stays zero, sums would fade into denormal numbers, which are slow.
            sums += 1e-13
            shrink = min(_STRIDE * pace * rates.decay, 0.5)
            weights -= np.multiply(
                np.multiply(weights, self.shrinks, out=change), shrink, out=change
            )
        if self.steps % _STRIDE == 0 or self.steps < _STRIDE:
            np.subtract(weights, self.average.all, out=change)
            change *= min(1.0, _STRIDE / (memory * self.steps))
            self.average.all += change

    def _turn_gradient(self) -> None:
        is_due = self.steps == self.next_turn
        if is_due:
            self.next_turn += min(2 * self.steps, _STEPS_BETWEEN_TURNS)
        for at, axes in self.axes.items():
            gradient = self.gradient.layers[at]
            if is_due or self.steps % _STRIDE == 0:
                axes.observe(gradient)
            if is_due:
                turn = axes.renew()
                self.sums.layers[at][:] = self.sums.layers[at] @ turn
                self.squares.layers[at][:] = self.squares.layers[at] @ np.square(turn)
            gradient[:] = gradient @ axes.basis


class _Axes:
    """The directions among a layer's inputs in which its recent gradients were uncorrelated."""

    def __init__(self, inputs: int) -> None:
        self.basis = np.eye(inputs, dtype=np.float32)
        self.products = np.zeros_like(self.basis)

    def observe(self, gradient: np.ndarray) -> None:
        self.products *= 0.9
        self.products += gradient.T @ gradient

    def renew(self) -> np.ndarray:
        """Find them anew, and return the matrix that leads from the old ones to the new."""
        from scipy.linalg import eigh

        old, self.basis = self.basis, eigh(self.products, driver="evd", check_finite=False)[1]
        return old.T @ self.basis
