"""Text vectorizers. Each maps a list or tensor of n texts to an (n, width) matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from autoflow import onnx
from autoflow.components.text.ngrams import PADDING, Vocabulary, WordCut, alphabet_of
from autoflow.records import record

_HASHED_SIZES = (2, 3, 4)
# Hashes are multiples of one over this, so they are exact in single precision.
_HASH_STEPS = 2**24
_HASH_BATCH = 64
# A topic's activation has a gamma prior with this shape and scale.
_PRIOR_SHAPE, _PRIOR_SCALE = 1.1, 1.0
_TOPIC_FIT_ITERATIONS, _TOPIC_ITERATIONS = 8, 10


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"A string encoder needs {what}.")


@record("tf-idf")
@dataclass(frozen=True, eq=False)
class Tfidf:
    """Multiplies term counts, or 1 + log(count) if `sublinear`, by `idf`, and normalises rows."""

    vocabulary: Vocabulary
    idf: np.ndarray
    sublinear: bool = True

    @classmethod
    def of(cls, vocabulary: Vocabulary, counts: Any, sublinear: bool = True) -> Tfidf:
        document_frequency = np.bincount(counts.indices, minlength=counts.shape[1])
        idf = np.log((1 + counts.shape[0]) / (1 + document_frequency)) + 1
        return cls(vocabulary, idf.astype(np.float32), sublinear)

    def check_saved(self) -> None:
        _require(self.idf.shape == (len(self.vocabulary.terms),), "a weight for each term")

    def __call__(self, texts: Any, dtype: type = float) -> Any:
        return self.weighted(self.vocabulary.counts(texts, dtype))

    def weighted(self, counts: Any) -> Any:
        """Turn counts into tf-idf values. A sparse array is changed in place."""
        if isinstance(counts, onnx.Tensor):
            if self.sublinear:
                counts = np.log(np.maximum(counts, 1)) + np.minimum(counts, 1)
            values = counts * self.idf
            return values / np.maximum(np.sqrt((values * values).sum(1, keepdims=True)), 1e-6)
        frequencies = np.log(counts.data) + 1 if self.sublinear else counts.data
        values = frequencies * self.idf[counts.indices]
        rows = _row_indices(counts)
        counts.data[:] = values / np.sqrt(np.bincount(rows, values * values))[rows]
        return counts


@record("projected tf-idf")
@dataclass(frozen=True, eq=False)
class Projection:
    """Reduces tf-idf values by a truncated SVD, as in latent semantic analysis."""

    tfidf: Tfidf
    # (n_terms, width)
    axes: np.ndarray

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        texts: Sequence[str],
        width: int,
        seed: int,
        unit_variance: bool = False,
    ) -> Projection:
        """Fit the SVD. `unit_variance` uses raw counts, and scales the total variance to 1."""
        from sklearn.utils.extmath import randomized_svd

        counts = vocabulary.counts(texts, np.float32)
        tfidf = Tfidf.of(vocabulary, counts, sublinear=not unit_variance)
        values = tfidf.weighted(counts)
        if values.shape[1] <= width:
            axes = np.eye(values.shape[1], dtype=np.float32)
        else:
            axes = randomized_svd(values, width, n_iter=3, random_state=seed)[2].T
        if unit_variance:
            axes = axes / max(np.sqrt((values @ axes).var(axis=0).sum()), 1e-2)
        return cls(tfidf, np.ascontiguousarray(axes, np.float16))

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def check_saved(self) -> None:
        _require(
            self.axes.ndim == 2 and len(self.axes) == len(self.tfidf.idf), "a row for each term"
        )

    def __call__(self, texts: Any) -> Any:
        return self.tfidf(texts) @ self._axes

    @cached_property
    def _axes(self) -> np.ndarray:
        return self.axes.astype(float)


@record("min-hash")
@dataclass(frozen=True, eq=False)
class MinHash:
    """Gives, for each of `width` hash functions, the minimum over a text's character n-grams.

    An n-gram's hash is the fractional part of its character ids times `factors`.
    """

    cut: WordCut
    alphabet: str
    # (n_ngram_sizes, max_ngram_size, width)
    factors: np.ndarray

    @classmethod
    def of(cls, cut: WordCut, texts: Sequence[str], width: int, seed: int) -> MinHash:
        shape = len(_HASHED_SIZES), max(_HASHED_SIZES), width
        factors = np.random.default_rng(seed).integers(_HASH_STEPS, size=shape) / _HASH_STEPS
        for index, size in enumerate(_HASHED_SIZES):
            factors[index, size:] = 0
        return cls(cut, alphabet_of(map(cut, texts)), factors.astype(np.float32))

    @property
    def width(self) -> int:
        return self.factors.shape[2]

    def check_saved(self) -> None:
        _require(self.factors.ndim == 3 and self.factors.size > 0, "factors on three axes")

    def __call__(self, texts: Any) -> Any:
        if isinstance(texts, onnx.Tensor):
            return self._hashes(texts)
        starts = range(0, len(texts), _HASH_BATCH)
        return np.vstack([self._hashes(texts[start : start + _HASH_BATCH]) for start in starts])

    def _hashes(self, texts: Any) -> Any:
        size = self.factors.shape[1]
        ids = self.cut.numbers(texts, self.alphabet).astype(float)
        padded = np.hstack([ids, onnx.per_row(np.full(size, float(PADDING)), ids)])
        ngrams = np.stack([padded[:, shift : shift - size] for shift in range(size)], axis=2)
        # An n-gram of fewer than two characters lies past the end, and must not be the minimum.
        is_past_end = (ngrams[:, :, 1:2] == PADDING).astype(float)
        minimum = 1.0
        for factors in self.factors.astype(float):
            hashes = ngrams @ factors
            minimum = np.minimum(minimum, (hashes - np.floor(hashes) + is_past_end).min(axis=1))
        return minimum


@record("n-gram similarity")
@dataclass(frozen=True, eq=False)
class Similarity:
    """Gives the Jaccard similarity between the n-grams of a text and those of each prototype."""

    vocabulary: Vocabulary
    prototypes: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.prototypes)

    def check_saved(self) -> None:
        _require(self.width > 0 and all(isinstance(p, str) for p in self.prototypes), "prototypes")

    def __call__(self, texts: Any) -> Any:
        counts = self.vocabulary.counts(texts, np.float32)
        known, totals = self._prototypes
        if isinstance(counts, onnx.Tensor):
            # The lesser of two counts is the number of thresholds that both are above.
            thresholds = range(max(1, int(known.max())))
            shared = sum((counts > t).astype(np.float32) @ (known > t) for t in thresholds)
        else:
            lesser = np.minimum(known[counts.indices], counts.data[:, None])
            shared = _row_sum_matrix(counts) @ lesser
        union = self._n_ngrams(texts)[:, None] + totals - shared
        return shared / np.maximum(union, 1)

    def _n_ngrams(self, texts: Any) -> Any:
        sizes = range(self.vocabulary.shortest, self.vocabulary.longest + 1)
        lengths = self.vocabulary.lengths(texts).astype(float)
        return len(sizes) * (lengths + 1) - sum(sizes)

    @cached_property
    def _prototypes(self) -> tuple[np.ndarray, np.ndarray]:
        """The prototypes' (n_terms, width) counts, and each one's total number of n-grams."""
        counts = self.vocabulary.counts(self.prototypes, np.float32)
        return counts.T.toarray(order="C"), self._n_ngrams(self.prototypes)


@record("n-gram topics")
@dataclass(frozen=True, eq=False)
class Topics:
    """Gives each topic's activation in a Gamma-Poisson factorisation of the n-gram counts."""

    vocabulary: Vocabulary
    # (n_terms, width): each topic is a distribution over the terms.
    shares: np.ndarray
    scale: float = 1.0
    rounds: int = _TOPIC_ITERATIONS
    # A text's updates stop once they change its activations by less than this fraction.
    tolerance: float = 0.0

    @classmethod
    def of(cls, vocabulary: Vocabulary, texts: Sequence[str], width: int, seed: int) -> Topics:
        from sklearn.cluster import kmeans_plusplus

        counts = vocabulary.counts(texts)
        shares = kmeans_plusplus(counts, width, random_state=seed)[0].T + 0.1
        activations = _initial_activations(counts, width)
        for _ in range(_TOPIC_FIT_ITERATIONS):
            shares = np.ascontiguousarray(shares / shares.sum(axis=0))
            count_ratios = _count_ratios(counts, shares)
            activations = _update(activations, count_ratios, shares)
            shares = shares * (count_ratios(activations).T @ activations) + 1e-6
        scale = max(float(counts.sum()) / len(texts) / 2, 1.0)
        return cls(vocabulary, (shares / shares.sum(axis=0)).astype(np.float32), scale)

    @property
    def width(self) -> int:
        return self.shares.shape[1]

    def check_saved(self) -> None:
        terms = len(self.vocabulary.terms)
        _require(self.shares.ndim == 2 and len(self.shares) == terms, "a row for each term")
        _require(0 <= self.rounds <= 100, "at most 100 rounds")

    def __call__(self, texts: Any) -> Any:
        counts = self.vocabulary.counts(texts)
        activations, is_active = _initial_activations(counts, self.width), np.ones((1, 1), bool)
        count_ratios = _count_ratios(counts, self._shares)
        for _ in range(self.rounds):
            before, activations = activations, _update(activations, count_ratios, self._shares)
            if self.tolerance:
                activations = np.where(is_active, activations, before)
                change, size = (np.square(x).sum(axis=1) for x in (activations - before, before))
                is_active = (change > self.tolerance**2 * size)[:, None]
                if not is_active.any():
                    break
        return activations / self.scale

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.shares.astype(float)


