"""Encoders that read the spelling of dirty strings and of text."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from autoflow.components.coded import CategoryStep, categories, commonest
from autoflow.components.component import STEP, choice, component, loguniform
from autoflow.components.step import MAX_CELLS
from autoflow.manager.table import NUMBER, UNIT, Block
from autoflow.task.target import Target

SPELLING = {"takes": categories, "fills_gaps": True}
_BATCH = 5_000


class _SpellingEncoder(CategoryStep):
    """Each distinct string is encoded once. Those that it learnt from are remembered by code."""

    n_components: int = 30

    max_strings: ClassVar[int] = 5_000
    max_length: ClassVar[int] = 200

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        """A transformer of strings, fitted on `texts`."""
        raise NotImplementedError

    def _transform(self, encoder: Any, texts: pd.Series) -> Any:
        return encoder.transform(texts)

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        width = min(self.n_components, max(2, MAX_CELLS // block.values.size))
        self.encoders_, self.remembered_ = [], []
        for at, column in enumerate(block.columns):
            codes = np.append(-1, commonest(block, at, self.max_strings))
            texts = self._texts(block, at, codes)
            encoder = self._encoder(texts, min(width, len(codes)), seed)
            vectors = self._vectors(encoder, texts)
            self.encoders_.append(encoder)
            self.remembered_.append((codes.astype(np.int32), vectors))
            self.columns_ += tuple(self._numbered(column, "", vectors.shape[1]))

    def _encode(self, block: Block) -> Block:
        parts = []
        for at, (encoder, (known, vectors)) in enumerate(zip(self.encoders_, self.remembered_)):
            codes = block.values[:, at]
            rows = np.minimum(known.searchsorted(codes), len(known) - 1)
            part, new = vectors[rows], known[rows] != codes
            if new.any():
                distinct, inverse = np.unique(codes[new], return_inverse=True)
                part[new] = self._vectors(encoder, self._texts(block, at, distinct))[inverse]
            parts.append(part)
        return Block(self.component.emits or NUMBER, self.columns_, np.hstack(parts))

    def _texts(self, block: Block, at: int, codes: np.ndarray) -> pd.Series:
        levels = block.levels[at]
        texts = [
            str(levels[code])[: self.max_length] if code >= 0 else "<missing>" for code in codes
        ]
        return pd.Series(texts, dtype=object, name="text")

    def _vectors(self, encoder: Any, texts: pd.Series) -> np.ndarray:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return np.vstack([np.asarray(self._transform(encoder, b), np.float32) for b in batches])


@component(
    "encode.min_hash", STEP, emits=NUMBER, **SPELLING, space={"n_components": loguniform(8, 48)}
)
class MinHashEncoder(_SpellingEncoder):
    """skrub's min-hash of character n-grams. Suits trees."""

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        import skrub

        return skrub.MinHashEncoder(n_components=width, n_jobs=1).fit(texts)

    def _transform(self, encoder: Any, texts: pd.Series) -> Any:
        vectors = encoder.transform(texts)
        # Its cache would put the strings that it has seen into the saved model.
        encoder.hash_dict_.cache.clear()
        return vectors


@component("encode.gap", STEP, emits=NUMBER, **SPELLING, space={"n_components": loguniform(5, 30)})
class GapEncoder(_SpellingEncoder):
    """skrub's Gamma-Poisson topics of character n-grams."""

    n_components: int = 10

    max_strings = 1_000
    max_length = 100

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        import skrub

        return skrub.GapEncoder(n_components=width, max_iter=3, random_state=seed).fit(texts)


@component(
    "encode.similarity", STEP, emits=UNIT, **SPELLING, space={"n_components": loguniform(10, 100)}
)
class SimilarityEncoder(_SpellingEncoder):
    """skrub's n-gram similarity to `n_components` of the training strings, which it keeps."""

    n_components: int = 50

    max_strings = 1_000
    max_length = 100

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        import skrub

        prototypes = sorted(set(texts.sample(width, random_state=seed)))
        encoder = skrub.SimilarityEncoder(categories=[prototypes], n_jobs=1)
        return encoder.fit(texts.to_frame())

    def _transform(self, encoder: Any, texts: pd.Series) -> Any:
        return encoder.transform(texts.to_frame())


@component("encode.string", STEP, emits=UNIT, **SPELLING, space={"n_components": loguniform(8, 64)})
class StringEncoder(_SpellingEncoder):
    """skrub's tf-idf of character n-grams, reduced by SVD."""

    max_strings = 3_000

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        import skrub

        return skrub.StringEncoder(n_components=width, random_state=seed).fit(texts)


@component(
    "encode.tfidf",
    STEP,
    emits=UNIT,
    **SPELLING,
    space={
        "n_components": loguniform(8, 128),
        "analyzer": choice("word", "char_wb"),
        "svd": choice(True, False),
    },
)
class TfidfEncoder(_SpellingEncoder):
    """Tf-idf of words or character n-grams: reduced by SVD, or the commonest terms as they are."""

    n_components: int = 32
    analyzer: str = "word"
    svd: bool = True

    max_length = 2_000

    def _encoder(self, texts: pd.Series, width: int, seed: int) -> Any:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = self.analyzer == "word"
        vectorizer = TfidfVectorizer(
            analyzer=self.analyzer,
            ngram_range=(1, 1) if words else (3, 3),
            token_pattern=r"\w+" if words else None,
            max_features=5_000 if self.svd else width,
            sublinear_tf=True,
            dtype=np.float32,
        )
        terms = vectorizer.fit_transform(texts)
        if terms.shape[1] <= width:
            return vectorizer, np.eye(terms.shape[1], dtype=np.float32)
        svd = TruncatedSVD(width, n_iter=3, random_state=seed).fit(terms)
        return vectorizer, np.ascontiguousarray(svd.components_.T)

    def _transform(self, encoder: Any, texts: pd.Series) -> Any:
        vectorizer, axes = encoder
        return vectorizer.transform(texts.tolist()) @ axes
