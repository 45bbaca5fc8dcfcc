"""Cheap screens for repeated rows and entities. Many honest tables have suspects too."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import columns_of, numbers_of, shuffled_sample
from autoflow.diagnostics.leakage.neighbours import RankedTarget, Runs
from autoflow.diagnostics.structure.names import is_id_name
from autoflow.manager.profile import Profile
from autoflow.manager.table import Table
from autoflow.task.target import Target

FEWEST_ROWS = 40
LEAST_REPEATED_SHARE = 0.15
# Entities are many, and none holds much of the table. A category has a few large levels.
FEWEST_ENTITIES = 20
_LARGEST_ENTITY = 0.05
# Rows of one entity must differ in their target by less than this share of what others do.
_MOST_DISAGREEMENT = 0.7
# A level of more rows is likelier a place or a kind, which new rows share too. It must do better.
_USUAL_ENTITY_ROWS = 50
_MOST_DISAGREEMENT_OF_LARGE = 0.3

_SCREENED_ROWS = 20_000
_SCREENED_CELLS = 600_000
_MOST_UNUSED_COLUMNS = 20
_MOST_SCREENED_FEATURES = 500
_MOST_SUSPECT_COLUMNS = 2

_COMPARED_ROWS = 1_500
_COMPARED_COLUMNS = 40
# In fewer columns, rows lie close together by chance.
_FEWEST_COMPARED_COLUMNS = 4
# Two rows are nearly the same if they are this many times closer than a row's 30th neighbour.
_TIMES_CLOSER = 6
_NEIGHBOUR = 30
# Honest tables have dense spots too, so most rows must have such a twin.
_LEAST_NEAR_SHARE = 0.6


class Suspect(NamedTuple):
    # A code for each row, which its repeats share; -1 for rows that were not looked at.
    keys: np.ndarray
    # What the repeats are, if no column names them.
    repeat: str = ""
    label: Hashable = None
    is_feature: bool = False


def suspects(
    table: Table, target: Target, frame: pd.DataFrame, unused: Sequence[Hashable]
) -> Iterator[Suspect]:
    """Yield ways in which rows may repeat. `unused` are the columns that are not features."""
    rows = shuffled_sample(table, _SCREENED_ROWS, _SCREENED_CELLS)
    sample, ranked_target = table.take(rows), RankedTarget.of(target.take(rows))
    numbers, sampled = numbers_of(sample), len(rows) / table.rows
    whole_rows = Runs.of(_row_keys(sample))
    is_chance = whole_rows.distinct < len(rows) and _by_chance(whole_rows, numbers)
    if not is_chance and _disagreement(whole_rows, ranked_target, sampled) < 1:
        yield Suspect(_row_keys(table), "a duplicate")
    features = {profile.label: (block, at) for profile, block, at in columns_of(table)}
    columns = [(label, _keys(frame[label].iloc[rows])) for label in unused[:_MOST_UNUSED_COLUMNS]]
    profiles = [profile for profile, _, _ in columns_of(table)]
    columns += [(profiles[at].label, numbers[:, at]) for at in _may_be_ids(profiles, target)]
    for label in _likeliest_ids(columns, ranked_target, sampled):
        block, at = features.get(label, (None, 0))
        keys = _keys(pd.Series(block.select([at]).numbers()[:, 0]) if block else frame[label])
        alone = np.arange(len(keys), 2 * len(keys))
        yield Suspect(np.where(np.isnan(keys), alone, keys).astype(int), "", label, bool(block))
    if not is_chance and numbers.shape[1] >= _FEWEST_COMPARED_COLUMNS:
        compared, keys = _near_keys(numbers)
        among = ranked_target._replace(values=ranked_target.values[compared])
        runs = Runs.of(keys)
        if (runs.lengths > 1).mean() >= _LEAST_NEAR_SHARE and _disagreement(runs, among, 1) < 1:
            every = np.full(table.rows, -1)
            every[rows[compared]] = keys
            yield Suspect(every, "a duplicate or near duplicate")


def _may_be_ids(profiles: Sequence[Profile], target: Target) -> list[int]:
    """Return the positions of the features to screen: in a wide table, the likeliest ones."""

    def priority(at: int) -> tuple[bool, bool, bool, bool]:
        profile = profiles[at]
        repeats = profile.rows - profile.missing - profile.cardinality
        is_unlikely = profile.cardinality < FEWEST_ENTITIES or 2 * repeats < FEWEST_ENTITIES
        return is_unlikely, not is_id_name(profile.label), profile.kind == "num", not profile.whole

    # A day is no entity: for later rows there is `time_column`.
    fewest = 2 * target.n_classes
    able = [at for at, p in enumerate(profiles) if p.kind != "date" and p.cardinality > fewest]
    return sorted(sorted(able, key=priority)[:_MOST_SCREENED_FEATURES])


def _likeliest_ids(
    columns: list[tuple[Hashable, np.ndarray]], ranked_target: RankedTarget, sampled: float
) -> list[Hashable]:
    ranked: list[tuple[float, bool, int]] = []
    for at, (_, values) in enumerate(columns):
        # Rows with a missing value belong to no entity.
        present = ~np.isnan(values)
        if present.sum() >= FEWEST_ROWS:
            among = ranked_target._replace(values=ranked_target.values[present])
            if (disagreement := _disagreement(Runs.of(values[present]), among, sampled)) < 1:
                # A measure that is constant within an entity marks it too, but an id names it.
                is_measure = bool((values[present] % 1).any())
                ranked.append((round(disagreement, 1), is_measure, at))
    return [columns[at][0] for *_, at in sorted(ranked)[:_MOST_SUSPECT_COLUMNS]]


def _disagreement(runs: Runs, ranked_target: RankedTarget, sampled: float) -> float:
    """Return how far rows of one value differ in their target. Below 1, they may be repeats.

    `sampled` is the share of the table's rows that the runs are of.
    """
    repeated = runs.lengths > 1
    largest = max(_LARGEST_ENTITY * len(repeated), 10)
    if runs.distinct < FEWEST_ENTITIES or runs.lengths.max() > largest:
        return math.inf
    if repeated.sum() < max(FEWEST_ENTITIES, LEAST_REPEATED_SHARE * sampled * len(repeated)):
        return math.inf
    # Against the rows of the next value, so that a number with a smooth effect is no suspect.
    within, between = (
        ranked_target.errors(runs.order[repeated], others[repeated]).mean()
        for others in (runs.same(), runs.beside())
    )
    is_large = (runs.lengths - 1).mean() / sampled > _USUAL_ENTITY_ROWS
    most = _MOST_DISAGREEMENT_OF_LARGE if is_large else _MOST_DISAGREEMENT
    return within / (most * between) if between else math.inf


def _by_chance(whole_rows: Runs, numbers: np.ndarray) -> bool:
    """Return whether the columns have so few values that half of the repeats are chance."""
    others = len(numbers) - 1
    chance = math.prod((Runs.of(values).lengths - 1).mean() / others for values in numbers.T)
    return chance > (whole_rows.lengths - 1).mean() / others / 2


def _row_keys(table: Table) -> np.ndarray:
    hashes = np.zeros(table.rows, np.uint64)
    random = np.random.default_rng(0)
    for block in table.blocks:
        # Odd factors lose no bit of a hash when the product overflows.
        factors = random.integers(2**63, size=len(block.columns), dtype=np.uint64) | np.uint64(1)
        for start in range(0, table.rows, _SCREENED_ROWS):
            cells = block.values[start : start + _SCREENED_ROWS]
            own = pd.util.hash_array(cells.ravel()).reshape(cells.shape)
            hashes[start : start + _SCREENED_ROWS] += own @ factors
    return pd.factorize(hashes)[0]


def _near_keys(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some of the rows, and for each the first of them that is nearly the same."""
    random = np.random.default_rng(0)
    columns = numbers[:, random.permutation(numbers.shape[1])[:_COMPARED_COLUMNS]]
    ranks = pd.DataFrame(columns).rank(pct=True, na_option="top").to_numpy() - 0.5
    # A slab around the middle of one direction keeps rows that are alike together.
    rows = np.argsort(np.abs(ranks @ random.normal(size=ranks.shape[1])))[:_COMPARED_ROWS]
    points = ranks[rows].astype(np.float32)
    sizes = np.square(points).sum(axis=1)
    squares = sizes[:, None] - 2 * points @ points.T + sizes
    usual = np.partition(squares, _NEIGHBOUR, axis=1)[:, _NEIGHBOUR, None]
    np.fill_diagonal(squares, -1)
    return rows, (squares <= usual / _TIMES_CLOSER**2).argmax(axis=1)


def _keys(cells: pd.Series) -> np.ndarray:
    codes = pd.factorize(cells.astype(str) if cells.dtype == object else cells)[0]
    return np.where(cells.isna(), np.nan, codes)
