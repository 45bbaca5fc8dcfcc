"""A network in training: its scores on a batch, and the gradient of all its weights.

For speed on one core, the weights are views of one vector, and so are their gradients. Every
buffer is made once, with a row for each unit and a column for each row of the batch. A last row
of ones under a layer's input stands for its bias.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from autoflow.components.learners.neural.network import Inputs, Network

_INITIAL_PREACTIVATION_STD = 0.4
_INITIAL_MIX_STD = 0.3
_INITIAL_EMBEDDING_STD = 0.1
# A number's frequencies start from this many times below their scale to as many above.
_FREQUENCY_SPAN = 4


@dataclass(frozen=True)
class Architecture:
    """The shape of a network, and its dropout and input noise."""

    numbers: int
    hidden: tuple[int, ...]
    outputs: int
    batch: int
    # Whether it learns a scale for each input, and for each hidden unit a "bend": the weight of
    # the nonlinear term of its activation.
    parametric: bool = False
    # The first `periodic` numbers each get an embedding of `periodic_size` values.
    periodic: int = 0
    periodic_size: int = 0
    frequencies: int = 0
    frequency_scale: float = 1.0
    # Each of `codes` columns picks one of `vectors` embeddings.
    codes: int = 0
    vectors: int = 0
    vector_size: int = 0
    dropout: float = 0.0
    noise: float = 0.0

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of units in each layer, from the first layer's input to the scores."""
        inputs = self.numbers + self.periodic * self.periodic_size + self.codes * self.vector_size
        return (inputs, *self.hidden, self.outputs)


class Weights:
    """Named views of one vector, which holds a value for each of a network's weights."""

    def __init__(self, architecture: Architecture) -> None:
        parametric_units = architecture.hidden if architecture.parametric else ()
        shapes = [
            (architecture.periodic, architecture.frequencies, 1),
            (architecture.periodic, architecture.periodic_size, 2 * architecture.frequencies),
            (architecture.vectors, architecture.vector_size),
            (architecture.sizes[0] + 1,),
            *((units, 1) for units in parametric_units),
            *((units, inputs + 1) for inputs, units in pairwise(architecture.sizes)),
        ]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self.all = np.zeros(ends[-1], np.float32)
        views = [part.reshape(shape) for part, shape in zip(np.split(self.all, ends[:-1]), shapes)]
        self.frequencies, self.mixes, self.vectors, self.scales, *rest = views
        self.bends, self.layers = rest[: len(parametric_units)], rest[len(parametric_units) :]

    def network(self) -> Network:
        """Copy the weights into a `Network`, which predicts and can be saved."""
        layers = [self.layers[0] * self.scales, *self.layers[1:]]
        return Network(
            tuple(layer[:, :-1].T.copy() for layer in layers),
            tuple(layer[:, -1].copy() for layer in layers),
            tuple(bend[:, 0].copy() for bend in self.bends),
            self.frequencies[:, :, 0].copy() if self.mixes.size else None,
            self.mixes.copy() if self.mixes.size else None,
            self.vectors.copy() if self.vectors.size else None,
        )


