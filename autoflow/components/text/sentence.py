"""The pretrained sentence encoder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autoflow.components.base.category_step import commonest
from autoflow.components.base.component import STEP, component, loguniform
from autoflow.components.base.step import MAX_CELLS
from autoflow.components.text import pretrained
from autoflow.components.text.embedding_cache import embedded
from autoflow.components.text.encoders import SPELLING, TextStep
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, UNIT, Block
from autoflow.task.target import Target

_MOST_TEXTS_FOR_AXES = 5_000
_CHARACTERS_PER_TOKEN = 4
_SECONDS_TO_LOAD = 0.5


@component(
    "encode.sentence",
    STEP,
    emits=UNIT,
    **SPELLING,
    extra="text",
    portable=False,
    space={"scale": loguniform(0.5, 4.0)},
)
class SentenceEncoder(TextStep):
    """A pretrained encoder's vectors, or their first `n_components` principal components."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    revision: str | None = None
    max_tokens: int = 128
    n_components: int | None = None
    scale: float = 1.0

    learnt = {
        "revision_": "the hub's commit of the encoder, or a digest of the files in its folder",
        "axes_": "for each column, the principal axes of its vectors, or None to keep them whole",
    }
    seconds_per_character = 8e-5

    def check(self) -> None:
        self._check_counts("max_tokens", *([] if self.n_components is None else ["n_components"]))
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model is a name on the hub or a folder, not {self.model!r}.")

    def prepare(self) -> None:
        pretrained.find(os.fspath(self.model), self.revision)

    def setup_seconds(self, profiles: Sequence[Profile]) -> float:
        most = self.max_tokens * _CHARACTERS_PER_TOKEN
        characters = sum(p.cardinality * min(p.length, most) for p in profiles)
        return _SECONDS_TO_LOAD + self.seconds_per_character * characters

    @cached_property
    def _network(self) -> pretrained.Network:
        return pretrained.network(pretrained.find(self.model, self.revision_), self.max_tokens)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in super().__getstate__().items() if key != "_network"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        self.__dict__.pop("_network", None)
        self.model = os.fspath(self.model)
        self.revision_ = pretrained.find(self.model, self.revision).revision
        self.axes_: list[np.ndarray | None] = []
        parts = []
        width = min(self.n_components or MAX_CELLS, max(2, MAX_CELLS // block.values.size))
        for at, column in enumerate(block.columns):
            codes, rows, vectors = self._distinct(block, at)
            common = np.isin(codes, commonest(block, at, _MOST_TEXTS_FOR_AXES))
            whole = width >= vectors.shape[1] or not common.any()
            self.axes_.append(None if whole else _principal_axes(vectors[common], width))
            parts.append(self._reduced(vectors, at)[rows])
            self.columns_ += tuple(self._numbered(column, "", parts[-1].shape[1]))
        return Block(UNIT, self.columns_, np.hstack(parts))

    def _encode(self, block: Block) -> Block:
        if not len(block.values):
            return Block(UNIT, self.columns_, np.empty((0, len(self.columns_)), np.float32))
        columns = (self._distinct(block, at) for at in range(len(block.columns)))
        parts = [self._reduced(vectors, at)[rows] for at, (_, rows, vectors) in enumerate(columns)]
        return Block(UNIT, self.columns_, np.hstack(parts))

    def _distinct(self, block: Block, at: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A column's distinct codes, each row's position among them, and their vectors."""
        codes, rows = np.unique(block.values[:, at], return_inverse=True)
        vectors = embedded(self._network, self._texts(block, at, codes))
        vectors[codes == MISSING] = 0
        return codes, rows, vectors

    def _reduced(self, vectors: np.ndarray, at: int) -> np.ndarray:
        axes = self.axes_[at]
        reduced = vectors if axes is None else vectors @ axes.astype(float)
        return (reduced * self.scale).astype(np.float32)


def _principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    centred = vectors.astype(float) - vectors.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1].astype(np.float16)
