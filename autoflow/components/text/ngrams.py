"""Splits strings into words and n-grams, in Python and in an equivalent ONNX graph.

ONNX has no operator that takes a string apart into characters. So the graph splits it into words,
and tests each position of a word with a few regular expressions, one for each bit of the
character's id. A term is then a sequence of ids, which the operator TfIdfVectorizer counts.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, count
from typing import Any

import numpy as np
from scipy import sparse

from autoflow import onnx
from autoflow.records import record

# The analyzers make n-grams of words, of characters within words, of all characters, and of all
# characters with a space added at both ends.
WORD, CHAR_WB, CHAR, PADDED = "word", "char_wb", "char", "padded"
# These are the first character ids. The ids of an alphabet's characters follow them.
PADDING, SPACE, UNKNOWN = 0, 1, 2

_WORDS = re.compile(r"\w+")
_SPACES = re.compile(r"\s\s+")
# Words are truncated, since each position in a word costs the graph a few regular expressions.
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH = 24, 200
_BATCH_SIZE = 2_000
_MAX_NGRAM_SIZE = 8
_END_OF_CASED_LETTERS = 0x20000
_ID_VECTOR, _ID_MATRIX = (np.int64, (None,)), (np.int64, (None, None))


@record("cut by words")
@dataclass(frozen=True)
class WordCut:
    """Keeps the first `words` words and the first `length` characters of each, in lower case."""

    words: int
    length: int

    @classmethod
    def of(cls, texts: Iterable[str], words: int) -> WordCut:
        """Choose a length that keeps nearly all characters, also in a script without spaces."""
        lengths = np.array([len(word) for text in texts for word in text.split(" ")[:words]])
        usual = np.quantile(lengths, 0.98, weights=lengths + 1, method="inverted_cdf")
        return cls(words, int(np.clip(usual, _MIN_WORD_LENGTH, _MAX_WORD_LENGTH)))

    def check_saved(self) -> None:
        if not (0 < self.words < 2**31 and 0 < self.length <= _MAX_WORD_LENGTH):
            raise ValueError(f"A string cannot be cut to {self.words} words of {self.length}.")

    def __call__(self, text: str) -> str:
        length = self.length
        text = " ".join([word[:length] for word in text.split(" ") if word][: self.words])
        return " ".join(_lower(text).split())

    def numbers(self, texts: Any, alphabet: str, only_letters: bool = False) -> Any:
        """Return (n_texts, max_length) character ids, with one SPACE on each side of each word."""
        if isinstance(texts, onnx.Tensor):
            return _collapse_spaces(self._traced_ids(texts, alphabet, only_letters))
        id_of, rows = _character_ids(alphabet), []
        for text in map(self, texts):
            text = " ".join(_WORDS.findall(text)) if only_letters else text
            rows.append([id_of.get(c, UNKNOWN) for c in (f" {text} " if text else " ")])
        ids = np.full((len(rows), max(map(len, rows), default=0)), PADDING, np.int64)
        for padded, row in zip(ids, rows):
            padded[: len(row)] = row
        return ids

    def _traced_ids(self, texts: Any, alphabet: str, only_letters: bool) -> Any:
        """Return each text's character ids, with every word filled up to `length + 1` by SPACE."""
        words = onnx.split(texts)[0][:, : self.words]
        outputs = [(object, (None,)), _ID_VECTOR, _ID_VECTOR]
        distinct, _, inverse = onnx.nodes("Unique", [words], outputs)

        def is_one_of(characters: str) -> Any:
            """Return (n_distinct, length) flags, given the inside of a character class."""
            patterns = (f"(?s).{{{position}}}[{characters}].*" for position in range(self.length))
            flags = [onnx.matches(distinct, pattern) for pattern in patterns]
            return np.stack(flags, axis=1).astype(np.int64)

        # Any character of a word is at least UNKNOWN, and its place in the alphabet is added.
        in_word = r"\pL\pN_" if only_letters else f"^{onnx.escape(onnx.WHITESPACE)}"
        ids = is_one_of(in_word) + SPACE
        for bit in range(len(alphabet).bit_length()):
            letters = [c for place, c in enumerate(alphabet, 1) if (place >> bit) & 1]
            in_any_case = "".join(c + _uppercase_forms().get(c, "") for c in letters)
            ids += is_one_of(onnx.escape(in_any_case)) * 2**bit
        ids = np.hstack([ids, onnx.per_row([SPACE], ids)])
        shape = onnx.node("Shape", [words], np.int64, (2,))
        by_word = ids[onnx.node("Reshape", [inverse, shape], *_ID_MATRIX, allowzero=1)]
        return onnx.node("Flatten", [by_word], *_ID_MATRIX, axis=1)


