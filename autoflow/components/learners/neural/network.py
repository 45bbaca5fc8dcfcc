"""A trained neural network, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.records import record


class Inputs(NamedTuple):
    """What a network reads: scaled numbers, and positions in its table of embeddings."""

    numbers: np.ndarray
    codes: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Inputs:
        return Inputs(self.numbers[rows], None if self.codes is None else self.codes[rows])


@record("network")
@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron.

    Its first layer reads the numbers, then their periodic embeddings, then the embeddings of the
    categories, which are the rows of `vectors`.
    """

    # Each layer's matrix has the shape (inputs, outputs). They may be kept in half precision.
    matrices: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    # A hidden unit gives z + bend * z² / sqrt(1 + z²). With no bends it gives max(z, 0).
    bends: tuple[np.ndarray, ...] = ()
    # For each of the first numbers: its frequencies, and a matrix that mixes their cosines and
    # sines, in that order, into its embedding.
    frequencies: np.ndarray | None = None
    mixes: np.ndarray | None = None
    vectors: np.ndarray | None = None

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """Compute the scores, of shape (rows, outputs), in single precision."""
        parts = [inputs.numbers]
        if self.frequencies is not None and self.mixes is not None:
            count, size, _ = self.mixes.shape
            angles = self.frequencies[:, :, None] * inputs.numbers[:, :count].T[:, None, :]
            waves = np.concatenate([np.cos(angles), np.sin(angles)], axis=1)
            parts.append((self.mixes @ waves).reshape(count * size, -1).T)
        if self.vectors is not None and inputs.codes is not None:
            width = inputs.codes.shape[1] * self.vectors.shape[1]
            parts.append(onnx.take(self.vectors, inputs.codes).reshape(-1, width))
        hidden = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        for at, (matrix, bias) in enumerate(zip(self._single, self.biases)):
            if at and self.bends:
                squares = hidden * hidden
                hidden = hidden + self.bends[at - 1] * (squares / np.sqrt(squares + 1))
            elif at:
                hidden = np.maximum(hidden, 0)
            hidden = hidden @ matrix + bias
        return hidden

    def halved(self) -> Network:
        """A copy whose matrices are in half precision, where their values are in its range."""
        matrices = (
            m.astype(np.float16) if 1e-2 < np.abs(m).max() < 1e3 else m for m in self.matrices
        )
        return replace(self, matrices=tuple(matrices))

    def check(self, numbers: int, codes: int, vectors: int, outputs: int) -> None:
        """Raise ValueError unless the arrays' shapes fit these numbers of inputs and outputs."""
        units = numbers
        expected: list[tuple[object, tuple[float, ...]]] = []
        if self.mixes is not None:
            count, size, waves = self.mixes.shape
            expected.append((self.frequencies, (min(count, numbers), waves / 2)))
            units += count * size
        if codes:
            size = self.vectors.shape[-1] if self.vectors is not None and self.vectors.ndim else 0
            expected.append((self.vectors, (vectors, size)))
            units += codes * size
        sizes = [units, *map(np.size, self.biases[:-1]), outputs]
        expected += zip(self.matrices, pairwise(sizes), strict=True)
        expected += zip(self.biases, zip(sizes[1:]), strict=True)
        expected += zip(self.bends, zip(sizes[1:-1]), strict=bool(self.bends))
        for array, shape in expected:
            if not isinstance(array, np.ndarray) or (array.shape, array.dtype.kind) != (shape, "f"):
                raise ValueError("A network's weights do not fit one another, or its inputs.")

    @cached_property
    def _single(self) -> list[np.ndarray]:
        return [np.asarray(matrix, np.float32) for matrix in self.matrices]
