"""Judges a column with no model: each row's target is guessed to be that of a row beside it.

Half the squared difference between such rows estimates the least error that any model of that one
column could have on held-out rows. It takes one sort.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.task.target import Target


class Runs(NamedTuple):
    """A column in sorted order, as runs of equal values. The missing values are one run."""

    order: np.ndarray
    # For each place in that order, where its run starts and how long it is.
    starts: np.ndarray
    lengths: np.ndarray
    distinct: int

    @classmethod
    def of(cls, values: np.ndarray) -> Runs:
        values = np.where(np.isnan(values), np.inf, values)
        order = np.argsort(values, kind="stable")
        ordered = values[order]
        firsts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
        counts = np.diff(firsts, append=len(values))
        return cls(order, firsts.repeat(counts), counts.repeat(counts), len(firsts))

    def same(self) -> np.ndarray:
        """Return, for each place, another row with its value, or its own row if there is none."""
        along = np.arange(1, len(self.order) + 1) - self.starts
        return self.order[self.starts + along % self.lengths]

    def beside(self) -> np.ndarray:
        """Return, for each place, a row whose value is next to its own."""
        places, after = np.arange(len(self.order)), self.starts + self.lengths
        run = np.where(after < len(places), after, self.starts - 1)
        return self.order[self.starts[run] + places % self.lengths[run]]


class RankedTarget(NamedTuple):
    """The target as classes, or as ranks, so that a few huge numbers do not decide."""

    values: np.ndarray
    are_classes: bool

    @classmethod
    def of(cls, target: Target) -> RankedTarget:
        if target.n_classes:
            return cls(target.values, True)
        return cls(pd.Series(target.values).rank(pct=True).to_numpy(), False)

    def errors(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        ours, theirs = self.values[rows], self.values[others]
        return (ours != theirs).astype(float) if self.are_classes else np.square(ours - theirs)

    def error_by_chance(self, rows: np.ndarray) -> float:
        """Return the mean of `errors` if these rows were paired at random."""
        if self.are_classes:
            return 1 - float(np.square(np.bincount(self.values[rows]) / len(rows)).sum())
        return 2 * float(self.values[rows].var())