def _initial_activations(counts: Any, width: int) -> Any:
    return np.maximum(counts.sum(axis=1), 1e-10)[:, None] * np.full(width, 1 / width)


def _update(activations: Any, count_ratios: Any, shares: np.ndarray) -> Any:
    """Make one multiplicative update of the (n_texts, width) activations."""
    explained = activations * (count_ratios(activations) @ shares)
    return (explained + (_PRIOR_SHAPE - 1)) / (1 + 1 / _PRIOR_SCALE)


def _count_ratios(counts: Any, shares: np.ndarray) -> Callable[[Any], Any]:
    """Return a function from activations to the observed counts divided by the expected ones."""
    if isinstance(counts, onnx.Tensor):
        return lambda activations: counts / (activations @ shares.T + 1e-10)
    ratios, rows = counts.copy(), _row_indices(counts)
    term_shares = shares.take(counts.indices, 0)

    def count_ratios(activations: np.ndarray) -> sparse.csr_array:
        expected = np.einsum("ij,ij->i", activations.take(rows, 0), term_shares)
        ratios.data = counts.data / (expected + 1e-10)
        return ratios

    return count_ratios


def _row_indices(counts: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(counts.shape[0], dtype=np.int32), np.diff(counts.indptr))


def _row_sum_matrix(counts: sparse.csr_array) -> sparse.csr_array:
    """Return the (n_texts, nnz) matrix that sums values by the row of their stored count."""
    parts = np.ones(counts.nnz, np.float32), np.arange(counts.nnz), counts.indptr
    return sparse.csr_array(parts, shape=(counts.shape[0], counts.nnz))
