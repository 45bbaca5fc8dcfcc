"""Finds repeated rows and entities that lie on both sides of the folds and flatter the score.

Many honest tables repeat rows and levels, so a cheap screen only names suspects. A small forest
then predicts the same held-out rows twice: having seen their repeats, and not.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from autoflow.manager.table import Table
from autoflow.task.target import Target
from autoflow.trust.cells import columns_of, numbers_of, shuffled_sample
from autoflow.trust.neighbours import Answers, Runs

_SCREENED_ROWS = 20_000
_SCREENED_CELLS = 600_000
_MOST_UNUSED_COLUMNS = 20
_FEWEST_ROWS = 40
# Entities are many, and none holds much of the table. A category has a few large levels.
_FEWEST_ENTITIES = 20
_LARGEST_ENTITY = 0.05
_LEAST_REPEATED_SHARE = 0.15
# Rows of one entity must differ in their target by less than this share of what others do.
_MOST_DISAGREEMENT = 0.7
# A level of more rows is likelier a place or a kind, which new rows share too. It must do better.
_USUAL_ENTITY_ROWS = 50
_MOST_DISAGREEMENT_OF_LARGE = 0.3
_MOST_SUSPECTS = 2

_TREES = 16
_TRAINED_ROWS = 3_000
_TRAINED_COLUMNS = 40
_ENOUGH_HELD_OUT_ROWS = 400
_MOST_CUTS = 5
_MOST_CLASSES = 20
# How much of the error the repeats must hide: of the error itself, and of the target's variation.
_HIDDEN_BY_ROWS = 0.25
_HIDDEN_BY_ENTITIES = 0.3
_HIDDEN_OF_VARIATION = 0.05
_STANDARD_ERRORS = 3


class Sides(Protocol):
    @property
    def train(self) -> np.ndarray: ...
    @property
    def valid(self) -> np.ndarray: ...


class Suspect(NamedTuple):
    # A code for each row, which its repeats share.
    keys: np.ndarray
    # The column that names the entities, in a list; empty for whole rows.
    labels: list[Hashable]


class Flattery(NamedTuple):
    # The share of held-out rows that have a repeat among the training rows.
    straddling: float
    # The share of the error that this hides, and whether that is beyond doubt and matters.
    hidden: float = 0.0
    is_clear: bool = False


def find_repeats(
    table: Table,
    target: Target,
    frame: pd.DataFrame,
    unused: Sequence[Hashable],
    cuts: Sequence[Sides],
) -> tuple[str, list[str]]:
    """What was checked, and at most one alarm. `unused` are the columns that are no features."""
    if target.times is not None:
        return "Repeated rows and entities were not looked for: the folds run forward in time.", []
    if table.rows < _FEWEST_ROWS:
        return "There were too few rows to check for repeated rows and entities.", []
    checked = (
        "Whether identical rows, or rows that share a value of one column with many values (such "
        "as an id), lie on both sides of the folds and flatter the score."
    )
    for suspect in suspects(table, target, frame, unused):
        flattery = measure_flattery(table, target, suspect.keys, cuts)
        enough = _HIDDEN_BY_ENTITIES if suspect.labels else _HIDDEN_BY_ROWS
        if flattery.is_clear and flattery.hidden >= enough:
            return checked, [_alarm(suspect, flattery)]
    return checked, []


def suspects(
    table: Table, target: Target, frame: pd.DataFrame, unused: Sequence[Hashable]
) -> Iterator[Suspect]:
    rows = shuffled_sample(table, _SCREENED_ROWS, _SCREENED_CELLS)
    sample, answers = table.take(rows), Answers.of(target.take(rows))
    numbers, sampled = numbers_of(sample), len(rows) / table.rows
    whole_rows = Runs.of(_row_keys(sample))
    if _disagreement(whole_rows, answers, sampled) < 1 and not _by_chance(whole_rows, numbers):
        yield Suspect(_row_keys(table), [])
    features = list(columns_of(table))
    columns = [(label, _keys(frame[label].iloc[rows])) for label in unused[:_MOST_UNUSED_COLUMNS]]
    # A day is no entity: for later rows there is `time_column`.
    columns += [
        (p.label, cells) for (p, _, _), cells in zip(features, numbers.T) if p.kind != "date"
    ]
    ranked = []
    for label, values in columns:
        # Rows with a gap belong to no entity.
        present = ~np.isnan(values)
        if present.sum() >= _FEWEST_ROWS:
            among = answers._replace(values=answers.values[present])
            if (disagreement := _disagreement(Runs.of(values[present]), among, sampled)) < 1:
                ranked.append((round(disagreement, 1), _is_measured(values), len(ranked), label))
    for *_, label in sorted(ranked)[:_MOST_SUSPECTS]:
        read = [block.select([at]) for profile, block, at in features if profile.label == label]
        keys = _keys(pd.Series(read[0].numbers()[:, 0]) if read else frame[label])
        alone = np.arange(len(keys), 2 * len(keys))
        yield Suspect(np.where(np.isnan(keys), alone, keys).astype(int), [label])


def measure_flattery(
    table: Table, target: Target, keys: np.ndarray, cuts: Sequence[Sides]
) -> Flattery:
    """The keys are halved, and a forest learns each half. So a held-out row is predicted by one
    that knows its repeats and by one that does not, from equally many rows."""
    straddling = float(np.isin(keys[cuts[0].valid], keys[cuts[0].train]).mean())
    if straddling < _LEAST_REPEATED_SHARE:
        return Flattery(straddling)
    random = np.random.default_rng(0)
    lots = random.random(keys.max() + 1)[keys]
    share = min(1.0, max(_TRAINED_ROWS / table.rows, _FEWEST_ENTITIES / len(np.unique(keys))))
    rows = np.flatnonzero(lots < share)
    rows = np.sort(random.permutation(rows)[: 2 * _TRAINED_ROWS])
    X = np.nan_to_num(numbers_of(table.take(rows)), nan=-1e30)
    X = pd.DataFrame(X[:, random.permutation(X.shape[1])[:_TRAINED_COLUMNS]]).rank().to_numpy()
    y, half = _as_matrix(target.take(rows)), lots[rows] < share / 2
    errors: list[np.ndarray] = []
    for cut in cuts[:_MOST_CUTS]:
        train, valid = np.isin(rows, cut.train), np.isin(rows, cut.valid)
        if valid.any() and (train & half).any() and (train & ~half).any():
            first, second = (_errors(X, y, train & side, valid) for side in (half, ~half))
            errors += [*np.where(half[valid], [first, second], [second, first]).T]
        if len(errors) >= _ENOUGH_HELD_OUT_ROWS:
            break
    if len(errors) < _FEWEST_ROWS / 2:
        return Flattery(straddling)
    seen, unseen = np.transpose(errors)
    gains = unseen - seen
    least = max(
        _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)),
        _HIDDEN_OF_VARIATION * y.var(axis=0).sum(),
    )
    return Flattery(straddling, gains.mean() / (unseen.mean() or 1), gains.mean() > least)


def _disagreement(runs: Runs, answers: Answers, sampled: float) -> float:
    """How far rows of one value differ in their target. Below 1, they may be an entity's.

    `sampled` is the share of the table's rows that the runs are of.
    """
    repeated = runs.lengths > 1
    largest = max(_LARGEST_ENTITY * len(repeated), 10)
    if runs.distinct < _FEWEST_ENTITIES or runs.lengths.max() > largest:
        return math.inf
    if repeated.sum() < max(_FEWEST_ENTITIES, _LEAST_REPEATED_SHARE * sampled * len(repeated)):
        return math.inf
    # Against the rows of the next value, so that a number with a smooth effect is no suspect.
    within, between = (
        answers.misses(runs.order[repeated], others[repeated]).mean()
        for others in (runs.same(), runs.beside())
    )
    is_large = (runs.lengths - 1).mean() / sampled > _USUAL_ENTITY_ROWS
    most = _MOST_DISAGREEMENT_OF_LARGE if is_large else _MOST_DISAGREEMENT
    return within / (most * between) if between else math.inf


def _by_chance(whole_rows: Runs, numbers: np.ndarray) -> bool:
    """Whether the columns have so few values that half of these repeats would happen anyway."""
    others = len(numbers) - 1
    chance = math.prod((Runs.of(values).lengths - 1).mean() / others for values in numbers.T)
    return chance > (whole_rows.lengths - 1).mean() / others / 2


def _is_measured(values: np.ndarray) -> bool:
    """A measure that is constant within an entity marks it too, but its id is the better name."""
    return bool((values % 1 > 0).any())


def _row_keys(table: Table) -> np.ndarray:
    hashes = np.zeros(table.rows, np.uint64)
    for _, block, at in columns_of(table):
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(block.values[:, at])
    return pd.factorize(hashes)[0]


def _keys(cells: pd.Series) -> np.ndarray:
    codes = pd.factorize(cells.astype(str) if cells.dtype == object else cells)[0]
    return np.where(cells.isna(), np.nan, codes)


def _as_matrix(target: Target) -> np.ndarray:
    values = Answers.of(target).values
    if not target.n_classes:
        return values[:, None]
    commonest = np.argsort(-np.bincount(values), kind="stable")[:_MOST_CLASSES]
    return (values[:, None] == commonest[: target.n_outputs]).astype(float)


def _errors(X: np.ndarray, y: np.ndarray, train: np.ndarray, valid: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(_TREES, max_features=0.5, n_jobs=1, random_state=0)
    forest.fit(X[train], y[train] if y.shape[1] > 1 else y[train, 0])
    return np.square(forest.predict(X[valid]).reshape(-1, y.shape[1]) - y[valid]).sum(axis=1)


def _alarm(suspect: Suspect, flattery: Flattery) -> str:
    effect = f"That leak hid {flattery.hidden:.0%} of a small forest's error"
    if not suspect.labels:
        return (
            f"Repeated rows flatter the score: {flattery.straddling:.0%} of the held-out rows have "
            f"a duplicate among the training rows. {effect}. Drop the duplicates, or pass groups "
            "to fit so that they stay in one fold."
        )
    (label,) = suspect.labels
    return (
        f"Repeated entities flatter the score: {flattery.straddling:.0%} of the held-out rows "
        f"share their {label!r} with training rows. {effect}. If the model is for new entities, "
        f"pass groups={label!r} (or their id) to fit, so that each stays in one fold."
    )
