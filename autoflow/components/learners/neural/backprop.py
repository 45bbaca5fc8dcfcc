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

# At the start: the deviation of each unit's sum, and of the embeddings' weights.
_FIRST_SUMS, _FIRST_MIXES, _FIRST_VECTORS = 0.4, 0.3, 0.1
# A number's frequencies start from this many times below their scale to as many above.
_FREQUENCY_SPAN = 4


@dataclass(frozen=True)
class Design:
    """The shape of a network, and the noise that it is trained under."""

    numbers: int
    hidden: tuple[int, ...]
    outputs: int
    batch: int
    # Whether it learns a scale for each input and a bend for each hidden unit.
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
        """The units of each layer, from the first one's input to the scores."""
        first = self.numbers + self.periodic * self.periodic_size + self.codes * self.vector_size
        return (first, *self.hidden, self.outputs)


class Weights:
    """Named views of one vector, which holds a value for each of a network's weights."""

    def __init__(self, design: Design) -> None:
        bent = design.hidden if design.parametric else ()
        shapes = [
            (design.periodic, design.frequencies, 1),
            (design.periodic, design.periodic_size, 2 * design.frequencies),
            (design.vectors, design.vector_size),
            (design.sizes[0] + 1,),
            *((units, 1) for units in bent),
            *((units, inputs + 1) for inputs, units in pairwise(design.sizes)),
        ]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        self.all = np.zeros(ends[-1], np.float32)
        views = [part.reshape(shape) for part, shape in zip(np.split(self.all, ends[:-1]), shapes)]
        self.frequencies, self.mixes, self.vectors, self.scales, *rest = views
        self.bends, self.layers = rest[: len(bent)], rest[len(bent) :]

    def network(self) -> Network:
        """A copy that predicts."""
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
    """Call `forward` on a batch, then `backward` with the loss's slope in its scores."""

    def __init__(self, design: Design, random: np.random.Generator) -> None:
        self.design, self.random = design, random
        self.weights, self.gradient = Weights(design), Weights(design)

        def buffer(*shape: int) -> np.ndarray:
            return np.ones((*shape, design.batch), np.float32)

        self.inputs = [buffer(units + 1) for units in design.sizes[:-1]]
        self.sums = [buffer(units) for units in design.sizes[1:]]
        self.roots = [buffer(units) for units in design.hidden]
        self.curves = [buffer(units) for units in design.hidden]
        self.slopes = [buffer(units) for units in design.hidden]
        self.embedded_slope = buffer(design.sizes[0] - design.numbers)
        self.angles = buffer(design.periodic, design.frequencies)
        self.waves = buffer(design.periodic, 2 * design.frequencies)
        self.wave_slopes = buffer(design.periodic, 2 * design.frequencies)
        self.first = np.empty_like(self.weights.layers[0])
        # A mask is a stretch of these draws from a random start, far cheaper than new ones.
        draws = 2 * max(design.hidden, default=0) * design.batch
        self.draws = random.random(draws, np.float32)
        self.masks: list[np.ndarray] = []
        self.drop(design.dropout)

    def drop(self, share: float) -> None:
        """From now on, silence this share of the hidden units."""
        self.kept = (self.draws >= share) / np.float32(1 - share) if share else self.draws[:0]

    def start(self, batch: Inputs, prior: np.ndarray) -> None:
        """Draw weights under which each unit varies on this batch, and bends amid its rows."""
        weights, normal = self.weights, self.random.standard_normal
        # Quick waves start faint, so that they count only where the rows ask for them.
        ladder = np.geomspace(1 / _FREQUENCY_SPAN, _FREQUENCY_SPAN, self.design.frequencies)
        jitter = np.exp(0.3 * normal(weights.frequencies.shape))
        weights.frequencies[:] = self.design.frequency_scale * ladder[:, None] * jitter
        loudness = _FIRST_MIXES / np.maximum(ladder, 1) / np.sqrt(2 * len(ladder))
        weights.mixes[:] = np.tile(loudness, 2) * normal(weights.mixes.shape)
        weights.vectors[:] = _FIRST_VECTORS * normal(weights.vectors.shape)
        for ones in (weights.scales, *weights.bends):
            ones[:] = 1
        for layer, sums in zip(weights.layers, self.sums):
            layer[:, :-1] = normal(layer[:, :-1].shape) / math.sqrt(layer.shape[1])
            self.forward(batch)
            factor = _FIRST_SUMS / np.maximum(sums.std(axis=1), 0.1)
            layer *= factor[:, None]
            if layer is weights.layers[-1]:
                layer[:, -1] = prior - factor * sums.mean(axis=1)
            else:
                some = self.random.integers(self.design.batch, size=(len(layer), 3))
                layer[:, -1] = -factor * np.take_along_axis(sums, some, axis=1).mean(axis=1)

    def speeds(self) -> Weights:
        """Each weight's rate, as a multiple of a hidden layer's."""
        speeds = Weights(self.design)
        if not self.design.parametric:
            speeds.all[:], speeds.scales[:] = 1, 0
            return speeds
        # A matrix's entries shrink with the root of its inputs. The other weights are near 1.
        unit = math.sqrt(self.design.hidden[0] if self.design.hidden else 1)
        for layer in speeds.layers:
            layer[:] = unit / math.sqrt(layer.shape[1])
        speeds.frequencies[:], speeds.scales[:] = 0.5 * unit, 0.5 * unit
        speeds.vectors[:] = 0.3 * unit
        for slow in (speeds.mixes, *speeds.bends):
            slow[:] = 0.1 * unit
        return speeds

    def shrinks(self) -> Weights:
        """How much of the weight decay each weight takes."""
        shrinks = Weights(self.design)
        shrinks.mixes[:], shrinks.vectors[:] = 0.1, 1
        for layer in shrinks.layers:
            layer[:, :-1] = 1
        return shrinks

    def forward(self, batch: Inputs) -> np.ndarray:
        """The scores, with a column for each row of the batch."""
        weights = self.weights
        self._embed(batch)
        np.multiply(weights.layers[0], weights.scales, out=self.first)
        np.matmul(self.first, self.inputs[0], out=self.sums[0])
        self.masks.clear()
        for at, layer in enumerate(weights.layers[1:]):
            sums, units = self.sums[at], self.inputs[at + 1][:-1]
            if weights.bends:
                curve, root = np.square(sums, out=self.curves[at]), self.roots[at]
                np.sqrt(np.add(curve, 1, out=root), out=root)
                curve /= root
                np.multiply(curve, weights.bends[at], out=units)
                units += sums
            else:
                np.greater(sums, 0, out=self.curves[at])
                np.multiply(sums, self.curves[at], out=units)
            if self.kept.size:
                start = self.random.integers(self.kept.size - units.size)
                self.masks.append(self.kept[start : start + units.size].reshape(units.shape))
                units *= self.masks[at]
            np.matmul(layer, self.inputs[at + 1], out=self.sums[at + 1])
        return self.sums[-1]

    def backward(self, batch: Inputs, slope: np.ndarray) -> None:
        """Fills `gradient`, and uses up what `forward` left in the buffers."""
        weights, gradient = self.weights, self.gradient
        for at in reversed(range(len(self.slopes))):
            layer = weights.layers[at + 1][:, :-1]
            np.matmul(slope, self.inputs[at + 1].T, out=gradient.layers[at + 1])
            # `dot` has a quick path for a single score, and `matmul` for a view with gaps.
            product = np.dot if len(slope) == 1 else np.matmul
            slope = product(layer.T, slope, out=self.slopes[at])
            if self.masks:
                slope *= self.masks[at]
            slope *= self._unit_slopes(at, slope) if weights.bends else self.curves[at]
        first = np.matmul(slope, self.inputs[0].T, out=gradient.layers[0])
        if self.design.parametric:
            np.einsum("ui,ui->i", first, weights.layers[0], out=gradient.scales)
            first *= weights.scales
        if self.embedded_slope.size:
            np.matmul(self.first[:, self.design.numbers : -1].T, slope, out=self.embedded_slope)
            self._embedding_gradients(batch)

    def _unit_slopes(self, at: int, slope: np.ndarray) -> np.ndarray:
        """1 + bend * z / r * (1 + 1 / r²), with r = sqrt(1 + z²). Also sets the bends' gradient."""
        sums, root = self.sums[at], self.roots[at]
        np.vecdot(slope, self.curves[at], out=self.gradient.bends[at][:, 0])
        sums /= root
        sums += np.divide(sums, np.square(root, out=root), out=root)
        sums *= self.weights.bends[at]
        sums += 1
        return sums

    def _embed(self, batch: Inputs) -> None:
        design, weights = self.design, self.weights
        numbers, embedded = self.inputs[0][: design.numbers], self.inputs[0][design.numbers : -1]
        numbers[:] = batch.numbers.T
        if design.noise:
            numbers += (self.random.random(numbers.shape, np.float32) - 0.5) * (
                design.noise * 12**0.5
            )
        periodic, vectors = self._parts(embedded)
        if periodic.size:
            np.multiply(weights.frequencies, numbers[: design.periodic, None], out=self.angles)
            np.cos(self.angles, out=self.waves[:, : design.frequencies])
            np.sin(self.angles, out=self.waves[:, design.frequencies :])
            np.matmul(weights.mixes, self.waves, out=periodic)
        if batch.codes is not None:
            vectors[:] = weights.vectors.take(batch.codes, axis=0).transpose(1, 2, 0)

    def _embedding_gradients(self, batch: Inputs) -> None:
        design, gradient = self.design, self.gradient
        periodic, vectors = self._parts(self.embedded_slope)
        if periodic.size:
            half, waves = design.frequencies, self.waves
            np.matmul(periodic, waves.transpose(0, 2, 1), out=gradient.mixes)
            slopes = np.matmul(
                self.weights.mixes.transpose(0, 2, 1), periodic, out=self.wave_slopes
            )
            np.multiply(slopes[:, half:], waves[:, :half], out=self.angles)
            self.angles -= np.multiply(slopes[:, :half], waves[:, half:], out=waves[:, half:])
            np.matmul(
                self.angles, self.inputs[0][: design.periodic, :, None], out=gradient.frequencies
            )
        if batch.codes is not None:
            codes = batch.codes.T.ravel()
            for at in range(design.vector_size):
                gradient.vectors[:, at] = np.bincount(codes, vectors[:, at].ravel(), design.vectors)

    def _parts(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the numbers' embeddings and of the codes', each by its column."""
        design = self.design
        split = design.periodic * design.periodic_size
        return (
            embedded[:split].reshape(design.periodic, design.periodic_size, design.batch),
            embedded[split:].reshape(design.codes, design.vector_size, design.batch),
        )
