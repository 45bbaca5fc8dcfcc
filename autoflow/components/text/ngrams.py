"""Reads strings as words and n-grams: in Python, and as ONNX nodes that come to the same.

ONNX has no operator that takes a string apart into characters. So the graph splits it into words,
and asks of each place in a word a few regular expressions, which spell the character's number in
binary. A term is then a run of numbers, and TfIdfVectorizer counts those.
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

# Runs of letters and digits; n-grams inside words; n-grams of the string; those with its two ends.
WORD, CHAR_WB, CHAR, PADDED = "word", "char_wb", "char", "padded"
# The numbers of characters. Those of an alphabet follow.
NOTHING, BETWEEN_WORDS, UNKNOWN = 0, 1, 2

_WORDS = re.compile(r"\w+")
_SPACES = re.compile(r"\s\s+")
# Each place in a word costs the ONNX form a few regular expressions.
_WORD_LENGTHS = 24, 200
_BATCH = 2_000
_LONGEST_NGRAM = 8
_END_OF_CASED_LETTERS = 0x20000


@record("cut by words")
@dataclass(frozen=True)
class WordCut:
    """Keeps the first `words` words and the first `length` characters of each, in lower case."""

    words: int
    length: int

    @classmethod
    def of(cls, texts: Iterable[str], words: int) -> WordCut:
        """Long enough for nearly all characters, also of a script that has no spaces."""
        lengths = np.array([len(word) for text in texts for word in text.split(" ")[:words]])
        usual = np.quantile(lengths, 0.98, weights=lengths + 1, method="inverted_cdf")
        return cls(words, int(np.clip(usual, *_WORD_LENGTHS)))

    def check_saved(self) -> None:
        if not (0 < self.words < 2**31 and 0 < self.length <= _WORD_LENGTHS[1]):
            raise ValueError(f"A string cannot be cut to {self.words} words of {self.length}.")

    def __call__(self, text: str) -> str:
        length = self.length
        text = " ".join([word[:length] for word in text.split(" ") if word][: self.words])
        return " ".join(_lower(text).split())

    def numbers(self, texts: Any, alphabet: str, only_letters: bool = False) -> Any:
        """A row of characters' numbers for each text, with one BETWEEN_WORDS around each word."""
        if isinstance(texts, onnx.Tensor):
            return self._traced_numbers(texts, alphabet, only_letters)
        number = _numbering(alphabet)
        cut = (" ".join(_WORDS.findall(self(t))) if only_letters else self(t) for t in texts)
        rows = [[number.get(c, UNKNOWN) for c in f" {text} ".replace("  ", " ")] for text in cut]
        numbers = np.zeros((len(rows), max(map(len, rows), default=0)), np.int64)
        for row, own in zip(numbers, rows):
            row[: len(own)] = own
        return numbers

    def _traced_numbers(self, texts: Any, alphabet: str, only_letters: bool) -> Any:
        flat, table = (np.int64, (None,)), (np.int64, (None, None))
        words = onnx.nodes("StringSplit", [texts], [(object, (None, None)), flat])[0]
        words = words[:, : self.words]
        distinct, _, inverse = onnx.nodes("Unique", [words], [(object, (None,)), flat, flat])

        def holds(characters: str) -> Any:
            patterns = (f"(?s).{{{at}}}[{characters}].*" for at in range(self.length))
            found = [
                onnx.node("RegexFullMatch", [distinct], bool, (None,), pattern=p) for p in patterns
            ]
            return np.stack(found, axis=1)

        in_word = holds(r"\pL\pN_" if only_letters else f"^{onnx.escape(onnx.WHITESPACE)}")
        spelled = in_word.astype(np.int64) + BETWEEN_WORDS
        for bit in range(len(alphabet).bit_length()):
            chosen = [c for at, c in enumerate(alphabet, 1) if at >> bit & 1]
            forms = "".join(c + _uppercase_forms().get(c, "") for c in chosen)
            spelled += holds(onnx.escape(forms)).astype(np.int64) * 2**bit
        spelled = np.hstack([spelled, onnx.per_row([BETWEEN_WORDS], spelled)])
        shape = onnx.node("Shape", [words], np.int64, (2,))
        spelled = spelled[onnx.node("Reshape", [inverse, shape], *table, allowzero=1)]
        spelled = onnx.node("Flatten", [spelled], *table, axis=1)
        # Close up the runs between words: each kept number goes to its rank, and the rest to 0.
        edge = onnx.per_row([BETWEEN_WORDS], texts)
        after_word = np.hstack([edge, spelled])[:, :-1] != BETWEEN_WORDS
        kept = (after_word | (spelled != BETWEEN_WORDS)).astype(np.int64)
        ranks = np.cumsum(kept, axis=1) * kept
        blank = np.hstack([edge, np.zeros_like(spelled)])
        closed = onnx.node(
            "ScatterElements", [blank, ranks, spelled * kept], *table, axis=1, reduction="add"
        )
        end = np.concatenate([ranks.ravel(), np.ones(1, int)]).max(axis=0, keepdims=True) + 1
        return onnx.node("Slice", [closed, np.array([0]), end, np.array([1])], *table)


