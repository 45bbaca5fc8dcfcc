"""How the cells of one related table are read, learnt as for the main table."""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.cells import finite
from autoflow.manager.codebook import Codebook, factorize, spellings
from autoflow.manager.conversions import is_plain_number, read_column
from autoflow.manager.profile import Profile
from autoflow.manager.profiling import profile_column
from autoflow.manager.schema import Schema
from autoflow.records import record
from autoflow.related.arrays import Cells, is_plain
from autoflow.related.links import MAIN, naming_table, owner_of
from autoflow.related.tables import LinkedTables
from autoflow.related.times import TimeColumn
from autoflow.warning_filters import silenced

_SAMPLE_ROWS = 50_000
_MOST_LEVELS = 40
# Where the commonest levels cover less than this share of the rows, fewer of them are kept.
_COVERAGE, _MOST_LEVELS_OF_A_LONG_TAIL = 0.5, 5
# A rarer level says little, and might tell of one person.
_FEWEST_ROWS_OF_A_LEVEL = _FEWEST_KEYS_OF_A_LEVEL = 5
# Whole numbers with so few values are used as categories too.
_MOST_CODES = 8
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code))$|[a-z](Id|ID)$")


@record("related cells")
@dataclass(frozen=True, eq=False)
class CellReader:
    """Holds each column's type and format, and the common levels of its categories, but no row."""

    table: str
    schema: Schema
    # For each category column, its common levels, the commonest first.
    categories: dict[Hashable, Codebook]
    dates: dict[Hashable, TimeColumn]

    @classmethod
    def learn(cls, tables: LinkedTables, name: str) -> CellReader:
        """From visible rows only, so that no later row decides which features there are."""
        link, frame = tables.links[name], tables.frames[name]
        used = {key.label for key in link.keys} | ({link.time.label} if link.time else set())
        base = owner_of(name, tables.links) if link.is_lookup else name
        rows, keys = _sample(tables, name, base)
        profiles, categories, dates = [], {}, {}
        for label in frame.columns:
            if label in used:
                continue
            sample = pd.Series(tables.column(name, label, rows=rows), name=label)
            # Unreadable cells are reported when the whole column is read.
            with naming_table(name), silenced(".*cannot be read so"):
                profile = profile_column(sample.rename(f"{name}.{label}"), str(label))
            # The reason may quote cells.
            profiles.append(replace(profile, label=label, reason=""))
            if profile.kind == "date":
                with silenced():
                    dates[label] = TimeColumn.learn(sample, "date")
            elif base != MAIN and (profile.kind == "cat" or _may_be_codes(profiles[-1])):
                categories[label] = _common_levels(sample, keys)
        no_levels = {profile.name: Codebook([]) for profile in profiles if profile.style is None}
        schema = Schema.learn(frame.iloc[:0], [], list(frame.columns))
        schema = replace(schema, profiles=tuple(profiles), codebooks=no_levels)
        return cls(name, schema, categories, dates)

    @cached_property
    def profiles(self) -> dict[Hashable, Profile]:
        return {profile.label: profile for profile in self.schema.profiles}

    @cached_property
    def plain_labels(self) -> set[Hashable]:
        """The columns in which a cell that is a number stands for itself."""
        return {label for label, profile in self.profiles.items() if is_plain_number(profile)}

    def with_level(self, label: Hashable, level: str) -> CellReader:
        """A reader that also knows this level of the column `label`."""
        codebook = self.categories.get(label, Codebook([]))
        if level in codebook.levels:
            return self
        extended = replace(codebook, levels=[*codebook.levels, level])
        return replace(self, categories=self.categories | {label: extended})

    def numbers(self, cells: Cells, label: Hashable) -> np.ndarray:
        profile = self.profiles[label]
        if profile.style is None:
            raise ValueError(f"Related table {self.table!r}: column {label!r} must hold numbers.")
        if is_plain(cells, "biuf") and label in self.plain_labels:
            return finite(cells.astype(float, copy=False))
        numbers, unreadable = read_column(pd.Series(cells), profile)
        if unreadable:
            warnings.warn(
                f"Related table {self.table!r}: column {label!r} holds numbers, so cells such as "
                f"{unreadable[0]!r:.40} count as missing. Mend them.",
                DataWarning,
                stacklevel=2,
            )
        return numbers


def is_identifier(profile: Profile) -> bool:
    """Whether whole numbers only name something, so that their sum or mean says nothing."""
    return profile.whole and bool(_ID_NAME.search(str(profile.label)))


def _may_be_codes(profile: Profile) -> bool:
    return is_identifier(profile) or (profile.whole and profile.cardinality <= _MOST_CODES)


def _sample(tables: LinkedTables, name: str, base: str) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of `name`, as often as the rows of `base` use them, and the keys of those."""
    rows = tables.looked_up(name, base)
    rows = np.arange(tables.n_rows(name)) if rows is None else rows
    some = np.flatnonzero(rows >= 0)[:: 1 + len(rows) // _SAMPLE_ROWS]
    return rows[some], tables.keys(base)[some]


def _common_levels(sample: pd.Series, keys: np.ndarray) -> Codebook:
    # Rare values go first, since an id column has thousands of them.
    positions, values = factorize(sample)
    is_frequent = np.bincount(positions + 1)[positions + 1] >= _FEWEST_ROWS_OF_A_LEVEL
    codebook = Codebook.learn_for_model(sample[is_frequent], is_text=False)
    if not codebook.levels:
        return codebook
    codes = np.array([*map(codebook.codes.get, spellings(values), repeat(-1)), -1])[positions]
    codes, n_levels = codes + 1, len(codebook.levels) + 1
    sizes = np.bincount(codes, minlength=n_levels)[1:]
    n_keys = np.bincount(pd.unique(keys * n_levels + codes) % n_levels, minlength=n_levels)[1:]
    common = np.flatnonzero(n_keys >= min(_FEWEST_KEYS_OF_A_LEVEL, len(pd.unique(keys)) / 2))
    common = common[np.argsort(-sizes[common], kind="stable")][:_MOST_LEVELS]
    if sizes[common].sum() < _COVERAGE * np.count_nonzero(positions >= 0):
        common = common[:_MOST_LEVELS_OF_A_LONG_TAIL]
    return replace(codebook, levels=[codebook.levels[code] for code in common])
