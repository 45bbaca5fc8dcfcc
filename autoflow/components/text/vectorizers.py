"""What the string encoders learn of one column. Each turns texts, or their tensor, to vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from autoflow import onnx
from autoflow.components.text.ngrams import NOTHING, Vocabulary, WordCut, alphabet_of
from autoflow.records import record

_HASHED_SIZES = (2, 3, 4)
# Hashes are multiples of one over this, so they are exact in single precision.
_HASH_STEPS = 2**24
_HASH_BATCH = 64
# The shape and the scale of the gamma prior on a topic's strength.
_PRIOR_SHAPE, _PRIOR_SCALE = 1.1, 1.0
_TOPIC_FIT_ROUNDS, _TOPIC_ROUNDS = 8, 10


def _need(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"A string encoder needs {what}.")


@record("tf-idf")
@dataclass(frozen=True, eq=False)
class Tfidf:
    """Counts, or 1 + their logarithms if `sublinear`, times `idf`, scaled to length 1."""

    vocabulary: Vocabulary
    idf: np.ndarray
    sublinear: bool = True

    @classmethod
    def of(cls, vocabulary: Vocabulary, counts: Any, sublinear: bool = True) -> Tfidf:
        holders = np.bincount(counts.indices, minlength=counts.shape[1])
        idf = np.log((1 + counts.shape[0]) / (1 + holders)) + 1
        return cls(vocabulary, idf.astype(np.float32), sublinear)

    def check_saved(self) -> None:
        _need(self.idf.shape == (len(self.vocabulary.terms),), "a weight for each term")

    def __call__(self, texts: Any, dtype: type = float) -> Any:
        return self.weighted(self.vocabulary.counts(texts, dtype))

    def weighted(self, counts: Any) -> Any:
        """Sparse counts are changed in place."""
        if isinstance(counts, onnx.Tensor):
            if self.sublinear:
                counts = np.log(np.maximum(counts, 1)) + np.minimum(counts, 1)
            values = counts * self.idf
            return values / np.maximum(np.sqrt((values * values).sum(1, keepdims=True)), 1e-6)
        values = (np.log(counts.data) + 1 if self.sublinear else counts.data) * self.idf[
            counts.indices
        ]
        rows = _row_of_each(counts)
        counts.data[:] = values / np.sqrt(np.bincount(rows, values * values))[rows]
        return counts


@record("projected tf-idf")
@dataclass(frozen=True, eq=False)
class Projection:
    tfidf: Tfidf
    # A row for each term.
    axes: np.ndarray

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        texts: Sequence[str],
        width: int,
        seed: int,
        spread: bool = False,
    ) -> Projection:
        """With `spread`, the counts are taken as they are, and the vectors get a variance of 1."""
        from sklearn.utils.extmath import randomized_svd

        counts = vocabulary.counts(texts, np.float32)
        tfidf = Tfidf.of(vocabulary, counts, sublinear=not spread)
        values = tfidf.weighted(counts)
        if values.shape[1] <= width:
            axes = np.eye(values.shape[1], dtype=np.float32)
        else:
            axes = randomized_svd(values, width, n_iter=3, random_state=seed)[2].T
        if spread:
            axes = axes / max(np.sqrt((values @ axes).var(axis=0).sum()), 1e-2)
        return cls(tfidf, np.ascontiguousarray(axes, np.float16))

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def check_saved(self) -> None:
        _need(self.axes.ndim == 2 and len(self.axes) == len(self.tfidf.idf), "a row for each term")

    def __call__(self, texts: Any) -> Any:
        return self.tfidf(texts) @ self._axes

    @cached_property
    def _axes(self) -> np.ndarray:
        return self.axes.astype(float)


@record("min-hash")
@dataclass(frozen=True, eq=False)
class MinHash:
    """The least fractional part of a run of characters' numbers times `factors`."""

    cut: WordCut
    alphabet: str
    # For each size of n-gram, each place in it, and each output.
    factors: np.ndarray

    @classmethod
    def of(cls, cut: WordCut, texts: Sequence[str], width: int, seed: int) -> MinHash:
        shape = len(_HASHED_SIZES), max(_HASHED_SIZES), width
        factors = np.random.default_rng(seed).integers(_HASH_STEPS, size=shape) / _HASH_STEPS
        for own, size in zip(factors, _HASHED_SIZES):
            own[size:] = 0
        return cls(cut, alphabet_of(map(cut, texts)), factors.astype(np.float32))

    @property
    def width(self) -> int:
        return self.factors.shape[2]

    def check_saved(self) -> None:
        _need(self.factors.ndim == 3 and self.factors.size > 0, "factors on three axes")

    def __call__(self, texts: Any) -> Any:
        if isinstance(texts, onnx.Tensor):
            return self._hashes(texts)
        starts = range(0, len(texts), _HASH_BATCH)
        return np.vstack([self._hashes(texts[at : at + _HASH_BATCH]) for at in starts])

    def _hashes(self, texts: Any) -> Any:
        size = self.factors.shape[1]
        numbers = self.cut.numbers(texts, self.alphabet).astype(float)
        padded = np.hstack([numbers, onnx.per_row(np.full(size, float(NOTHING)), numbers)])
        runs = np.stack([padded[:, at : at - size] for at in range(size)], axis=2)
        # A run of fewer than two characters lies past the end, and must never be the least.
        past = (runs[:, :, 1:2] == NOTHING).astype(float)
        least = 1.0
        for factors in self.factors.astype(float):
            hashes = runs @ factors
            least = np.minimum(least, (hashes - np.floor(hashes) + past).min(axis=1))
        return least


