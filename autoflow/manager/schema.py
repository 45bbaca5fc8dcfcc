"""How the training table was read, kept so that every later table is read the same way."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from autoflow.io.files import MEND_THE_CELLS
from autoflow.io.limits import check_cell_length
from autoflow.manager.cells import finite, to_number, to_numbers, warn_of_odd_cells
from autoflow.manager.codebook import Codebook
from autoflow.manager.frames import as_file, as_frame, as_row, has_names, positions_among
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.profiling import ID_MIN_ROWS
from autoflow.manager.table import DATE, NUMBER, STRING, Block, Column, Table
from autoflow.records import record

BLOCK_KINDS = {"num": NUMBER, "date": DATE, "cat": STRING, "text": STRING}
_FILL_SAMPLE = 20_000


@record("schema")
@dataclass(frozen=True, eq=False)
class Schema:
    profiles: tuple[Profile, ...]
    # All the training table's columns but the target's, for tables that come without names.
    labels: tuple[Hashable, ...]
    codebooks: dict[str, Codebook]
    # A column with no gap at fit may have no imputer on its way, so later gaps get a typical value.
    fills: dict[str, Any]
    # The training file's decimal mark, under its separator, for later files that do not show it.
    decimals: dict[str, str] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, profiles: Sequence[Profile], labels: Sequence[Hashable]
    ) -> Schema:
        schema = cls(tuple(profiles), tuple(labels), {}, {})
        if frame.attrs.keys() >= {"sep", "decimal"}:
            schema.decimals[frame.attrs["sep"]] = frame.attrs["decimal"]
        for profile, position in zip(profiles, schema._positions(frame.columns.tolist())):
            series = frame.iloc[:, position]
            if profile.style is None:
                schema.codebooks[profile.name] = Codebook.learn(series, _is_private(profile))
            if not profile.missing:
                sample = series.iloc[:: 1 + len(series) // _FILL_SAMPLE]
                schema.fills[profile.name] = _typical(sample, profile, schema.codebooks)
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
                raise ValueError(f"column {profile.name!r} has a wrong value for its gaps.")

    def relearn(self, frame: pd.DataFrame) -> Schema:
        """The same kinds and groups, with the categories of other rows."""
        schema = Schema.learn(frame, self.profiles, self.labels)
        return replace(schema, decimals=self.decimals | schema.decimals)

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

    def frame(self, X: Any) -> pd.DataFrame:
        """New rows in any form. Of a file, only the columns that held numbers become numbers."""
        if isinstance(X, pd.Series):
            return as_frame(X.to_frame().T.infer_objects())
        if file := as_file(X):
            X = file.read_as(*self._for_files)
        return as_frame(X)

    def read(self, X: Any, training: bool = False) -> Table:
        """A block for each group and kind, from a table, a file, or one row.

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
        """The columns that are read, unread, under the labels that they had at fit."""
        kept = frame.iloc[:, self._positions(frame.columns.tolist())].reset_index(drop=True)
        kept = kept.set_axis(
            pd.Index([p.label for p in self.profiles], dtype=object, tupleize_cols=False), axis=1
        )
        return kept if has_names(kept) else kept.reindex(columns=list(self.labels))

    @cached_property
    def _for_files(self) -> tuple[dict[str, NumberStyle | None], dict[str, str], set[str]]:
        """The arguments of `TableFile.read_as`."""
        shared = next(iter(self.decimals.values()), ".")
        styles, own_marks = {}, set()
        for profile in self.profiles:
            name = str(profile.label).strip()
            style = styles[name] = profile.style if isinstance(profile.style, NumberStyle) else None
            if style and profile.holds_strings and style.decimal != shared:
                own_marks.add(name)
        return styles, self.decimals, own_marks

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

    def _positions(self, labels: list[Hashable]) -> list[int]:
        """Where each profile's column stands among `labels`."""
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
        """Cell by cell, since a Series for each column would cost more than the whole model."""
        positions = self._positions(labels)
        blocks = []
        for kind, columns, members in self._layout:
            pairs = [(self.profiles[at], cells[positions[at]]) for at in members]
            if kind == STRING:
                codes, levels = zip(*(self._code(profile, cell) for profile, cell in pairs))
                blocks.append(Block(kind, columns, np.array([codes], np.int32), levels))
            else:
                numbers = [self._number(profile, cell) for profile, cell in pairs]
                blocks.append(Block(kind, columns, np.array([numbers], float)))
        return Table(tuple(blocks), 1)

    def _code(self, profile: Profile, cell: Any) -> tuple[int, np.ndarray]:
        check_cell_length(len(cell) if isinstance(cell, str) else 0, profile.label)
        return self.codebooks[profile.name].read_one(cell, self.fills.get(profile.name))

    def _number(self, profile: Profile, cell: Any) -> float:
        assert profile.style is not None
        number, odd = to_number(cell, profile.style)
        if odd:
            warn_of_odd_cells(profile.label, profile.style, odd, MEND_THE_CELLS)
        return number if number == number else self.fills.get(profile.name, number)

    def _read_strings(
        self, part: pd.DataFrame, profiles: Sequence[Profile], training: bool
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        codes = np.empty(part.shape, np.int32)
        levels = []
        # A few rows are quicker to take as one array than as a Series for each column.
        columns = part.to_numpy(object).T if len(part) < 100 else (s for _, s in part.items())
        for at, (profile, values) in enumerate(zip(profiles, columns)):
            codebook = self.codebooks[profile.name]
            if training and _is_private(profile):
                codebook = Codebook.learn(values)
            codes[:, at], texts = codebook.read(values, self.fills.get(profile.name))
            check_cell_length(
                max(map(len, texts[len(codebook.levels) :]), default=0), profile.label
            )
            levels.append(texts)
        return codes, tuple(levels)

    def _read_numbers(
        self, part: pd.DataFrame, profiles: Sequence[Profile], training: bool
    ) -> np.ndarray:
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in part.dtypes)
        if plain and profiles[0].kind == "num":
            numbers = finite(np.ascontiguousarray(part.to_numpy(float)))
        else:
            numbers = np.empty(part.shape)
            for at, (profile, (_, series)) in enumerate(zip(profiles, part.items())):
                assert profile.style is not None
                numbers[:, at], odd = to_numbers(series, profile.style)
                was_said = training and odd and reprlib.repr(odd[0]) in profile.reason
                if odd and not was_said:
                    warn_of_odd_cells(profile.label, profile.style, odd, MEND_THE_CELLS)
        gaps = np.isnan(numbers)
        if gaps.any():
            numbers = np.where(gaps, [self.fills.get(p.name, np.nan) for p in profiles], numbers)
        return numbers


def _is_private(profile: Profile) -> bool:
    """Whether a model leaves out the column's values that stand in one row only.

    Names, addresses and free text tell of a person, and nothing is lost: they will not come again.
    A step that is used alone has no groups, and keeps all its categories.
    """
    all_distinct = ID_MIN_ROWS <= profile.cardinality == profile.rows - profile.missing
    return bool(profile.group) and (profile.kind == "text" or all_distinct)


def _typical(sample: pd.Series, profile: Profile, codebooks: dict[str, Codebook]) -> Any:
    if profile.style is not None:
        numbers = to_numbers(sample, profile.style)[0]
        present = numbers[~np.isnan(numbers)]
        return float(np.quantile(present, 0.5, method="lower")) if len(present) else 0.0
    if profile.kind != "cat":
        return ""
    codes, levels = codebooks[profile.name].read(sample)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    return levels[counts.argmax()] if counts.max() > 1 else ""
