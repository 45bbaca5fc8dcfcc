"""Records that no fit makes any more. Models of format 1 become them, and keep them when saved."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autoflow import onnx
from autoflow.io.numbers import MISSING_MARKS, WEAK_MISSING_MARKS
from autoflow.manager.codebook import FRACTION, Codebook, level_of, spellings
from autoflow.manager.table import MISSING
from autoflow.records import record


@record("cut by characters")
@dataclass(frozen=True)
class CharacterCut:
    """Keeps the first `length` characters, in lower case."""

    length: int

    def __call__(self, text: str) -> str:
        return text[: self.length].lower()

    def numbers(self, texts: Any, alphabet: str, only_letters: bool = False) -> Any:
        raise onnx.NoOnnxForm("it was fitted by an earlier release; refit the model")


@record("min-hash of bytes")
@dataclass(frozen=True, eq=False)
class ByteMinHash:
    """Gives the least 32-bit product of `factors` with a run of the text's first UTF-8 bytes."""

    length: int
    # There is one matrix for each size of run, of shape (outputs, size).
    factors: tuple[np.ndarray, ...]

    @property
    def width(self) -> int:
        return len(self.factors[0])

    def check_saved(self) -> None:
        shapes = {factors.shape[:-1] for factors in self.factors}
        if len(shapes) != 1 or self.factors[0].ndim != 2:
            raise ValueError("a min-hash needs factors for each output.")

    def __call__(self, texts: Any) -> Any:
        if isinstance(texts, onnx.Tensor):
            raise onnx.NoOnnxForm("it was fitted by an earlier release; refit the model")
        return np.array([self._hashes(text[: self.length]) for text in texts], np.float32)

    def _hashes(self, text: str) -> np.ndarray:
        if not text:
            return np.zeros(self.width)
        data = np.frombuffer(text.encode(errors="replace"), np.int8, len(text)).astype(np.int32)
        # The shorter of the two slides along the longer.
        hashes = [
            factors @ sliding_window_view(data, factors.shape[1]).T
            if len(data) >= factors.shape[1]
            else sliding_window_view(factors, len(data), axis=1) @ data
            for factors in self.factors
        ]
        return np.hstack(hashes).min(axis=1)


@record("digest codebook")
@dataclass(frozen=True, eq=False, kw_only=True)
class DigestCodebook(Codebook):
    """From a model of format 1, which knows each level only by a digest. All `levels` are ""."""

    digests: np.ndarray
    # The width of zero-padded codes.
    padding: int = 0
    spells_levels: ClassVar[bool] = False

    def check_saved(self) -> None:
        super().check_saved()
        if np.shape(self.digests) != (len(self.levels),) or not 0 <= self.padding <= 100_000:
            raise ValueError("a codebook needs a digest for each level.")

    def _read_distinct(self, values: list[Any], fill: str | None) -> tuple[np.ndarray, np.ndarray]:
        texts = [
            level_of(float(t)) or "" if FRACTION.fullmatch(t) else t for t in spellings(values)
        ]
        texts = [text.zfill(self.padding) if text.isdigit() else text for text in texts]
        filler, levels, unseen = fill or "", self._known.copy(), dict[str, int]()
        code_of = dict.fromkeys(MISSING_MARKS | WEAK_MISSING_MARKS, MISSING)
        for text in dict.fromkeys([*texts, filler]):
            digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
            if (code := self._by_digest.get(int.from_bytes(digest, "little"))) is not None:
                code_of[text], levels[code] = code, text
            elif text == fill or text not in code_of:
                code_of[text] = unseen[text] = len(levels) + len(unseen)
        codes = np.array([code_of[text] for text in [*texts, filler]], np.int32)
        codes[codes == MISSING] = codes[-1]
        return codes, np.concatenate([levels, np.array(list(unseen), object)])

    @cached_property
    def _by_digest(self) -> dict[int, int]:
        return {digest: code for code, digest in enumerate(self.digests.tolist())}