@record("n-gram similarity")
@dataclass(frozen=True, eq=False)
class Similarity:
    """The n-grams that a text shares with a prototype, over those that either has."""

    vocabulary: Vocabulary
    prototypes: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.prototypes)

    def check_saved(self) -> None:
        _need(self.width > 0 and all(isinstance(p, str) for p in self.prototypes), "prototypes")

    def __call__(self, texts: Any) -> Any:
        counts, (own, totals) = self.vocabulary.counts(texts, np.float32), self._prototypes
        if isinstance(counts, onnx.Tensor):
            # The lesser of two counts is the number of thresholds that both are above.
            layers = (counts > at for at in range(max(1, int(own.max()))))
            shared = sum(x.astype(np.float32) @ (own > at) for at, x in enumerate(layers))
        else:
            shared = _summing(counts) @ np.minimum(own[counts.indices], counts.data[:, None])
        either = self._ngrams(texts)[:, None] + totals - shared
        return shared / np.maximum(either, 1)

    def _ngrams(self, texts: Any) -> Any:
        sizes = range(self.vocabulary.shortest, self.vocabulary.longest + 1)
        lengths = self.vocabulary.lengths(texts).astype(float)
        return len(sizes) * (lengths + 1) - sum(sizes)

    @cached_property
    def _prototypes(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self.vocabulary.counts(self.prototypes, np.float32)
        return counts.T.toarray(order="C"), self._ngrams(self.prototypes)


@record("n-gram topics")
@dataclass(frozen=True, eq=False)
class Topics:
    """How strongly each topic is needed to explain a text's counts as Poisson draws."""

    vocabulary: Vocabulary
    # A row for each term. Each column adds up to 1.
    shares: np.ndarray
    scale: float = 1.0
    rounds: int = _TOPIC_ROUNDS
    # A text's rounds end once they change its strengths by less than this share.
    tolerance: float = 0.0

    @classmethod
    def of(cls, vocabulary: Vocabulary, texts: Sequence[str], width: int, seed: int) -> Topics:
        from sklearn.cluster import kmeans_plusplus

        counts = vocabulary.counts(texts)
        shares = kmeans_plusplus(counts, width, random_state=seed)[0].T + 0.1
        strengths = _even_strengths(counts, width)
        for _ in range(_TOPIC_FIT_ROUNDS):
            shares = np.ascontiguousarray(shares / shares.sum(axis=0))
            surprise = _surprise(counts, shares)
            strengths = _improved(strengths, surprise, shares)
            shares = shares * (surprise(strengths).T @ strengths) + 1e-6
        scale = max(float(counts.sum()) / len(texts) / 2, 1.0)
        return cls(vocabulary, (shares / shares.sum(axis=0)).astype(np.float32), scale)

    @property
    def width(self) -> int:
        return self.shares.shape[1]

    def check_saved(self) -> None:
        terms = len(self.vocabulary.terms)
        _need(self.shares.ndim == 2 and len(self.shares) == terms, "a row for each term")
        _need(0 <= self.rounds <= 100, "at most 100 rounds")

    def __call__(self, texts: Any) -> Any:
        counts = self.vocabulary.counts(texts)
        strengths, going = _even_strengths(counts, self.width), np.ones((1, 1), bool)
        surprise = _surprise(counts, self._shares)
        for _ in range(self.rounds):
            before, strengths = strengths, _improved(strengths, surprise, self._shares)
            if self.tolerance:
                strengths = np.where(going, strengths, before)
                change, size = (np.square(x).sum(axis=1) for x in (strengths - before, before))
                going = (change > self.tolerance**2 * size)[:, None]
                if not going.any():
                    break
        return strengths / self.scale

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.shares.astype(float)


def _even_strengths(counts: Any, width: int) -> Any:
    return np.maximum(counts.sum(axis=1), 1e-10)[:, None] * np.full(width, 1 / width)


def _improved(strengths: Any, surprise: Any, shares: np.ndarray) -> Any:
    explained = strengths * (surprise(strengths) @ shares)
    return (explained + (_PRIOR_SHAPE - 1)) / (1 + 1 / _PRIOR_SCALE)


def _surprise(counts: Any, shares: np.ndarray) -> Callable[[Any], Any]:
    """From the topics' strengths to each count over what they expect."""
    if isinstance(counts, onnx.Tensor):
        return lambda strengths: counts / (strengths @ shares.T + 1e-10)
    ratios, rows, held = counts.copy(), _row_of_each(counts), shares.take(counts.indices, 0)

    def surprise(strengths: np.ndarray) -> sparse.csr_array:
        ratios.data = counts.data / (np.einsum("ij,ij->i", strengths.take(rows, 0), held) + 1e-10)
        return ratios

    return surprise


def _row_of_each(counts: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))


def _summing(counts: sparse.csr_array) -> sparse.csr_array:
    """Adds up, for each row, what belongs to its stored counts."""
    parts = np.ones(counts.nnz, np.float32), np.arange(counts.nnz), counts.indptr
    return sparse.csr_array(parts, shape=(counts.shape[0], counts.nnz))
