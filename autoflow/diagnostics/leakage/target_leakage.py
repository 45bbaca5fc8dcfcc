"""Finds columns that give the target away alone, by their values or by their gaps."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import columns_of, numbers_of, shuffled_sample
from autoflow.diagnostics.leakage.neighbours import Answers, Runs
from autoflow.manager.profile import Profile
from autoflow.manager.table import Table
from autoflow.task.target import Target

_MOST_ROWS = 5_000
_MOST_ROWS_OF_A_RARE_CLASS = 500
_MOST_CELLS = 1_500_000
_FEWEST_ROWS = 10
# The share of the variation that a column must surely explain. An honest column follows a number
# closely far more often than it sorts classes.
_ENOUGH_OF_TWO_CLASSES = 0.83
_ENOUGH_OF_MORE_CLASSES = 0.87
_ENOUGH_OF_A_NUMBER = 0.975
_ENOUGH_BY_GAPS = 0.8
# A rarer value may just name an entity, so its rows are compared with those of other values.
_COMMON_SHARE = 0.02
_COMMON_ROWS = 10
_MOST_ALARMS = 5
_REMEDY = "Unless it is known at predict time, put it under 'ignore' in column_descriptions."


class TargetLeak(NamedTuple):
    profile: Profile
    # The share of the variation that is explained, and that less two standard errors.
    explained: float
    surely: float
    # What is told apart, if the gaps alone do it.
    by_gaps: str = ""


def find_giveaways(
    table: Table, target: Target, groups: np.ndarray | None
) -> tuple[str, list[str]]:
    """What was checked, and the alarms."""
    rows = _sample(table, target)
    if len(rows) < _FEWEST_ROWS:
        return "There were too few rows to check whether one column gives the target away.", []
    found = [
        giveaway
        for giveaway in judge_columns(table.take(rows), target.take(rows), _codes(groups, rows))
        if giveaway.surely >= _enough(giveaway, target)
    ]
    found.sort(key=lambda giveaway: -giveaway.explained)
    alarms = [_alarm(giveaway, target) for giveaway in found[:_MOST_ALARMS]]
    if more := [giveaway.profile.label for giveaway in found[_MOST_ALARMS:]]:
        alarms.append(f"{len(more):,} more columns may be a leak in the same way: {more[:20]}.")
    checked = (
        "Whether any one column, or its gaps alone, predicts the target almost perfectly on "
        f"held-out rows ({len(table.columns):,} columns, {len(rows):,} rows)."
    )
    return checked, alarms


def judge_columns(table: Table, target: Target, groups: np.ndarray | None) -> list[TargetLeak]:
    """How much each column explains alone. The rows must be in a random order."""
    answers, outcomes, judged = Answers.of(target), _outcomes(target), []
    for (profile, _, _), values in zip(columns_of(table), numbers_of(table).T):
        if profile.name == target.task.time_column:
            continue
        by_gaps = _by_gaps(profile, np.isnan(values), *outcomes)
        is_by_gaps = by_gaps.surely >= _ENOUGH_BY_GAPS
        judged.append(
            by_gaps if is_by_gaps else _by_values(profile, values, answers, target, groups)
        )
    return judged


def _by_values(
    profile: Profile,
    values: np.ndarray,
    answers: Answers,
    target: Target,
    groups: np.ndarray | None,
) -> TargetLeak:
    runs = Runs.of(values)
    is_few = runs.distinct <= 2 * target.n_classes
    common = runs.lengths >= (2 if is_few else max(_COMMON_ROWS, _COMMON_SHARE * len(values)))
    if target.times is not None and 2 * runs.distinct < len(np.unique(answers.values)):
        # Later rows are of the same shops or sectors, so that each has its own level is no leak.
        common &= answers.are_classes
    rows, others = runs.order, np.where(common, runs.same(), runs.beside())
    if groups is not None:
        apart = groups[rows] != groups[others]
        rows, others = rows[apart], others[apart]
    if len(rows) < _FEWEST_ROWS or (chance := answers.miss_by_chance(rows)) <= 0:
        return TargetLeak(profile, 0, 0)
    misses = answers.misses(rows, others)
    # With few rows of a class, no miss at all can be luck.
    luck = 1 / len(rows) if answers.are_classes else 0
    doubt = 2 * misses.std() / math.sqrt(len(rows)) + luck
    return TargetLeak(profile, 1 - misses.mean() / chance, 1 - (misses.mean() + doubt) / chance)


def _by_gaps(
    profile: Profile, gaps: np.ndarray, outcomes: np.ndarray, names: list[str]
) -> TargetLeak:
    """A column that is filled in for one outcome only gives that one away, among any number."""
    rows, count = len(gaps), int(gaps.sum())
    if not 0 < count < rows:
        return TargetLeak(profile, 0, 0)
    totals, among_gaps = (np.bincount(o, minlength=len(names)) for o in (outcomes, outcomes[gaps]))
    sides = (among_gaps, count), (totals - among_gaps, rows - count)
    left = np.sum([found * (1 - found / size) for found, size in sides], axis=0)
    variation = np.maximum(totals * (1 - totals / rows), 1e-9)
    surely = 1 - (left + 2 * np.sqrt(left) + 1) / variation
    at = int(surely.argmax())
    return TargetLeak(profile, 1 - left[at] / variation[at], surely[at], names[at])


def _outcomes(target: Target) -> tuple[np.ndarray, list[str]]:
    """Each row's class, or whether its number is the commonest, as a claim of 0 is; and words."""
    if target.classes is None:
        values, counts = np.unique(target.values, return_counts=True)
        usual = values[counts.argmax()]
        return (target.values == usual).astype(int), [f"whether the target is {usual:g}"] * 2
    names = [f"the class {label!r}" for label in target.classes.tolist()]
    return target.values, ["the target"] * 2 if len(names) == 2 else names


def _enough(giveaway: TargetLeak, target: Target) -> float:
    if giveaway.by_gaps:
        return _ENOUGH_BY_GAPS
    of_classes = _ENOUGH_OF_TWO_CLASSES if target.n_classes == 2 else _ENOUGH_OF_MORE_CLASSES
    return target.task.pick(of_classes, _ENOUGH_OF_A_NUMBER)


def _alarm(giveaway: TargetLeak, target: Target) -> str:
    profile, share = giveaway.profile, f"{giveaway.explained:.1%} of its variation"
    if giveaway.by_gaps:
        return (
            f"Column {profile.label!r} looks like a leak: whether it is missing predicts "
            f"{giveaway.by_gaps} almost perfectly ({share}), as if it were filled in "
            f"afterwards. {_REMEDY}"
        )
    hint = " If it names entities that recur, pass it as groups."
    may_be_entity = profile.kind == "cat" and profile.cardinality > 5 * target.task.width
    return (
        f"Column {profile.label!r} looks like a copy of the target, or a leak: alone, it predicts "
        f"held-out rows almost perfectly ({share}). {_REMEDY}"
        + (hint if may_be_entity and target.times is None else "")
    )


def _sample(table: Table, target: Target) -> np.ndarray:
    """More rows, if it takes them to hold enough that are not of the commonest class."""
    counts = np.bincount(target.values) if target.n_classes else np.zeros(1)
    rare_share = 1 - counts.max() / table.rows
    wanted = max(_MOST_ROWS, int(_MOST_ROWS_OF_A_RARE_CLASS / rare_share))
    return shuffled_sample(table, wanted, _MOST_CELLS)


def _codes(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if groups is None else pd.factorize(groups[rows])[0]
