"""Records that no fit makes any more. Models of format 1 become them, and keep them when saved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autoflow import onnx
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
