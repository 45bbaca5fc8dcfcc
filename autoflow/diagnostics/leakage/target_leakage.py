"""Finds columns that give the target away: alone, by being missing, or far above the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics.columns import columns_of, numbers_of, shuffled_sample
from autoflow.diagnostics.leakage.lags import is_about_the_past
from autoflow.diagnostics.leakage.neighbours import RankedTarget, Runs
from autoflow.diagnostics.leakage.strength import column_strengths
from autoflow.diagnostics.structure.entities import FEWEST_ENTITIES
from autoflow.diagnostics.structure.series import Series
from autoflow.manager.profile import Profile
from autoflow.manager.table import Table
from autoflow.task.target import Target

_MOST_ROWS = 10_000
_MOST_ROWS_OF_A_RARE_CLASS = 500
_MOST_CELLS = 1_000_000
_FEWEST_ROWS = 10
# A copy of the target explains at least this share of its variation, less two standard errors.
# An honest column follows a number closely far more often than it separates classes.
_COPY_OF_TWO_CLASSES, _COPY_OF_MORE_CLASSES, _COPY_OF_A_NUMBER = 0.83, 0.87, 0.975
_EXPLAINED_BY_MISSING = 0.8
# A column stands out from this ROC AUC or R², less two standard errors, if the next column falls
# this many times further short of 1.
_STRONG_AUC, _STRONG_R2 = 0.92, 0.95
_TIMES_THE_SHORTFALL = 3
# Two columns may stand out together, if there are this many others.
_OTHERS_BESIDE_TWO = 4
# A rarer value may just name an entity, so its rows are compared with those of other values.
_COMMON_SHARE = 0.02
_COMMON_ROWS = 10
# In a wide table, only so many of the strongest columns are tested as copies of the target.
_MOST_SUSPECTED_COPIES = 500
_MOST_ALARMS = 5
_REMEDY = "Unless it is known at predict time, put it under 'ignore' in column_descriptions."


class TargetLeakage(NamedTuple):
    # A sentence that says what was checked.
    checked: str
    alarms: tuple[str, ...] = ()
    # Each column's held-out ROC AUC or R² alone, in the table's order.
    strengths: tuple[float, ...] = ()


def find_target_leakage(
    table: Table, target: Target, clusters: np.ndarray | None, series: Series | None
) -> TargetLeakage:
    """Check each column alone. Rows with the same code in `clusters` are never compared."""
    rows = _sample(table, target)
    if len(rows) < _FEWEST_ROWS:
        checked = "There were too few rows to check whether one column gives the target away."
        return TargetLeakage(checked, (), (math.nan,) * len(table.columns))
    sample, known = table.take(rows), target.take(rows)
    strengths = column_strengths(sample, known)
    clusters = None if clusters is None else clusters[rows]
    columns = list(columns_of(table))

    def is_lag(at: int) -> bool:
        _, block, position = columns[at]
        values = block.select([position]).numbers()[:, 0]
        return is_about_the_past(values, bool(block.levels), target, series)

    alarms = dict(_leaks_by_missing(sample, known))
    for at in _copies(sample, known, clusters, strengths):
        if at not in alarms and not is_lag(at):
            alarms[at] = _copy_alarm(columns[at][0], strengths[at], target)
    if not alarms:
        leaders, runner_up = _standing_out(strengths, known)
        for at in leaders:
            profile = columns[at][0]
            # A trend, or a shop's or customer's own level, often stands out honestly.
            is_key = profile.kind == "cat" and profile.cardinality >= FEWEST_ENTITIES
            if not (is_key or profile.name == target.task.time_column or is_lag(at)):
                alarms[at] = (
                    f"Column {profile.label!r} may be a leak: alone, it has "
                    f"{_figure(strengths[at], target)} on held-out rows, far above the other "
                    f"columns' {runner_up:.3f} at most. Was it filled in or refreshed after the "
                    f"outcome? {_REMEDY}"
                )
    order = sorted(alarms, key=lambda at: -strengths[at])
    messages = [alarms[at] for at in order[:_MOST_ALARMS]]
    if more := [columns[at][0].label for at in order[_MOST_ALARMS:]]:
        messages.append(f"{len(more):,} more columns may be a leak in the same way: {more[:20]}.")
    checked = (
        "Whether any one column, or its being missing, predicts the target almost perfectly or far "
        f"better than the others, on held-out rows ({len(columns):,} columns, {len(rows):,} rows)."
    )
    return TargetLeakage(checked, tuple(messages), tuple(strengths.tolist()))


def _standing_out(strengths: np.ndarray, target: Target) -> tuple[list[int], float]:
    """Return the one or two columns that are far above the rest, if any, and the rest's best."""
    order = np.argsort(-np.nan_to_num(strengths, nan=-1), kind="stable").tolist()
    for count, others in ((1, 2), (2, _OTHERS_BESIDE_TWO)):
        if len(order) < count + others:
            break
        last, runner_up = strengths[order[count - 1]], strengths[order[count]]
        if target.n_classes:
            rare = len(target.values) - np.bincount(target.values).max()
            # This is about Hanley and McNeil's standard error, for an area near 1.
            is_strong = last - 2 * math.sqrt(last * (1 - last) / 2 / max(rare, 1)) >= _STRONG_AUC
        else:
            is_strong = last - 4 * (1 - last) / math.sqrt(len(target.values)) >= _STRONG_R2
        if is_strong and 1 - runner_up > _TIMES_THE_SHORTFALL * max(1 - last, 0.01):
            return order[:count], float(runner_up)
    return [], math.nan


