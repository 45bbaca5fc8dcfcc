"""The quick check for drift that `predict` runs. It finds only changes far beyond chance."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoflow.diagnostics import wording
from autoflow.diagnostics.drift.summary import Levels, Numbers, Summary
from autoflow.manager.codebook import level_of
from autoflow.manager.schema import Schema
from autoflow.manager.table import DATE, MISSING, NUMBER, Block, Column, Table

_MIN_ROWS = 10
_MAX_SAMPLED_ROWS = 200
_MAX_P_VALUE = 1e-6
# Values this many times past the outer deciles suggest another unit.
_OTHER_UNIT_FACTOR = 3
# The share of a batch's values that must be out of range, or unseen, for a warning.
_MIN_ODD_NUMBERS = 0.6
_MIN_UNSEEN_LEVELS = 0.9
# Unseen levels are no surprise in a column where more than this share of values occurred once.
_MAX_USUAL_NOVELTY = 0.2
_SHOWN_COLUMNS = 5

# A column's name, the kind of change, and its description.
Finding = tuple[str, str, str]


class Watch:
    """Checks one batch. A loaded model reports each kind of change in each column only once."""

    def __init__(self, summary: Summary, schema: Schema, X: Any) -> None:
        """`X` is the batch as it was given, since reading it fills in some missing values."""
        self._summary, self._schema, self._X, self._reported = summary, schema, X, summary.told

    def news(self, table: Table) -> list[str]:
        """Return the warnings for the batch, which the schema has read into `table`."""
        messages = []
        if later := self._describe_unreported(self._later_dates(table)):
            messages.append(
                f"All rows to predict are later than the training rows ({later}). The model was "
                "validated on shuffled rows, so its score and intervals are likely too hopeful. "
                "To predict later rows, pass time_column to fit."
            )
        if table.rows >= _MIN_ROWS and (
            drifted := self._describe_unreported(self._large_changes(table))
        ):
            messages.append(
                f"The rows to predict have drifted far from the training rows: {drifted}. Their "
                "predictions may be wrong. See drift(X) for all columns."
            )
        return messages

    def _describe_unreported(self, findings: Iterator[Finding]) -> str:
        new = {
            (name, kind): why for name, kind, why in findings if (name, kind) not in self._reported
        }
        self._reported.update(new)
        parts = [f"column {name!r} {why}" for (name, _), why in new.items()][:_SHOWN_COLUMNS]
        if len(new) > _SHOWN_COLUMNS:
            parts.append(f"and {len(new) - _SHOWN_COLUMNS:,} more")
        return "; ".join(parts)

    def _later_dates(self, table: Table) -> Iterator[Finding]:
        if self._summary.time_column is not None or any(
            kind == "later" for _, kind in self._reported
        ):
            return
        for block in (block for block in table.blocks if block.kind == DATE):
            for column, dates in zip(block.columns, block.values.T):
                before = self._summary.columns[column.name]
                assert isinstance(before, Numbers)
                # A date that is mostly missing does not date the rows.
                if before.gaps < 0.5 and np.fmin.reduce(dates) > before.edges[-1]:
                    yield (
                        column.name,
                        "later",
                        f"ended on {wording.number(before.edges[-1], 'date')}",
                    )

    def _large_changes(self, table: Table) -> Iterator[Finding]:
        for whole in table.blocks:
            block = whole._replace(values=whole.values[:: 1 + table.rows // _MAX_SAMPLED_ROWS])
            yield from self._wholly_missing(block)
            if block.kind == NUMBER:
                yield from self._out_of_range(block)
            elif block.levels:
                yield from self._unseen_levels(block)

    def _wholly_missing(self, block: Block) -> Iterator[Finding]:
        numbers = np.nan_to_num(block.numbers(), nan=np.inf)
        for at in np.flatnonzero((numbers == numbers[0]).all(axis=0)):
            name, cell = block.columns[at].name, block.values[0, at]
            share_missing = self._summary.columns[name].gaps
            if (name, "missing") in self._reported or share_missing ** len(numbers) > _MAX_P_VALUE:
                continue
            value = block.levels[at][cell] if block.levels and cell != MISSING else cell
            if np.isinf(numbers[0, at]) or (
                value == self._schema.fills.get(name) and self._was_given_blank(block.columns[at])
            ):
                yield (
                    name,
                    "missing",
                    f"is wholly missing, against {wording.share(share_missing)} at fit",
                )

    def _was_given_blank(self, column: Column) -> bool:
        assert column.profile is not None
        cells = self._cells[column.profile.label]
        return all(pd.isna(cell) is True or level_of(cell) is None for cell in cells)

    @cached_property
    def _cells(self) -> dict[Hashable, np.ndarray]:
        frame = self._schema.frame(self._X)
        features = self._schema.features(frame.iloc[:: 1 + len(frame) // _MAX_SAMPLED_ROWS])
        return dict(zip(features.columns, features.to_numpy(object).T))

    def _out_of_range(self, block: Block) -> Iterator[Finding]:
        low, high, small, large = np.transpose([self._usual_bounds(c.name) for c in block.columns])
        values, sizes = block.values, np.abs(block.values)
        # Zero is the same in any unit.
        counted = sizes > 0
        odd = counted & ((values < low) | (values > high) | (sizes < small) | (sizes > large))
        enough = np.maximum(_MIN_ROWS, _MIN_ODD_NUMBERS * counted.sum(axis=0))
        for at in np.flatnonzero(odd.sum(axis=0) >= enough):
            name = block.columns[at].name
            before = self._summary.columns[name]
            assert isinstance(before, Numbers)
            now, then, least, most = map(
                wording.number,
                (
                    np.median(values[odd[:, at], at]),
                    before.median,
                    before.edges[0],
                    before.edges[-1],
                ),
            )
            yield name, "range", f"has values near {now}, against {then} ({least} to {most}) at fit"

    def _usual_bounds(self, name: str) -> tuple[float, float, float, float]:
        """Return the least and greatest usual value, and the same of the absolute values."""
        before = self._summary.columns[name]
        assert isinstance(before, Numbers)
        related = self._schema.related
        moves = name == self._summary.time_column or (
            related and related.changes_with_history(name)
        )
        if before.count < _MIN_ROWS or moves:
            return -np.inf, np.inf, 0, np.inf
        low, high, (small, large) = before.edges[0], before.edges[-1], before.magnitudes
        # In later rows, years and counters go on rising.
        room = 0 if self._summary.time_column is None else max(high - low, 1)
        return low, high + room, small / _OTHER_UNIT_FACTOR, large * _OTHER_UNIT_FACTOR + room

    def _unseen_levels(self, block: Block) -> Iterator[Finding]:
        known = [len(self._schema.codebooks[column.name].levels) for column in block.columns]
        unseen, present = (block.values >= known).sum(axis=0), (block.values != MISSING).sum(axis=0)
        for at in np.flatnonzero(unseen >= np.maximum(_MIN_ROWS, _MIN_UNSEEN_LEVELS * present)):
            name = block.columns[at].name
            before = self._summary.columns[name]
            if isinstance(before, Levels) and before.novelty < _MAX_USUAL_NOVELTY:
                example = wording.level(block.levels[at][block.values[:, at].max()])
                share = wording.share(unseen[at] / present[at])
                yield name, "unseen", f"has {share} unseen categories, such as {example}"