class Backprop:
    """Backpropagation. Call `forward` on a batch, then `backward` with the loss's gradient.

    A "delta" is the gradient of the loss with respect to a layer's values, of shape (units, batch).
    """

    def __init__(self, architecture: Architecture, random: np.random.Generator) -> None:
        self.architecture, self.random = architecture, random
        self.weights, self.gradient = Weights(architecture), Weights(architecture)

        def buffer(*shape: int) -> np.ndarray:
            return np.ones((*shape, architecture.batch), np.float32)

        self.inputs = [buffer(units + 1) for units in architecture.sizes[:-1]]
        self.preactivations = [buffer(units) for units in architecture.sizes[1:]]
        self.roots = [buffer(units) for units in architecture.hidden]
        self.curves = [buffer(units) for units in architecture.hidden]
        self.deltas = [buffer(units) for units in architecture.hidden]
        self.embedded_delta = buffer(architecture.sizes[0] - architecture.numbers)
        self.angles = buffer(architecture.periodic, architecture.frequencies)
        self.waves = buffer(architecture.periodic, 2 * architecture.frequencies)
        self.wave_deltas = buffer(architecture.periodic, 2 * architecture.frequencies)
        self.scaled_first_layer = np.empty_like(self.weights.layers[0])
        # A dropout mask is a slice of these draws at a random offset, which is far cheaper than
        # drawing anew.
        draws = 2 * max(architecture.hidden, default=0) * architecture.batch
        self.draws = random.random(draws, np.float32)
        self.masks: list[np.ndarray] = []
        self.set_dropout(architecture.dropout)

    def set_dropout(self, share: float) -> None:
        """Drop this share of the hidden units from now on."""
        self.dropout_mask = (
            (self.draws >= share) / np.float32(1 - share) if share else self.draws[:0]
        )

    def initialize(self, batch: Inputs, prior: np.ndarray) -> None:
        """Draw initial weights from the data, as in RealMLP.

        Each unit's preactivation gets the same spread on `batch`, and is zero somewhere among its
        rows. The output starts at the scores `prior`.
        """
        weights, normal = self.weights, self.random.standard_normal
        # High frequencies start with small amplitudes, so they matter only if the data need them.
        multiples = np.geomspace(
            1 / _FREQUENCY_SPAN, _FREQUENCY_SPAN, self.architecture.frequencies
        )
        jitter = np.exp(0.3 * normal(weights.frequencies.shape))
        weights.frequencies[:] = self.architecture.frequency_scale * multiples[:, None] * jitter
        amplitudes = _INITIAL_MIX_STD / np.maximum(multiples, 1) / np.sqrt(2 * len(multiples))
        weights.mixes[:] = np.tile(amplitudes, 2) * normal(weights.mixes.shape)
        weights.vectors[:] = _INITIAL_EMBEDDING_STD * normal(weights.vectors.shape)
        for ones in (weights.scales, *weights.bends):
            ones[:] = 1
        for layer, preactivations in zip(weights.layers, self.preactivations):
            layer[:, :-1] = normal(layer[:, :-1].shape) / math.sqrt(layer.shape[1])
            self.forward(batch)
            factor = _INITIAL_PREACTIVATION_STD / np.maximum(preactivations.std(axis=1), 0.1)
            layer *= factor[:, None]
            if layer is weights.layers[-1]:
                layer[:, -1] = prior - factor * preactivations.mean(axis=1)
            else:
                some = self.random.integers(self.architecture.batch, size=(len(layer), 3))
                layer[:, -1] = -factor * np.take_along_axis(preactivations, some, axis=1).mean(
                    axis=1
                )

    def rate_factors(self) -> Weights:
        """Each weight's learning rate, as a multiple of a hidden layer's."""
        rate_factors = Weights(self.architecture)
        if not self.architecture.parametric:
            rate_factors.all[:], rate_factors.scales[:] = 1, 0
            return rate_factors
        # A matrix's entries shrink with the root of its inputs. The other weights are near 1.
        unit = math.sqrt(self.architecture.hidden[0] if self.architecture.hidden else 1)
        for layer in rate_factors.layers:
            layer[:] = unit / math.sqrt(layer.shape[1])
        rate_factors.frequencies[:], rate_factors.scales[:] = 0.5 * unit, 0.5 * unit
        rate_factors.vectors[:] = 0.3 * unit
        for slow in (rate_factors.mixes, *rate_factors.bends):
            slow[:] = 0.1 * unit
        return rate_factors

    def decay_factors(self) -> Weights:
        """Each weight's share of the weight decay."""
        decay_factors = Weights(self.architecture)
        decay_factors.mixes[:], decay_factors.vectors[:] = 0.1, 1
        for layer in decay_factors.layers:
            layer[:, :-1] = 1
        return decay_factors

    def forward(self, batch: Inputs) -> np.ndarray:
        """Compute the scores, of shape (outputs, batch)."""
        weights = self.weights
        self._embed(batch)
        np.multiply(weights.layers[0], weights.scales, out=self.scaled_first_layer)
        np.matmul(self.scaled_first_layer, self.inputs[0], out=self.preactivations[0])
        self.masks.clear()
        for at, layer in enumerate(weights.layers[1:]):
            preactivations, units = self.preactivations[at], self.inputs[at + 1][:-1]
            if weights.bends:
                curve, root = np.square(preactivations, out=self.curves[at]), self.roots[at]
                np.sqrt(np.add(curve, 1, out=root), out=root)
                curve /= root
                np.multiply(curve, weights.bends[at], out=units)
                units += preactivations
            else:
                np.greater(preactivations, 0, out=self.curves[at])
                np.multiply(preactivations, self.curves[at], out=units)
            if self.dropout_mask.size:
                start = self.random.integers(self.dropout_mask.size - units.size)
                self.masks.append(
                    self.dropout_mask[start : start + units.size].reshape(units.shape)
                )
                units *= self.masks[at]
            np.matmul(layer, self.inputs[at + 1], out=self.preactivations[at + 1])
        return self.preactivations[-1]

    def backward(self, batch: Inputs, delta: np.ndarray) -> None:
        """Fill `gradient` from the scores' `delta`. This overwrites the buffers of `forward`."""
        weights, gradient = self.weights, self.gradient
        for at in reversed(range(len(self.deltas))):
            layer = weights.layers[at + 1][:, :-1]
            np.matmul(delta, self.inputs[at + 1].T, out=gradient.layers[at + 1])
            # `dot` has a quick path for a single score, and `matmul` for a strided view.
            product = np.dot if len(delta) == 1 else np.matmul
            delta = product(layer.T, delta, out=self.deltas[at])
            if self.masks:
                delta *= self.masks[at]
            delta *= self._activation_derivative(at, delta) if weights.bends else self.curves[at]
        first_gradient = np.matmul(delta, self.inputs[0].T, out=gradient.layers[0])
        if self.architecture.parametric:
            np.einsum("ui,ui->i", first_gradient, weights.layers[0], out=gradient.scales)
            first_gradient *= weights.scales
        if self.embedded_delta.size:
            np.matmul(
                self.scaled_first_layer[:, self.architecture.numbers : -1].T,
                delta,
                out=self.embedded_delta,
            )
            self._embedding_gradients(batch)

    def _activation_derivative(self, at: int, delta: np.ndarray) -> np.ndarray:
        """Return 1 + bend * z / r * (1 + 1 / r²), where r = sqrt(1 + z²).

        This also sets the gradient of the bends, which needs the same intermediate values.
        """
        preactivations, root = self.preactivations[at], self.roots[at]
        np.vecdot(delta, self.curves[at], out=self.gradient.bends[at][:, 0])
        preactivations /= root
        preactivations += np.divide(preactivations, np.square(root, out=root), out=root)
        preactivations *= self.weights.bends[at]
        preactivations += 1
        return preactivations

    def _embed(self, batch: Inputs) -> None:
        architecture, weights = self.architecture, self.weights
        numbers, embedded = (
            self.inputs[0][: architecture.numbers],
            self.inputs[0][architecture.numbers : -1],
        )
        numbers[:] = batch.numbers.T
        if architecture.noise:
            numbers += (self.random.random(numbers.shape, np.float32) - 0.5) * (
                architecture.noise * 12**0.5
            )
        periodic, vectors = self._split_embeddings(embedded)
        if periodic.size:
            np.multiply(
                weights.frequencies, numbers[: architecture.periodic, None], out=self.angles
            )
            np.cos(self.angles, out=self.waves[:, : architecture.frequencies])
            np.sin(self.angles, out=self.waves[:, architecture.frequencies :])
            np.matmul(weights.mixes, self.waves, out=periodic)
        if batch.codes is not None:
            vectors[:] = weights.vectors.take(batch.codes, axis=0).transpose(1, 2, 0)

    def _embedding_gradients(self, batch: Inputs) -> None:
        architecture, gradient = self.architecture, self.gradient
        periodic, vectors = self._split_embeddings(self.embedded_delta)
        if periodic.size:
            half, waves = architecture.frequencies, self.waves
            np.matmul(periodic, waves.transpose(0, 2, 1), out=gradient.mixes)
            deltas = np.matmul(
                self.weights.mixes.transpose(0, 2, 1), periodic, out=self.wave_deltas
            )
            np.multiply(deltas[:, half:], waves[:, :half], out=self.angles)
            self.angles -= np.multiply(deltas[:, :half], waves[:, half:], out=waves[:, half:])
            np.matmul(
                self.angles,
                self.inputs[0][: architecture.periodic, :, None],
                out=gradient.frequencies,
            )
        if batch.codes is not None:
            codes = batch.codes.T.ravel()
            for at in range(architecture.vector_size):
                gradient.vectors[:, at] = np.bincount(
                    codes, vectors[:, at].ravel(), architecture.vectors
                )

    def _split_embeddings(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the numbers' embeddings and the categories', each (columns, size, batch)."""
        architecture = self.architecture
        split = architecture.periodic * architecture.periodic_size
        return (
            embedded[:split].reshape(
                architecture.periodic, architecture.periodic_size, architecture.batch
            ),
            embedded[split:].reshape(
                architecture.codes, architecture.vector_size, architecture.batch
            ),
        )