def _copies(
    table: Table, target: Target, clusters: np.ndarray | None, strengths: np.ndarray
) -> Iterator[int]:
    """Yield the columns in which rows of the same or the next value have nearly the same target."""
    ranked_target = RankedTarget.of(target)
    of_classes = _COPY_OF_TWO_CLASSES if target.n_classes == 2 else _COPY_OF_MORE_CLASSES
    enough = target.task.pick(of_classes, _COPY_OF_A_NUMBER)
    columns, numbers = table.columns, numbers_of(table)
    for at in sorted(np.argsort(-strengths)[:_MOST_SUSPECTED_COPIES].tolist()):
        is_time = columns[at].name == target.task.time_column
        if (
            not is_time
            and _surely_explained(numbers[:, at], ranked_target, target, clusters) >= enough
        ):
            yield at


def _surely_explained(
    values: np.ndarray, ranked_target: RankedTarget, target: Target, clusters: np.ndarray | None
) -> float:
    """Return the share of the target's variation that a column explains, less two errors."""
    runs = Runs.of(values)
    is_few = runs.distinct <= 2 * target.n_classes
    common = runs.lengths >= (2 if is_few else max(_COMMON_ROWS, _COMMON_SHARE * len(values)))
    if target.times is not None and 2 * runs.distinct < len(np.unique(ranked_target.values)):
        # Later rows are of the same shops or sectors, so that each has its own level is no leak.
        common &= ranked_target.are_classes
    rows, others = runs.order, np.where(common, runs.same(), runs.beside())
    if clusters is not None:
        apart = clusters[rows] != clusters[others]
        rows, others = rows[apart], others[apart]
    if len(rows) < _FEWEST_ROWS or (chance := ranked_target.error_by_chance(rows)) <= 0:
        return 0.0
    errors = ranked_target.errors(rows, others)
    # With few rows of a class, no error at all can be luck.
    luck = 1 / len(rows) if ranked_target.are_classes else 0
    margin = 2 * errors.std() / math.sqrt(len(rows)) + luck
    return float(1 - (errors.mean() + margin) / chance)


def _leaks_by_missing(table: Table, target: Target) -> Iterator[tuple[int, str]]:
    """Yield the columns that are filled in for one outcome only, each with its alarm."""
    outcomes, names = _outcomes(target)
    rows, totals = table.rows, np.bincount(outcomes, minlength=len(names))
    variation = np.maximum(totals * (1 - totals / rows), 1e-9)
    for at, ((profile, _, _), values) in enumerate(zip(columns_of(table), numbers_of(table).T)):
        is_missing = np.isnan(values)
        if not 0 < (count := int(is_missing.sum())) < rows:
            continue
        among_missing = np.bincount(outcomes[is_missing], minlength=len(names))
        sides = (among_missing, count), (totals - among_missing, rows - count)
        left = np.sum([found * (1 - found / size) for found, size in sides], axis=0)
        surely_explained = 1 - (left + 2 * np.sqrt(left) + 1) / variation
        if surely_explained[best := int(surely_explained.argmax())] >= _EXPLAINED_BY_MISSING:
            inside = among_missing[best] / totals[best]
            outside = (count - among_missing[best]) / (rows - totals[best])
            alarm = (
                f"Column {profile.label!r} looks like a leak: whether it is missing predicts "
                f"{names[best]} almost perfectly (ROC AUC {0.5 + abs(inside - outside) / 2:.3f}), "
                f"as if it were filled in afterwards. {_REMEDY}"
            )
            yield at, alarm


def _outcomes(target: Target) -> tuple[np.ndarray, list[str]]:
    """Return each row's outcome, and the words for each outcome.

    For a number, the outcome is whether it has its commonest value, such as a claim of 0.
    """
    if target.classes is None:
        values, counts = np.unique(target.values, return_counts=True)
        usual = values[counts.argmax()]
        return (target.values == usual).astype(int), [f"whether the target is {usual:g}"] * 2
    names = [f"the class {label!r}" for label in target.classes.tolist()]
    return target.values, ["the target"] * 2 if len(names) == 2 else names


def _copy_alarm(profile: Profile, strength: float, target: Target) -> str:
    may_be_entity = profile.kind == "cat" and profile.cardinality > 5 * target.task.width
    hint = " If it names entities that recur, pass it as groups."
    return (
        f"Column {profile.label!r} looks like a copy of the target, or a leak: alone, it predicts "
        f"held-out rows almost perfectly, with {_figure(strength, target)}. {_REMEDY}"
        + (hint if may_be_entity and target.times is None else "")
    )


def _figure(strength: float, target: Target) -> str:
    return f"{target.task.pick('a ROC AUC', 'an R²')} of {strength:.3f}"


def _sample(table: Table, target: Target) -> np.ndarray:
    """Return shuffled rows: more than usual, if it takes them to hold enough of a rare class."""
    counts = np.bincount(target.values) if target.n_classes else np.zeros(1)
    rare_share = 1 - counts.max() / table.rows
    wanted = max(_MOST_ROWS, int(_MOST_ROWS_OF_A_RARE_CLASS / rare_share))
    return shuffled_sample(table, wanted, _MOST_CELLS)
