"""How the training table was read, kept so that every later table is read the same way."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.cells import finite, to_numbers
from autoflow.manager.codebook import Codebook
from autoflow.manager.frames import has_names, locate
from autoflow.manager.limits import check_cell_length
from autoflow.manager.profile import Profile
from autoflow.manager.table import DATE, NUMBER, STRING, Block, Column, Table

BLOCK_KINDS = {"num": NUMBER, "date": DATE, "cat": STRING, "text": STRING}
_FILL_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class Schema:
    profiles: tuple[Profile, ...]
    # All the training table's columns but the target's, for tables that come without names.
    labels: tuple[Hashable, ...]
    codebooks: dict[str, Codebook]
    # A column with no gap at fit may have no imputer on its way, so later gaps get a typical value.
    fills: dict[str, Any]

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, profiles: Sequence[Profile], labels: Sequence[Hashable]
    ) -> Schema:
        schema = cls(tuple(profiles), tuple(labels), {}, {})
        for profile, position in zip(profiles, schema._positions(frame)):
            series = frame.iloc[:, position]
            if profile.style is None:
                schema.codebooks[profile.name] = Codebook.learn(series)
            if not profile.missing:
                sample = series.iloc[:: 1 + len(series) // _FILL_SAMPLE]
                schema.fills[profile.name] = _typical(sample, profile, schema.codebooks)
        return schema

    def relearn(self, frame: pd.DataFrame) -> Schema:
        """The same kinds and groups, with the categories of other rows."""
        return Schema.learn(frame, self.profiles, self.labels)

    def without_groups(self, groups: set[str], nan_threshold: float) -> Schema:
        """Sort the columns of `groups` by gaps and strings alone."""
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

    def read(self, frame: pd.DataFrame) -> Table:
        """A block for each group and kind."""
        position_of = dict(zip((p.name for p in self.profiles), self._positions(frame)))
        blocks = []
        for kind, columns in self._layout:
            part = frame.iloc[:, [position_of[column.name] for column in columns]]
            profiles = [column.profile for column in columns if column.profile]
            if kind == STRING:
                blocks.append(Block(kind, columns, *self._read_strings(part, profiles)))
            else:
                blocks.append(Block(kind, columns, self._read_numbers(part, profiles)))
        return Table(tuple(blocks), len(frame))

    def features(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns that are read, unread, under the labels that they had at fit."""
        kept = frame.iloc[:, self._positions(frame)].reset_index(drop=True)
        kept = kept.set_axis(
            pd.Index([p.label for p in self.profiles], dtype=object, tupleize_cols=False), axis=1
        )
        return kept if has_names(kept) else kept.reindex(columns=list(self.labels))

    @cached_property
    def _layout(self) -> list[tuple[str, tuple[Column, ...]]]:
        layout: dict[tuple[str, str], list[Column]] = {}
        for p in self.profiles:
            column = Column(p.name, f"table:{p.name}", (p.name,), p)
            layout.setdefault((p.group, BLOCK_KINDS[p.kind]), []).append(column)
        return [(kind, tuple(columns)) for (_, kind), columns in sorted(layout.items())]

    def _positions(self, frame: pd.DataFrame) -> list[int]:
        wanted = [profile.label for profile in self.profiles]
        found = locate(frame, wanted)
        unnamed_at_fit = self.labels == tuple(range(len(self.labels)))
        named_on_one_side = has_names(frame) == unnamed_at_fit
        if named_on_one_side and None in found:
            self._check_width(frame)
            position_of = {label: at for at, label in enumerate(self.labels)}
            return [position_of[label] for label in wanted]
        if unnamed_at_fit and not has_names(frame):
            self._check_width(frame)
        if missing := [label for label, at in zip(wanted, found) if at is None]:
            raise ValueError(
                f"The table lacks these columns, which the model was fitted on: {missing[:20]}. "
                "Add them; they may be empty."
            )
        return [at for at in found if at is not None]

    def _check_width(self, frame: pd.DataFrame) -> None:
        if frame.shape[1] != len(self.labels):
            raise ValueError(
                f"X has {frame.shape[1]} features, but AutoFlow is expecting {len(self.labels)} "
                "features as input. Columns without names are matched by position."
            )

    def _read_strings(
        self, part: pd.DataFrame, profiles: Sequence[Profile]
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        codes = np.empty(part.shape, np.int32)
        levels = []
        # A few rows are quicker to take as one array than as a Series for each column.
        columns = part.to_numpy(object).T if len(part) < 100 else (s for _, s in part.items())
        for at, (profile, values) in enumerate(zip(profiles, columns)):
            codebook = self.codebooks[profile.name]
            codes[:, at], texts = codebook.read(values, self.fills.get(profile.name))
            check_cell_length(max(map(len, texts[len(codebook.codes) :]), default=0), profile.label)
            levels.append(texts)
        return codes, tuple(levels)

    def _read_numbers(self, part: pd.DataFrame, profiles: Sequence[Profile]) -> np.ndarray:
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in part.dtypes)
        if plain and profiles[0].kind == "num":
            numbers = finite(np.ascontiguousarray(part.to_numpy(float)))
        else:
            numbers = np.empty(part.shape)
            for at, (profile, (_, series)) in enumerate(zip(profiles, part.items())):
                numbers[:, at] = _read_column(series, profile)
        gaps = np.isnan(numbers)
        if gaps.any():
            numbers = np.where(gaps, [self.fills.get(p.name, np.nan) for p in profiles], numbers)
        return numbers


def _read_column(series: pd.Series, profile: Profile) -> np.ndarray:
    assert profile.style is not None
    numbers, unread = to_numbers(series, profile.style)
    if unread:
        warnings.warn(
            f"Column {profile.label!r} held {profile.reason.split(';')[0]} at fit. Values such as "
            f"{unread[0]!r} cannot be read so, and count as missing.",
            stacklevel=2,
        )
    return numbers


def _typical(sample: pd.Series, profile: Profile, codebooks: dict[str, Codebook]) -> Any:
    if profile.style is not None:
        numbers = to_numbers(sample, profile.style)[0]
        present = numbers[~np.isnan(numbers)]
        return float(np.quantile(present, 0.5, method="lower")) if len(present) else 0.0
    codes, levels = codebooks[profile.name].read(sample)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    return levels[counts.argmax()] if profile.kind == "cat" and counts.max() > 1 else ""