@record("vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Terms of `shortest` to `longest` words or characters, as the `analyzer` says."""

    cut: WordCut
    analyzer: str
    shortest: int
    longest: int
    terms: tuple[str, ...] = ()

    def check_saved(self) -> None:
        known = self.analyzer in (WORD, CHAR_WB, CHAR, PADDED)
        if not (known and 0 < self.shortest <= self.longest <= _LONGEST_NGRAM):
            raise ValueError("A vocabulary has an unknown analyzer, or n-grams of no known size.")
        if not self.terms or not all(isinstance(term, str) for term in self.terms):
            raise ValueError("A vocabulary needs terms, and they are strings.")

    def learn(self, texts: Sequence[str], most: int, least_texts: int = 1) -> Vocabulary:
        """With the terms that the most texts hold. `least_texts` yields if it would leave none."""
        seen: dict[str, int] = defaultdict(count().__next__)
        find = self._finder(lambda terms: [seen[term] for term in terms])
        holders = Counter(chain.from_iterable(set(find(text)) for text in texts))
        terms, counts = list(seen) or [""], np.array([holders[at] for at in range(len(seen) or 1)])
        top = np.argsort(-counts, kind="stable")[:most]
        top = top[counts[top] >= min(least_texts, counts.max())]
        kept = tuple(sorted(terms[at] for at in top))
        return Vocabulary(self.cut, self.analyzer, self.shortest, self.longest, kept)

    def counts(self, texts: Any, dtype: type = float) -> Any:
        """How often each text holds each term: a CSR array, or for a tensor a dense one."""
        if isinstance(texts, onnx.Tensor):
            return self._traced_counts(texts).astype(dtype)
        position = self._positions
        find = self._finder(lambda terms: [position[t] for t in terms if t in position])
        starts = range(0, max(len(texts), 1), _BATCH)
        parts = [self._tally(list(map(find, texts[at : at + _BATCH])), dtype) for at in starts]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")

    def lengths(self, texts: Any) -> Any:
        """Of each text as it is read, with a space at both ends."""
        if isinstance(texts, onnx.Tensor):
            return (self.cut.numbers(texts, self._alphabet) != NOTHING).sum(axis=1)
        return np.array([len(_SPACES.sub(" ", f" {self.cut(text)} ")) for text in texts])

    @cached_property
    def _positions(self) -> Mapping[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    @cached_property
    def _alphabet(self) -> str:
        return alphabet_of(self.terms)

    def _finder(self, positions: Callable[[list[str]], list[int]]) -> Callable[[str], list[int]]:
        """From a text to the positions of its terms."""
        cut, sizes = self.cut, range(self.shortest, self.longest + 1)

        def ngrams(text: str) -> list[int]:
            return positions([text[at : at + n] for n in sizes for at in range(len(text) - n + 1)])

        def phrases(words: list[str]) -> list[int]:
            runs = (zip(*(words[at:] for at in range(n))) for n in sizes)
            return positions(list(map(" ".join, chain(*runs))))

        if self.analyzer == WORD:
            return lambda text: phrases(_WORDS.findall(cut(text)))
        if self.analyzer == CHAR_WB:
            of_word = cache(lambda word: ngrams(f" {word} "))
            return lambda text: list(chain.from_iterable(map(of_word, cut(text).split())))
        end = " " if self.analyzer == PADDED else ""
        return lambda text: ngrams(_SPACES.sub(" ", end + cut(text) + end))

    def _tally(self, found: list[list[int]], dtype: type) -> sparse.csr_array:
        ends = np.cumsum([0, *map(len, found)], dtype=np.int32)
        positions = np.fromiter(chain.from_iterable(found), np.int32, ends[-1])
        ones: np.ndarray = np.ones(len(positions), dtype)
        counts = sparse.csr_array((ones, positions, ends), shape=(len(found), len(self.terms)))
        counts.sum_duplicates()
        return counts

    def _traced_counts(self, texts: Any) -> Any:
        numbers = self.cut.numbers(texts, self._alphabet, self.analyzer == WORD)
        number = _numbering(self._alphabet)
        runs = [f" {term} " if self.analyzer == WORD else term or "  " for term in self.terms]
        lengths = np.array([len(run) for run in runs])
        order = np.argsort(lengths, kind="stable")
        # The operator refuses a batch of no rows, so it gets one row more.
        spare = np.array([0, 0, 1, 0])
        counts = onnx.node(
            "TfIdfVectorizer",
            [onnx.node("Pad", [numbers, spare], np.int64, (None, None))],
            np.float32,
            (None, len(runs)),
            mode="TF",
            max_skip_count=0,
            min_gram_length=int(lengths.min()),
            max_gram_length=int(lengths.max()),
            ngram_counts=np.cumsum(np.bincount(lengths, lengths), dtype=int)[:-1].tolist(),
            ngram_indexes=order.tolist(),
            pool_int64s=[number[character] for at in order for character in runs[at]],
        )
        return counts[:-1]


def alphabet_of(texts: Iterable[str]) -> str:
    return "".join(sorted(set("".join(texts)) - {" "}))


def _numbering(alphabet: str) -> dict[str, int]:
    return {" ": BETWEEN_WORDS} | dict(zip(alphabet, count(UNKNOWN + 1)))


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