def _collapse_spaces(ids: Any) -> Any:
    """Start each row of traced ids with one SPACE, and shorten every run of them to one."""
    first = onnx.per_row([SPACE], ids)
    follows_word = np.hstack([first, ids])[:, :-1] != SPACE
    is_kept = (follows_word | (ids != SPACE)).astype(np.int64)
    # A kept id moves to its rank among the kept ones. The others add zero to the first column.
    ranks = np.cumsum(is_kept, axis=1) * is_kept
    inputs = [np.hstack([first, np.zeros_like(ids)]), ranks, ids * is_kept]
    packed = onnx.node("ScatterElements", inputs, *_ID_MATRIX, axis=1, reduction="add")
    end = np.concatenate([ranks.ravel(), np.ones(1, int)]).max(axis=0, keepdims=True) + 1
    return onnx.node("Slice", [packed, np.array([0]), end, np.array([1])], *_ID_MATRIX)


@record("vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The n-grams that are counted: of `shortest` to `longest` words or characters."""

    cut: WordCut
    analyzer: str
    shortest: int
    longest: int
    terms: tuple[str, ...] = ()

    def check_saved(self) -> None:
        known = self.analyzer in (WORD, CHAR_WB, CHAR, PADDED)
        if not (known and 0 < self.shortest <= self.longest <= _MAX_NGRAM_SIZE):
            raise ValueError("A vocabulary has an unknown analyzer, or n-grams of no known size.")
        if not self.terms or not all(isinstance(term, str) for term in self.terms):
            raise ValueError("A vocabulary needs terms, and they are strings.")

    def learn(self, texts: Sequence[str], max_terms: int, min_texts: int = 1) -> Vocabulary:
        """Return a copy with the terms that occur in the most texts.

        A term must occur in at least `min_texts` of them, unless no term does.
        """
        index_of: dict[str, int] = defaultdict(count().__next__)
        analyze = self._analyzer(lambda terms: [index_of[term] for term in terms])
        n_texts_with = Counter(chain.from_iterable(set(analyze(text)) for text in texts))
        terms = list(index_of) or [""]
        counts = np.array([n_texts_with[index] for index in range(len(terms))])
        top = np.argsort(-counts, kind="stable")[:max_terms]
        top = top[counts[top] >= min(min_texts, counts.max())]
        kept = tuple(sorted(terms[index] for index in top))
        return Vocabulary(self.cut, self.analyzer, self.shortest, self.longest, kept)

    def counts(self, texts: Any, dtype: type = float) -> Any:
        """Return the (n_texts, n_terms) term counts, as a CSR array or as a dense tensor."""
        if isinstance(texts, onnx.Tensor):
            return self._traced_counts(texts).astype(dtype)
        position = self._positions
        analyze = self._analyzer(lambda terms: [position[t] for t in terms if t in position])
        starts = range(0, max(len(texts), 1), _BATCH_SIZE)
        batches = (texts[start : start + _BATCH_SIZE] for start in starts)
        parts = [self._to_csr(list(map(analyze, batch)), dtype) for batch in batches]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")

    def lengths(self, texts: Any) -> Any:
        """Return each text's length as it is read, with a space at both ends."""
        if isinstance(texts, onnx.Tensor):
            return (self.cut.numbers(texts, self._alphabet) != PADDING).sum(axis=1)
        return np.array([len(_SPACES.sub(" ", f" {self.cut(text)} ")) for text in texts])

    @cached_property
    def _positions(self) -> Mapping[str, int]:
        return {term: index for index, term in enumerate(self.terms)}

    @cached_property
    def _alphabet(self) -> str:
        return alphabet_of(self.terms)

    def _analyzer(self, positions: Callable[[list[str]], list[int]]) -> Callable[[str], list[int]]:
        """Return a function from a text to the positions of its terms in the vocabulary."""
        cut, sizes = self.cut, range(self.shortest, self.longest + 1)

        def ngrams(text: str) -> list[int]:
            return positions([text[i : i + n] for n in sizes for i in range(len(text) - n + 1)])

        def word_ngrams(words: list[str]) -> list[int]:
            runs = (zip(*(words[i:] for i in range(n))) for n in sizes)
            return positions(list(map(" ".join, chain(*runs))))

        if self.analyzer == WORD:
            return lambda text: word_ngrams(_WORDS.findall(cut(text)))
        if self.analyzer == CHAR_WB:
            of_word = cache(lambda word: ngrams(f" {word} "))
            return lambda text: list(chain.from_iterable(map(of_word, cut(text).split())))
        end = " " if self.analyzer == PADDED else ""
        return lambda text: ngrams(_SPACES.sub(" ", end + cut(text) + end))

    def _to_csr(self, found: list[list[int]], dtype: type) -> sparse.csr_array:
        ends = np.cumsum([0, *map(len, found)], dtype=np.int32)
        positions = np.fromiter(chain.from_iterable(found), np.int32, ends[-1])
        ones: np.ndarray = np.ones(len(positions), dtype)
        counts = sparse.csr_array((ones, positions, ends), shape=(len(found), len(self.terms)))
        counts.sum_duplicates()
        return counts

    def _traced_counts(self, texts: Any) -> Any:
        ids = self.cut.numbers(texts, self._alphabet, self.analyzer == WORD)
        id_of = _character_ids(self._alphabet)
        runs = [f" {term} " if self.analyzer == WORD else term or "  " for term in self.terms]
        lengths = np.array([len(run) for run in runs])
        order = np.argsort(lengths, kind="stable")
        # The operator refuses a batch of no rows, so it gets one row more.
        extra_row = np.array([0, 0, 1, 0])
        counts = onnx.node(
            "TfIdfVectorizer",
            [onnx.node("Pad", [ids, extra_row], np.int64, (None, None))],
            np.float32,
            (None, len(runs)),
            mode="TF",
            max_skip_count=0,
            min_gram_length=int(lengths.min()),
            max_gram_length=int(lengths.max()),
            ngram_counts=np.cumsum(np.bincount(lengths, lengths), dtype=int)[:-1].tolist(),
            ngram_indexes=order.tolist(),
            pool_int64s=[id_of[character] for index in order for character in runs[index]],
        )
        return counts[:-1]


def alphabet_of(texts: Iterable[str]) -> str:
    return "".join(sorted(set("".join(texts)) - {" "}))


def _character_ids(alphabet: str) -> dict[str, int]:
    return {" ": SPACE} | dict(zip(alphabet, count(UNKNOWN + 1)))


@cache
def _uppercase_forms() -> dict[str, str]:
    """Map each lowercase letter to the characters that become it, like K and the Kelvin sign."""
    forms: dict[str, str] = defaultdict(str)
    for character in map(chr, range(_END_OF_CASED_LETTERS)):
        if character != character.lower():
            forms[_lower(character)] += character
    return dict(forms)


def _lower(text: str) -> str:
    # Only these two letters do not always have one and the same lowercase character.
    return text.replace("İ", "i").replace("Σ", "\u03c3").lower()
