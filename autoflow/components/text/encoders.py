"""Steps that turn free text and dirty strings into vectors, from their words and characters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import (
    CategoryStep,
    categories,
    commonest,
    is_personal,
    row_counts,
    strings_of,
)
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.step import MAX_CELLS
from autoflow.components.text.ngrams import CHAR_WB, PADDED, WORD, Vocabulary, WordCut
from autoflow.components.text.vectorizers import MinHash, Projection, Similarity, Tfidf, Topics
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, NUMBER, SPARSE, UNIT, Block, Table
from autoflow.records import record
from autoflow.task.target import Target

TEXT_STEP = {"takes": categories, "imputes_missing": True}
MISSING_TEXT = "<missing>"
_BATCH_SIZE = 500
_MAX_CACHED_STRINGS = 500
# NumPy and ONNX Runtime differ in the last digits, and a tree could split between their values.
# So both round to multiples of this.
_GRID = 2.0**-20
# These bound the counts that encode.ngrams holds, and the weights that a linear model needs for it.
_MAX_COUNTS, _MAX_WEIGHTS = 30_000_000, 1_000_000
_COUNTS_PER_WORD = 15


class TextStep(CategoryStep):
    """A step that reads the strings themselves rather than their codes, each distinct one once."""

    reads_spelling: ClassVar[bool] = True
    # This was measured on one core, for English.
    seconds_per_character: ClassVar[float] = 1e-6

    def setup_seconds(self, profiles: Sequence[Profile]) -> float:
        return self.seconds_per_character * sum(p.cardinality * p.length for p in profiles)

    def _check_counts(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < 1:
                raise ValueError(f"{name} must be a whole number above 0, not {value!r}.")

    @staticmethod
    def _texts(block: Block, index: int, codes: np.ndarray) -> list[str]:
        levels = block.levels[index]
        return [MISSING_TEXT if code == MISSING else str(levels[code]) for code in codes.tolist()]

    @staticmethod
    def _traced_texts(block: Block, index: int) -> Any:
        cells = strings_of(block, index)
        return np.where(block.values[:, index] == MISSING, MISSING_TEXT, cells)


@record("remembered vectors")
class Remembered(NamedTuple):
    """The precomputed (n_codes, width) vectors of frequent strings, by their sorted codes."""

    codes: np.ndarray
    vectors: np.ndarray

    def check_saved(self) -> None:
        if self.vectors.ndim != 2 or self.codes.shape != (max(len(self.vectors), 1),):
            raise ValueError("A string encoder needs a vector for each code that it remembers.")


class _Corpus(NamedTuple):
    """The distinct strings of a column, which a vectorizer learns from."""

    texts: list[str]
    cut: WordCut
    # Of a personal column, the strings that stand in several rows. Of any other, None.
    repeated: list[str] | None = None

    def vocabulary(self, analyzer: str, shortest: int, longest: int, most: int) -> Vocabulary:
        """Learn the commonest terms. Of a personal column, none may stand in one row alone."""
        blank = Vocabulary(self.cut, analyzer, shortest, longest)
        if self.repeated is None:
            return blank.learn(self.texts, most)
        # The text of a missing value counts twice too, so that some term always repeats.
        return blank.learn([*self.texts, *self.repeated, MISSING_TEXT], most, min_texts=2)


class _VectorizingEncoder(TextStep):
    """Fits a vectorizer for each column, which gives it `n_components` dense features."""

    n_components: int = 30

    learnt = {
        "encoders_": "for each column, its text vectorizer",
        "remembered_": "for each column, the vectors of its common strings",
        "grid_": "vectors are rounded to multiples of this, unless it is 0",
    }
    # It learns from this many of the most frequent strings, and reads this many words of each.
    max_strings: ClassVar[int] = 5_000
    max_words: ClassVar[int] = 40

    def check(self) -> None:
        self._check_counts("n_components")

    def check_learnt(self) -> None:
        if not self.taken_:
            return
        widths = [vectorizer.width for vectorizer in self.encoders_]
        remembered = [known.vectors.shape[1] for known in self.remembered_]
        if widths != remembered or sum(widths) != len(self.columns_):
            raise ValueError("A string encoder's vectors are not as wide as its columns.")

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        """Return one of the vectorizers of vectorizers.py, fitted on `corpus`."""
        raise NotImplementedError

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        width = min(self.n_components, max(2, MAX_CELLS // block.values.size))
        self.encoders_, self.remembered_, self.grid_ = [], [], _GRID
        for index, column in enumerate(block.columns):
            codes = np.append(commonest(block, index, self.max_strings), MISSING)
            texts = self._texts(block, index, codes)
            corpus = _Corpus(texts, WordCut.of(texts, self.max_words))
            if is_personal(block, index):
                repeated = commonest(block, index, self.max_strings, min_count=2)
                corpus = corpus._replace(repeated=self._texts(block, index, repeated))
            vectorizer = self._fit_vectorizer(corpus, min(width, len(texts)), seed)
            common = np.append(MISSING, commonest(block, index, _MAX_CACHED_STRINGS, min_count=2))
            vectors = self._vectorize(vectorizer, self._texts(block, index, common))
            self.encoders_.append(vectorizer)
            self.remembered_.append(Remembered(common.astype(np.int32), vectors))
            self.columns_ += tuple(self._numbered(column, "", vectorizer.width))

    def _encode(self, block: Block) -> Block:
        parts = [self._encode_column(block, index) for index in range(len(self.encoders_))]
        return Block(self.component.emits or NUMBER, self.columns_, np.hstack(parts))

    def _encode_column(self, block: Block, index: int) -> Any:
        vectorizer, (known, vectors) = self.encoders_[index], self.remembered_[index]
        if isinstance(block.values, onnx.Tensor):
            return self._rounded(vectorizer(self._traced_texts(block, index)))
        codes = block.values[:, index]
        nearest = np.minimum(known.searchsorted(codes), len(known) - 1)
        part, is_new = vectors[nearest], known[nearest] != codes
        if is_new.any():
            distinct, inverse = np.unique(codes[is_new], return_inverse=True)
            part[is_new] = self._vectorize(vectorizer, self._texts(block, index, distinct))[inverse]
        return part

    def _vectorize(self, vectorizer: Any, texts: list[str]) -> np.ndarray:
        starts = range(0, len(texts), _BATCH_SIZE)
        return np.concatenate(
            [self._rounded(vectorizer(texts[i : i + _BATCH_SIZE])) for i in starts]
        )

    def _rounded(self, vectors: Any) -> Any:
        if self.grid_:
            # The offset is a third, not a half, so that no round number lies on a boundary.
            vectors = np.floor(vectors / self.grid_ + 1 / 3) * self.grid_
        return vectors.astype(np.float32)


@component(
    "encode.min_hash",
    STEP,
    title="hashed spelling",
    emits=NUMBER,
    **TEXT_STEP,
    space={"n_components": loguniform(8, 48)},
)
class MinHashEncoder(_VectorizingEncoder):
    """Min-hash of character n-grams. Suits trees."""

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        return MinHash.of(corpus.cut, corpus.texts, width, seed)


@component(
    "encode.gap",
    STEP,
    title="spelling topics",
    emits=NUMBER,
    **TEXT_STEP,
    space={"n_components": loguniform(5, 30)},
)
class GapEncoder(_VectorizingEncoder):
    """Gamma-Poisson topics of character n-grams."""

    n_components: int = 10

    max_strings = 1_000
    max_words = 20
    seconds_per_character = 4e-6

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        return Topics.of(corpus.vocabulary(PADDED, 2, 4, 10_000), corpus.texts, width, seed)


@component(
    "encode.similarity",
    STEP,
    title="spelling similarity",
    holds_rows="whole strings from some training rows",
    emits=UNIT,
    **TEXT_STEP,
    space={"n_components": loguniform(10, 100)},
)
class SimilarityEncoder(_VectorizingEncoder):
    """Gives each string's n-gram similarity to `n_components` training strings.

    If nearly all strings differ, as names do, it compares with words that several rows share.
    """

    n_components: int = 50

    max_strings = 1_000
    max_words = 20
    seconds_per_character = 3e-6

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        texts, cut = corpus.texts, corpus.cut
        if corpus.repeated is not None:
            texts = list(corpus.vocabulary(WORD, 1, 1, width).terms)
        drawn = np.random.default_rng(seed).choice(len(texts), min(width, len(texts)), False)
        prototypes = tuple(sorted({cut(texts[index]) for index in drawn}))
        return Similarity(Vocabulary(cut, PADDED, 2, 4).learn(prototypes, MAX_CELLS), prototypes)


@component(
    "encode.string",
    STEP,
    title="spelling patterns",
    emits=UNIT,
    **TEXT_STEP,
    space={"n_components": loguniform(8, 64)},
)
class StringEncoder(_VectorizingEncoder):
    """Tf-idf of character n-grams, reduced by SVD."""

    max_strings = 3_000

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        vocabulary = corpus.vocabulary(CHAR_WB, 3, 4, 10_000)
        return Projection.of(vocabulary, corpus.texts, width, seed, unit_variance=True)


@component(
    "encode.tfidf",
    STEP,
    title="word frequencies",
    emits=UNIT,
    **TEXT_STEP,
    space={
        "n_components": loguniform(8, 128),
        "analyzer": choice(WORD, CHAR_WB),
        "svd": choice(True, False),
    },
)
class TfidfEncoder(_VectorizingEncoder):
    """Tf-idf of words or character n-grams: reduced by SVD, or the commonest terms as they are."""

    n_components: int = 32
    analyzer: str = WORD
    svd: bool = True

    max_words = 400

    def check(self) -> None:
        super().check()
        if self.analyzer not in (WORD, CHAR_WB, "char"):
            raise ValueError(f'analyzer is "word", "char_wb" or "char", not {self.analyzer!r}.')

    def _fit_vectorizer(self, corpus: _Corpus, width: int, seed: int) -> Any:
        size = 1 if self.analyzer == WORD else 3
        analyzer = PADDED if self.analyzer == "char" else self.analyzer
        vocabulary = corpus.vocabulary(analyzer, size, size, 5_000 if self.svd else width)
        return Projection.of(vocabulary, corpus.texts, width, seed)


# Each analyzer of encode.ngrams has these kinds of term, with their shortest and longest n-grams.
_TERMS = {WORD: [(WORD, 1, 2)], CHAR_WB: [(CHAR_WB, 2, 4)]}
_TERMS["both"] = _TERMS[WORD] + _TERMS[CHAR_WB]


@component(
    "encode.ngrams",
    STEP,
    title="words and phrases",
    emits=SPARSE,
    **TEXT_STEP,
    space={"analyzer": choice("both", WORD, CHAR_WB), "scale": loguniform(0.5, 4.0)},
)
class NgramEncoder(TextStep):
    """Sparse tf-idf of thousands of words, pairs of words and character n-grams, for `linear`."""

    analyzer: str = "both"
    max_terms: int = 40_000
    scale: float = 1.0

    learnt = {"encoders_": "for each column and each kind of term, the terms and their weights"}
    max_strings: ClassVar[int] = 20_000
    max_words: ClassVar[int] = 400
    seconds_per_character = 3e-6

    def check(self) -> None:
        self._check_counts("max_terms")
        if self.analyzer not in _TERMS:
            raise ValueError(f'analyzer is "word", "char_wb" or "both", not {self.analyzer!r}.')

    def check_learnt(self) -> None:
        if self.taken_ and sum(map(len, self.encoders_)) != len(self.columns_):
            raise ValueError("encode.ngrams needs a column for each kind of term.")

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self._learn_coders(table)
        block, kinds = self._coded(table), _TERMS[self.analyzer]
        terms = min(self.max_terms, _MAX_WEIGHTS // (target.n_outputs if target else 1))
        terms = max(1, terms // len(kinds) // len(block.columns))
        affordable_words = _MAX_COUNTS // _COUNTS_PER_WORD // block.values.size
        words = int(np.clip(affordable_words, 1, self.max_words))
        self.encoders_ = []
        for index, column in enumerate(block.columns):
            codes = np.append(commonest(block, index, self.max_strings), MISSING)
            # A repeated string is counted twice, so that the terms that only it has are kept.
            repeated = codes[row_counts(block, index)[codes + 1] > 1]
            texts = self._texts(block, index, np.append(codes, repeated))
            if is_personal(block, index):
                texts.append(MISSING_TEXT)  # If no term repeated, all terms would be kept.
            cut = WordCut.of(texts, words)
            vocabularies = [Vocabulary(cut, *kind).learn(texts, terms, 2) for kind in kinds]
            self.encoders_.append([Tfidf.of(v, v.counts(texts, np.float32)) for v in vocabularies])
            self.columns_ += tuple(self._made(f"{column.name}_{kind[0]}", column) for kind in kinds)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        block, parts = self._coded(table), []
        for index, vectorizers in enumerate(self.encoders_):
            if isinstance(block.values, onnx.Tensor):
                cells = self._traced_texts(block, index)
                parts += [vectorizer(cells, np.float32) for vectorizer in vectorizers]
            else:
                distinct, rows = np.unique(block.values[:, index], return_inverse=True)
                texts = self._texts(block, index, distinct)
                parts += [vectorizer(texts, np.float32)[rows] for vectorizer in vectorizers]
        scale = float(self.scale)
        return [
            Block(SPARSE, (column,), part * scale) for column, part in zip(self.columns_, parts)
        ]
