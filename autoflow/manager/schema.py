"""How the training table was read, kept so that every later table is read the same way."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.io.columns import FittedColumns
from autoflow.io.limits import check_cell_length
from autoflow.manager.cells import finite, warn_of_odd_cells
from autoflow.manager.codebook import Codebook
from autoflow.manager.conversions import (
    is_plain_number,
    read_cell,
    read_column,
    takes_numbers_as_they_are,
)
from autoflow.manager.frames import as_file, as_frame, as_row, has_names, positions_among
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.profiling import plain_number_batches
from autoflow.manager.table import DATE, LARGEST, NUMBER, STRING, Block, Column, Table
from autoflow.records import record

BLOCK_KINDS = {"num": NUMBER, "date": DATE, "cat": STRING, "text": STRING}
_FILL_SAMPLE = 20_000
# From this many columns on, one row's cells are quicker to read as an array.
_WIDE_BLOCK = 8


@record("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """The features of the training table, and all that is needed to read them in new rows."""

    profiles: tuple[Profile, ...]
    # All the training table's columns but the target's, for tables that come without names.
    labels: tuple[Hashable, ...]
    codebooks: dict[str, Codebook]
    # A column that was complete at fit may meet no imputer, so a typical value stands in later.
    fills: dict[str, Any]
    # The training file's decimal mark, under its separator, for later files that do not show it.
    decimals: dict[str, str] = field(default_factory=dict)
    # The RelatedFeatures that make some of the columns from related tables.
    related: Any = None

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, profiles: Sequence[Profile], labels: Sequence[Hashable]
    ) -> Schema:
        schema = cls(tuple(profiles), tuple(labels), {}, {})
        if frame.attrs.keys() >= {"sep", "decimal"}:
            schema.decimals[frame.attrs["sep"]] = frame.attrs["decimal"]
        positions = schema._positions(frame.columns.tolist())
        sample = frame.iloc[:: 1 + len(frame) // _FILL_SAMPLE]
        medians = _plain_medians(sample, dict(zip(positions, profiles)))
        for profile, at in zip(profiles, positions):
            if profile.style is None:
                schema.codebooks[profile.name] = _learn_codebook(frame.iloc[:, at], profile)
            if not profile.missing:
                schema.fills[profile.name] = (
                    medians[at]
                    if at in medians
                    else _typical(sample.iloc[:, at], profile, schema.codebooks)
                )
        return schema

    def check_saved(self) -> None:
        for profile in self.profiles:
            if not isinstance(profile, Profile) or profile.kind not in BLOCK_KINDS:
                raise ValueError("a schema holds something that is no feature.")
            coded = profile.style is None
            if coded != isinstance(self.codebooks.get(profile.name), Codebook):
                raise ValueError(f"column {profile.name!r} does not go with its codebook.")
            if profile.name in self.fills and not isinstance(
                self.fills[profile.name], str if coded else float
            ):
                raise ValueError(f"column {profile.name!r} has a wrong value to fill in.")

    def relearn(self, frame: pd.DataFrame) -> Schema:
        """Return the same kinds and groups, with the categories of other rows."""
        schema = Schema.learn(frame, self.profiles, self.labels)
        return replace(schema, decimals=self.decimals | schema.decimals, related=self.related)

    def without_groups(self, groups: set[str], nan_threshold: float) -> Schema:
        """Regroup the columns of `groups` by their missing values and strings alone."""
        profiles = tuple(
            replace(p, group=p.plain_group(nan_threshold)) if p.group in groups else p
            for p in self.profiles
        )
        return replace(self, profiles=profiles)

    @cached_property
    def groups(self) -> dict[str, list[Profile]]:
        grouped: dict[str, list[Profile]] = {}
        for profile in self.profiles:
            grouped.setdefault(profile.group, []).append(profile)
        return dict(sorted(grouped.items()))

    def frame(self, X: Any) -> pd.DataFrame:
        """Return new rows as a DataFrame. Of a file, only what held numbers becomes numbers."""
        if isinstance(X, pd.Series):
            return as_frame(X.to_frame().T.infer_objects())
        if file := as_file(X):
            X = file.read_as(self._fitted_columns)
        return as_frame(X)

    def read(self, X: Any, training: bool = False) -> Table:
        """Read a table, a file or one row into a block for each group and kind.

        `training` is for the rows that the schema was learnt from: only there does a level that
        is not kept get its own code, which no later row will have.
        """
        row = None if training else as_row(X)
        if row is not None:
            return self._read_row(*row)
        frame = self.frame(X)
        positions = self._positions(frame.columns.tolist())
        blocks = []
        for kind, columns, members in self._layout:
            part = frame.take([positions[at] for at in members], axis=1)
            profiles = [self.profiles[at] for at in members]
            if kind == STRING:
                blocks.append(Block(kind, columns, *self._read_strings(part, profiles, training)))
            else:
                blocks.append(Block(kind, columns, self._read_numbers(part, profiles, training)))
        return Table(tuple(blocks), len(frame))

    def features(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the features' columns as they are, under the labels that they had at fit."""
        kept = frame.iloc[:, self._positions(frame.columns.tolist())].reset_index(drop=True)
        kept = kept.set_axis(
            pd.Index([p.label for p in self.profiles], dtype=object, tupleize_cols=False), axis=1
        )
        return kept if has_names(kept) else kept.reindex(columns=list(self.labels))

    @cached_property
    def _fitted_columns(self) -> FittedColumns:
        shared_mark = next(iter(self.decimals.values()), ".")
        marks: dict[str, str | None] = {}
        with_own_mark = set()
        for profile in self.profiles:
            name, style = str(profile.label).strip(), profile.style
            marks[name] = style.decimal if isinstance(style, NumberStyle) else None
            if profile.holds_strings and marks[name] not in (None, shared_mark):
                with_own_mark.add(name)
        return FittedColumns(marks, self.decimals, with_own_mark)

    @cached_property
    def _layout(self) -> list[tuple[str, tuple[Column, ...], tuple[int, ...]]]:
        """Each block's kind, its columns, and their positions among the profiles."""
        layout: dict[tuple[str, str], list[tuple[Column, int]]] = {}
        for at, p in enumerate(self.profiles):
            column = Column(p.name, f"table:{p.name}", (p.name,), p)
            layout.setdefault((p.group, BLOCK_KINDS[p.kind]), []).append((column, at))
        return [
            (kind, tuple(column for column, _ in pairs), tuple(at for _, at in pairs))
            for (_, kind), pairs in sorted(layout.items())
        ]

    @cached_property
    def _plain_fills(self) -> list[np.ndarray | None]:
        """The fills of each wide block whose floats stand for themselves, and None for the rest."""
        blocks = ([self.profiles[at] for at in members] for _, _, members in self._layout)
        return [
            np.array([self.fills.get(p.name, np.nan) for p in profiles])
            if len(profiles) >= _WIDE_BLOCK and all(map(is_plain_number, profiles))
            else None
            for profiles in blocks
        ]

    def _positions(self, labels: list[Hashable]) -> list[int]:
        """Return where each profile's column stands among `labels`."""
        wanted = [profile.label for profile in self.profiles]
        found = positions_among(labels, wanted)
        unnamed = labels == list(range(len(labels)))
        unnamed_at_fit = self.labels == tuple(range(len(self.labels)))
        by_position = unnamed != unnamed_at_fit and None in found
        if (by_position or (unnamed and unnamed_at_fit)) and len(labels) != len(self.labels):
            raise ValueError(
                f"X has {len(labels)} features, but AutoFlow is expecting {len(self.labels)} "
                "features as input. Columns without names are matched by position."
            )
        if by_position:
            found = positions_among(self.labels, wanted)
        if missing := [label for label, at in zip(wanted, found) if at is None]:
            folded = {str(label).casefold(): label for label in labels}
            near = folded.get(str(missing[0]).casefold())
            raise ValueError(
                f"The table lacks these columns, which the model was fitted on: {missing[:20]}. "
                + (f"It has {near!r}, but case counts." if near else "Add them; they may be empty.")
            )
        return [at for at in found if at is not None]

    def _read_row(self, labels: list[Hashable], cells: Sequence[Any]) -> Table:
        """Read cell by cell: a Series for each column would cost more than the whole model."""
        positions = self._positions(labels)
        blocks = []
        for (kind, columns, members), fills in zip(self._layout, self._plain_fills):
            own = [cells[positions[at]] for at in members]
            pairs = zip((self.profiles[at] for at in members), own)
            if kind == STRING:
                codes, levels = zip(*(self._code(profile, cell) for profile, cell in pairs))
                blocks.append(Block(kind, columns, np.array([codes], np.int32), levels))
            elif fills is not None and (plain := _plain_floats(own)) is not None:
                blocks.append(Block(kind, columns, np.where(np.isnan(plain), fills, plain)))
            else:
                numbers = [self._number(profile, cell) for profile, cell in pairs]
                blocks.append(Block(kind, columns, np.array([numbers], float)))
        return Table(tuple(blocks), 1)

    def _code(self, profile: Profile, cell: Any) -> tuple[int, np.ndarray]:
        check_cell_length(len(cell) if isinstance(cell, str) else 0, profile.label)
        codebook = self.codebooks[profile.name]
        code, levels = codebook.read_one(cell, self.fills.get(profile.name))
        if code >= len(codebook.levels):
            _warn_of_near_miss(profile, codebook, [levels[code]], isinstance(cell, float))
        return code, levels

    def _number(self, profile: Profile, cell: Any) -> float:
        assert profile.style is not None
        number, odd = read_cell(cell, profile)
        if odd:
            warn_of_odd_cells(profile.label, profile.style, odd)
        return self.fills.get(profile.name, number) if math.isnan(number) else number

    def _read_strings(
        self, part: pd.DataFrame, profiles: Sequence[Profile], training: bool
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        codes = np.empty(part.shape, np.int32)
        levels = []
        # A few rows are quicker to take as one array than as a Series for each column.
        columns = part.to_numpy(object).T if len(part) < 100 else (s for _, s in part.items())
        for at, (profile, values, dtype) in enumerate(zip(profiles, columns, part.dtypes)):
            codebook = self.codebooks[profile.name]
            if training and "" in codebook.levels:
                codebook = Codebook.learn(values)
            codes[:, at], texts = codebook.read(values, self.fills.get(profile.name))
            if len(unseen := texts[len(codebook.levels) :]):
                check_cell_length(max(map(len, unseen)), profile.label)
                _warn_of_near_miss(profile, codebook, unseen.tolist(), dtype.kind == "f")
            levels.append(texts)
        return codes, tuple(levels)

    def _read_numbers(
        self, part: pd.DataFrame, profiles: Sequence[Profile], training: bool
    ) -> np.ndarray:
        is_plain = np.array(
            [
                isinstance(dtype, np.dtype) and dtype.kind in "biuf" and is_plain_number(profile)
                for profile, dtype in zip(profiles, part.dtypes)
            ]
        )
        if is_plain.all():
            numbers = finite(np.ascontiguousarray(part.to_numpy(float)))
        else:
            numbers = np.empty(part.shape)
            numbers[:, is_plain] = finite(part.iloc[:, is_plain].to_numpy(float))
        for at in np.flatnonzero(~is_plain).tolist():
            profile = profiles[at]
            assert profile.style is not None
            numbers[:, at], odd = read_column(part.iloc[:, at], profile)
            was_warned_of = training and len(odd) == profile.unreadable
            if odd and not was_warned_of:
                warn_of_odd_cells(profile.label, profile.style, odd)
        is_missing = np.isnan(numbers)
        if is_missing.any():
            fills = [self.fills.get(profile.name, np.nan) for profile in profiles]
            numbers = np.where(is_missing, fills, numbers)
        return numbers


def _plain_floats(cells: list[Any]) -> np.ndarray | None:
    """Return the cells as one row, if all are floats that need no closer look."""
    if set(map(type, cells)) != {float}:
        return None
    numbers = np.array([cells])
    return None if (np.abs(numbers) > LARGEST).any() else numbers


def _learn_codebook(series: pd.Series, profile: Profile) -> Codebook:
    """A step that is used alone has no groups, and keeps all its categories as they are spelled."""
    if not profile.group:
        return Codebook.learn(series)
    return Codebook.learn_for_model(series, is_text=profile.kind == "text")


def _warn_of_near_miss(
    profile: Profile, codebook: Codebook, unseen: Sequence[str], were_floats: bool
) -> None:
    if pair := codebook.near_miss(unseen, were_floats):
        remedy = "Floats lose digits: pass it as integers or text" if were_floats else "Spell it so"
        warnings.warn(
            DataWarning(
                f"Column {profile.label!r}: {pair[0]!r} counts as a new category, but may mean "
                f"{pair[1]!r}. {remedy} if it does.",
                saved_as=f"Column {profile.label!r} has new categories much like known ones.",
            ),
            stacklevel=2,
        )


def _plain_medians(sample: pd.DataFrame, profiles: dict[int, Profile]) -> dict[int, float]:
    """Return at once the medians of the columns of plain numbers, under their positions."""
    wanted = [
        at
        for at, profile in profiles.items()
        if profile.kind == "num" and not profile.missing and takes_numbers_as_they_are(profile)
    ]
    medians: dict[int, float] = {}
    for positions, numbers in plain_number_batches(sample, wanted):
        medians.update(zip(positions.tolist(), _medians(numbers).tolist()))
    return medians


def _medians(numbers: np.ndarray) -> np.ndarray:
    """Return each column's lower median, which is one of its values; or 0 if it has none."""
    middles = (np.count_nonzero(~np.isnan(numbers), axis=0) - 1) // 2
    return np.nan_to_num(np.sort(numbers, axis=0)[middles, np.arange(numbers.shape[1])])


def _typical(sample: pd.Series, profile: Profile, codebooks: dict[str, Codebook]) -> Any:
    """Return the median of numbers or dates, or the commonest category."""
    if profile.style is not None:
        return float(_medians(read_column(sample, profile)[0][:, None])[0])
    if profile.kind != "cat":
        return ""
    codes, levels = codebooks[profile.name].read(sample)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    return levels[counts.argmax()] if counts.max() > 1 else ""
