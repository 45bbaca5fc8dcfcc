"""Encodes training rows by the target, with only what a row to predict could know of it."""

from __future__ import annotations

import numpy as np

from autoflow.manager.table import Block
from autoflow.task.target import Target
from autoflow.task.validation import NEW_ENTITY_SHARE, drawn_clusters

_INNER_FOLDS = 8


class CrossFitting:
    """The mean target of each row's category, from other rows.

    Some entities, and all groups, are left out whole, so that a learner meets ids that are new. In
    time order, an entity's row knows only the outcomes that were known at its time.
    """

    def __init__(self, block: Block, target: Target, seed: int) -> None:
        self._block, self._target, self._seed = block, target, seed
        self._parts = target.cluster_parts(_INNER_FOLDS, seed)
        validation = target.validation
        # Entities are all held out whole where their outcomes overlap from date to date.
        times = validation.dates if validation.new_share == 1 else validation.times
        entity = target.task.entity_column
        self._histories = {
            at: _History(block.values[:, at], times, target, seed)
            for at, column in enumerate(block.columns)
            if times is not None and entity in column.sources
        }

    def means(
        self, y: np.ndarray, is_label: bool, smooth: float
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the rows' means as (rows, columns, outputs), and each column's look-up table."""
        from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold
        from sklearn.preprocessing import TargetEncoder

        block = self._block
        rows, width = block.values.shape
        counts = np.unique(y, return_counts=True)[1] if is_label else np.zeros(1)
        if self._parts is None:
            kind = StratifiedKFold if counts.min() >= _INNER_FOLDS else KFold
            cv = kind(int(np.clip(rows, 2, _INNER_FOLDS)), shuffle=True, random_state=self._seed)
        else:
            cv = PredefinedSplit(self._parts)
        encoder = TargetEncoder(
            target_type="multiclass" if len(counts) > 2 else "continuous", smooth=smooth, cv=cv
        ).set_output(transform="default")
        twice = [0, 0] if rows == 1 else slice(None)
        crossed = encoder.fit_transform(block.values[twice], y[twice])[:rows]
        prior = np.atleast_1d(encoder.target_mean_)
        outputs = len(prior)
        crossed = crossed.reshape(rows, width, outputs)
        for at, history in self._histories.items():
            signal = y[:, None] == encoder.classes_ if outputs > 1 else y[:, None]
            weights = np.maximum(history.counts[:, None] + smooth, 1)
            crossed[:, at] = prior + history.sums(signal - prior) / weights
        tables = []
        for at, seen in enumerate(encoder.categories_):
            table = np.tile(prior, (len(block.levels[at]) + 2, 1))
            table[seen + 1] = np.transpose(encoder.encodings_[at * outputs : (at + 1) * outputs])
            tables.append(table)
        return crossed, tables

    def other_rows(self, counts: np.ndarray) -> np.ndarray:
        """Return how many rows each row knows of its category, from `counts` of all its rows.

        Both have shape (rows, columns).
        """
        others = counts - 1
        if self._parts is not None:
            for at, codes in enumerate(self._block.values.T):
                cells = (codes.astype(np.int64) + 1) * _INNER_FOLDS + self._parts
                others[np.bincount(cells)[cells] == counts[:, at], at] = 0
        for at, history in self._histories.items():
            others[:, at] = history.counts
        return others


class _History:
    """For each row, the rows of its category whose outcomes were known at its time."""

    def __init__(self, codes: np.ndarray, row_times: np.ndarray, target: Target, seed: int) -> None:
        validation = target.validation
        times, periods = np.unique(row_times, return_inverse=True)
        known_periods = np.minimum(
            np.arange(len(times)), (times + validation.gap).searchsorted(times, side="right")
        )
        first = codes.astype(np.int64) * len(times)
        self._order = np.argsort(first + periods, kind="stable")
        keys = (first + periods)[self._order]
        self._starts = keys.searchsorted(first)
        # Otherwise only early rows would lack a history, and a new entity would pass for early.
        share, random = min(validation.new_share, NEW_ENTITY_SHARE), np.random.default_rng(seed)
        as_if_new = drawn_clusters(codes, target.values, share, random.spawn(1)[0])
        ends = keys.searchsorted(first + known_periods[periods])
        self.counts = np.where(as_if_new, 0, ends - self._starts)

    def sums(self, signal: np.ndarray) -> np.ndarray:
        """Sum a `signal` of shape (rows, outputs) over each row's history."""
        running = np.pad(np.cumsum(signal[self._order], axis=0), ((1, 0), (0, 0)))
        return running[self._starts + self.counts] - running[self._starts]
