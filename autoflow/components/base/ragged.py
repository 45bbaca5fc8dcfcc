"""A ragged array: a list of numbers for each column, such as its knots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoflow.records import record


@record("ragged")
@dataclass(frozen=True, eq=False)
class Ragged:
    """Lists of different lengths, stored as their concatenation and their lengths."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, lists: Sequence[np.ndarray]) -> Ragged:
        counts = np.array([len(own) for own in lists], np.int32)
        return cls(np.concatenate(lists) if len(lists) else np.empty(0), counts)

    def check_saved(self) -> None:
        if (self.counts < 0).any() or self.values.shape != (sum(self.counts.tolist()),):
            raise ValueError("The lists' lengths do not add up to their values.")

    @cached_property
    def each(self) -> list[np.ndarray]:
        return np.split(self.values, np.cumsum(self.counts))[:-1]
