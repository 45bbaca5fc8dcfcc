"""Finds the columns that move the predictions most, and their partial dependence curves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autoflow.diagnostics import wording
from autoflow.diagnostics.columns import columns_of, shuffled_sample
from autoflow.diagnostics.explanations.mixing import Predict, predict_swapped, strongest_columns
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, Block, Table

_PREDICTIONS_TO_RANK = 10_000
_MIN_ROWS, _MAX_ROWS = 24, 400
_ROWS_PER_CURVE = 80
_QUANTILES = np.array([0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97])
_MAX_LEVELS = 8
_MIN_SHARE = 0.02
# An effect below this share of the largest one is not shown.
_NEGLIGIBLE = 0.005
# A curve has a direction if this share of its movement goes one way.
_MONOTONE_SHARE = 0.8
MISSING_LABEL = "missing"


class Effect(NamedTuple):
    profile: Profile
    # How far the prediction changes, on average, when the cell is swapped for another row's.
    size: float
    # The partial dependence: the mean of this output when every row is given each of the values.
    output: int
    values: list[str]
    curve: np.ndarray
    direction: str


def effects(predict: Predict, table: Table, output: int | None, most: int) -> list[Effect]:
    """Return the `most` largest effects. With no `output`, each is for the class it moves most."""
    columns = list(columns_of(table))
    if not columns:
        return []
    ranked = strongest_columns(predict, table, _PREDICTIONS_TO_RANK // _MIN_ROWS)
    count = min(_PREDICTIONS_TO_RANK // len(ranked), _MAX_ROWS)
    rows = shuffled_sample(table, count, count * len(columns))
    every, at = np.tile(rows, len(ranked)), ranked.repeat(len(rows))
    donors = np.random.default_rng(0).integers(table.rows, size=len(every))
    swapped = predict_swapped(predict, table, every, at, donors)
    changes = np.abs(swapped.reshape(len(ranked), len(rows), -1) - predict(table.take(rows)))
    # What one class gains the others lose, so the sum over classes counts each change twice.
    sizes = np.zeros(len(columns))
    sizes[ranked] = changes.sum(axis=2).mean(axis=1) / min(2, changes.shape[2])
    found, rows = [], rows[:_ROWS_PER_CURVE]
    for position in np.argsort(-sizes, kind="stable")[:most]:
        profile, block, within = columns[position]
        if sizes[position] <= _NEGLIGIBLE * sizes.max():
            break
        donor_rows, values = _grid(profile, block, within)
        curves = np.zeros((0, changes.shape[2]))
        if len(donor_rows):
            every = np.tile(rows, len(donor_rows))
            at, donors = np.full(len(every), position), donor_rows.repeat(len(rows))
            swapped = predict_swapped(predict, table, every, at, donors)
            curves = swapped.reshape(len(donor_rows), len(rows), -1).mean(axis=1)
        shown = _most_affected_output(curves) if output is None else output
        direction = _direction(profile, values, curves[:, shown])
        found.append(Effect(profile, sizes[position], shown, values, curves[:, shown], direction))
    return found


def _grid(profile: Profile, block: Block, at: int) -> tuple[np.ndarray, list[str]]:
    """Return rows that hold usual values of a column, and those values as text. Missing is last."""
    cells = block.values[:, at]
    is_missing = cells == MISSING if block.levels else np.isnan(cells)
    present = np.flatnonzero(~is_missing)
    distinct, firsts, counts = np.unique(cells[present], return_index=True, return_counts=True)
    if profile.kind == "text" or not len(present):
        picked, words = np.zeros(0, int), []
    elif block.levels:
        picked = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
        picked = picked[counts[picked] >= max(2, _MIN_SHARE * len(cells))]
        words = [wording.level(block.levels[at][code]) for code in distinct[picked]]
    else:
        picked = np.unique(counts.cumsum().searchsorted(_QUANTILES * len(present)))
        # A column that nearly always has one value acts through its extremes.
        if len(picked) == 1:
            picked = np.unique([0, *picked, len(distinct) - 1])
        words = [wording.cell(value, profile) for value in distinct[picked]]
    donor_rows = present[firsts[picked]]
    if is_missing.mean() >= _MIN_SHARE and len(donor_rows):
        return np.append(donor_rows, is_missing.argmax()), [*words, MISSING_LABEL]
    return donor_rows, words


def _most_affected_output(curves: np.ndarray) -> int:
    return int(np.ptp(curves, axis=0).argmax()) if len(curves) else 0


def _direction(profile: Profile, values: list[str], curve: np.ndarray) -> str:
    if len(curve) < 2:
        return "depends on the words" if profile.kind == "text" else "differs among many values"
    highest, lowest = values[int(curve.argmax())], values[int(curve.argmin())]
    if profile.style is None:
        among = "of its common values, " if profile.cardinality > len(values) else ""
        return f"{among}highest for {highest}, lowest for {lowest}"
    known = curve[:-1] if values[-1] == MISSING_LABEL else curve
    if np.ptp(known) < np.ptp(curve) / 2:
        return f"a missing value {'raises' if curve[-1] > known.mean() else 'lowers'} it"
    steps = np.diff(known)
    rising = steps[steps > 0].sum() / (np.abs(steps).sum() or 1)
    if not 1 - _MONOTONE_SHARE < rising < _MONOTONE_SHARE:
        greater = "later dates" if profile.kind == "date" else "higher values"
        return f"{greater} {'raise' if rising > 0.5 else 'lower'} it"
    return f"highest near {values[int(known.argmax())]}, lowest near {values[int(known.argmin())]}"
