"""Which columns move the predictions, and in which direction. It needs no target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autoflow.diagnostics import wording
from autoflow.diagnostics.columns import columns_of, shuffled_sample
from autoflow.diagnostics.explanations.mixing import Predict, predict_swapped
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, Block, Table

_PREDICTIONS_TO_RANK = 10_000
_FEWEST_ROWS, _MOST_ROWS = 8, 400
_ROWS_OF_A_CURVE = 80
_QUANTILES = np.array([0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97])
_MOST_LEVELS = 8
_LEAST_SHARE = 0.02
# Of the largest effect.
_NEGLIGIBLE = 0.005
# A curve has a direction if this share of its movement goes one way.
_MOSTLY = 0.8
MISSING_LABEL = "missing"


class Effect(NamedTuple):
    profile: Profile
    # How far the prediction moves, on average, when the cell is swapped for another row's.
    size: float
    # The output that the curve is of, and its mean when every row is given each of some values.
    output: int
    values: list[str]
    curve: np.ndarray
    direction: str


def effects(predict: Predict, table: Table, output: int | None, most: int) -> list[Effect]:
    """The largest first. With no `output`, each curve is of the class that it moves most."""
    columns = list(columns_of(table))
    if not columns:
        return []
    count = int(np.clip(_PREDICTIONS_TO_RANK // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    rows = shuffled_sample(table, count, count * len(columns))
    every, at = np.tile(rows, len(columns)), np.arange(len(columns)).repeat(len(rows))
    donors = np.random.default_rng(0).integers(table.rows, size=len(every))
    swapped = predict_swapped(predict, table, every, at, donors)
    moves = np.abs(swapped.reshape(len(columns), len(rows), -1) - predict(table.take(rows)))
    # What one class gains, others lose.
    sizes = moves.sum(axis=2).mean(axis=1) / min(2, moves.shape[2])
    found, rows = [], rows[:_ROWS_OF_A_CURVE]
    for position in np.argsort(-sizes, kind="stable")[:most]:
        profile, block, within = columns[position]
        if sizes[position] <= _NEGLIGIBLE * sizes.max():
            break
        holders, values = _grid(profile, block, within)
        curves = np.zeros((0, moves.shape[2]))
        if len(holders):
            every = np.tile(rows, len(holders))
            at, donors = np.full(len(every), position), holders.repeat(len(rows))
            swapped = predict_swapped(predict, table, every, at, donors)
            curves = swapped.reshape(len(holders), len(rows), -1).mean(axis=1)
        shown = _most_moved(curves) if output is None else output
        direction = _direction(profile, values, curves[:, shown])
        found.append(Effect(profile, sizes[position], shown, values, curves[:, shown], direction))
    return found


def _grid(profile: Profile, block: Block, at: int) -> tuple[np.ndarray, list[str]]:
    """Rows that hold some usual values of the column, and those values in words. Gaps come last."""
    cells = block.values[:, at]
    gaps = cells == MISSING if block.levels else np.isnan(cells)
    present = np.flatnonzero(~gaps)
    distinct, firsts, counts = np.unique(cells[present], return_index=True, return_counts=True)
    if profile.kind == "text" or not len(present):
        picked, words = np.zeros(0, int), []
    elif block.levels:
        picked = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        picked = picked[counts[picked] >= max(2, _LEAST_SHARE * len(cells))]
        words = [wording.level(block.levels[at][code]) for code in distinct[picked]]
    else:
        picked = np.unique(counts.cumsum().searchsorted(_QUANTILES * len(present)))
        # A column that is nearly always one value acts through the others.
        picked = np.unique([0, *picked, len(distinct) - 1]) if len(picked) == 1 else picked
        words = [wording.number(value, profile.kind) for value in distinct[picked]]
    holders = present[firsts[picked]]
    if gaps.mean() >= _LEAST_SHARE and len(holders):
        return np.append(holders, gaps.argmax()), [*words, MISSING_LABEL]
    return holders, words


def _most_moved(curves: np.ndarray) -> int:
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
        return f"a gap {'raises' if curve[-1] > known.mean() else 'lowers'} it"
    steps = np.diff(known)
    rising = steps[steps > 0].sum() / (np.abs(steps).sum() or 1)
    if not 1 - _MOSTLY < rising < _MOSTLY:
        greater = "later dates" if profile.kind == "date" else "higher values"
        return f"{greater} {'raise' if rising > 0.5 else 'lower'} it"
    return f"highest near {values[int(known.argmax())]}, lowest near {values[int(known.argmin())]}"
