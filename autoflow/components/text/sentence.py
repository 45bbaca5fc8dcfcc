"""The pretrained sentence encoder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from autoflow import downloads
from autoflow.components.base.category_step import commonest
from autoflow.components.base.component import STEP, component, loguniform
from autoflow.components.base.step import MAX_CELLS
from autoflow.components.text import pretrained
from autoflow.components.text.embedding_cache import embed
from autoflow.components.text.encoder_files import DEFAULT_MODEL, EncoderFiles, check_is_here, find
from autoflow.components.text.encoders import TEXT_STEP, TextStep
from autoflow.components.text.recipe import Recipe
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, UNIT, Block
from autoflow.task.target import Target

_MAX_TEXTS_FOR_PCA = 5_000
_CHARACTERS_PER_TOKEN = 4
_SECONDS_TO_LOAD = 0.5


@component(
    "encode.sentence",
    STEP,
    title="pretrained text vectors",
    emits=UNIT,
    **TEXT_STEP,
    extra="text",
    portable=False,
    space={"scale": loguniform(0.5, 4.0)},
)
class SentenceEncoder(TextStep):
    """A pretrained encoder's vectors, or their first `n_components` principal components."""

    model: str = DEFAULT_MODEL
    revision: str | None = None
    max_tokens: int = 128
    n_components: int | None = None
    scale: float = 1.0

    learnt = {
        "revision_": "the hub's commit of the encoder, or a digest of the files in its folder",
        "recipe_": "its pooling, prompt and positions; if unset, mean or first-token pooling",
        "axes_": "for each column, the principal axes of its vectors, or None to keep them whole",
    }
    seconds_per_character = 8e-5
    # The reader of an untrusted file sets this to False, and then nothing is downloaded.
    trusted = True

    def check(self) -> None:
        self._check_counts("max_tokens")
        if self.n_components is not None:
            self._check_counts("n_components")
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model is a name on the hub or a folder, not {self.model!r}.")

    def prepare(self) -> None:
        Recipe.read(self._files(self.revision).folder, self.max_tokens)

    def setup_seconds(self, profiles: Sequence[Profile]) -> float:
        max_length = self.max_tokens * _CHARACTERS_PER_TOKEN
        characters = sum(p.cardinality * min(p.length, max_length) for p in profiles)
        return _SECONDS_TO_LOAD + self.seconds_per_character * characters

    def _files(self, revision: str | None, with_settings: bool = True) -> EncoderFiles:
        with downloads.only_if(self.trusted):
            return find(os.fspath(self.model), revision, with_settings)

    @cached_property
    def _network(self) -> pretrained.Network:
        # Format 2 saved a folder's digest just as it saved a commit on the hub.
        may_be_folder = not hasattr(self, "recipe_") and self.revision in (None, self.revision_)
        if may_be_folder and self.model != DEFAULT_MODEL and self.trusted:
            check_is_here(self.model, self.revision_)
        files = self._files(self.revision_, with_settings=False)
        recipe = getattr(self, "recipe_", None) or Recipe.of_format_2(files.folder, self.max_tokens)
        return pretrained.network(files, recipe)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in super().__getstate__().items() if key != "_network"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        self.__dict__.pop("_network", None)
        self.model = os.fspath(self.model)
        files = self._files(self.revision)
        self.revision_, self.recipe_ = files.revision, Recipe.read(files.folder, self.max_tokens)
        self._network.check()
        self.axes_: list[np.ndarray | None] = []
        parts = []
        width = min(self.n_components or MAX_CELLS, max(2, MAX_CELLS // block.values.size))
        for index, column in enumerate(block.columns):
            codes, inverse, vectors = self._embed_distinct(block, index)
            is_common = np.isin(codes, commonest(block, index, _MAX_TEXTS_FOR_PCA))
            reduces = width < vectors.shape[1] and is_common.any()
            self.axes_.append(_principal_axes(vectors[is_common], width) if reduces else None)
            parts.append(self._project(vectors, index)[inverse])
            self.columns_ += tuple(self._numbered(column, "", parts[-1].shape[1]))
        return Block(UNIT, self.columns_, np.hstack(parts))

    def _encode(self, block: Block) -> Block:
        if not len(block.values):
            return Block(UNIT, self.columns_, np.empty((0, len(self.columns_)), np.float32))
        parts = []
        for index in range(len(block.columns)):
            _, inverse, vectors = self._embed_distinct(block, index)
            parts.append(self._project(vectors, index)[inverse])
        return Block(UNIT, self.columns_, np.hstack(parts))

    def _embed_distinct(self, block: Block, index: int) -> tuple[np.ndarray, ...]:
        """Return a column's distinct codes, each row's position among them, and their vectors."""
        codes, inverse = np.unique(block.values[:, index], return_inverse=True)
        vectors = embed(self._network, self._texts(block, index, codes))
        vectors[codes == MISSING] = 0
        return codes, inverse, vectors

    def _project(self, vectors: np.ndarray, index: int) -> np.ndarray:
        axes = self.axes_[index]
        projected = vectors if axes is None else vectors @ axes.astype(float)
        return (projected * self.scale).astype(np.float32)


def _principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """Return the (width, count) directions of greatest variance, the greatest first."""
    centred = vectors.astype(float) - vectors.mean(axis=0)
    _, ascending = np.linalg.eigh(centred.T @ centred)
    return ascending[:, ::-1][:, :count].astype(np.float16)
