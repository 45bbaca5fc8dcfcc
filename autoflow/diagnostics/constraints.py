"""Warns of a monotonic constraint that the training rows clearly contradict.

Such a constraint is usually a reversed sign or the wrong positive class. The model keeps it by
ignoring the column, so nothing else would show the mistake.
"""

from __future__ import annotations

import warnings

import numpy as np
from scipy.stats import rankdata

from autoflow.diagnostics.columns import shuffled_sample
from autoflow.exceptions import DataWarning
from autoflow.manager.table import Table
from autoflow.task.target import Target

_MAX_ROWS = 20_000
_MAX_CELLS = 400_000
_MAX_CONTROLS = 30
# A column that is this much like the constrained one would hide its slope, and is not held equal.
_TWIN_CORRELATION = 0.9
_MIN_ROWS = 30
# In standard errors: a slope that is clearly not chance, and one that probably is not.
_CLEAR, _PROBABLE = 4.0, 2.0


def check_constraints_against_data(table: Table, target: Target) -> None:
    """Warn of each constrained column along which the target clearly moves the other way.

    The slope is measured on ranks, both alone and with the strongest other number columns held
    equal. The first alone proves nothing, since a constraint holds only with all else equal.
    """
    task = target.task
    if not task.monotonic:
        return
    rows = shuffled_sample(table, _MAX_ROWS, _MAX_CELLS)
    if target.weights is not None:
        rows = rows[target.weights[rows] > 0]
    columns = {
        column.name: block.values[rows, position]
        for block in table.blocks
        if not block.levels
        for position, column in enumerate(block.columns)
    }
    if not columns or len(rows) < _MIN_ROWS:
        return
    ranks = np.column_stack([_standard_ranks(values) for values in columns.values()])
    y = _standard_ranks(target.values[rows].astype(float))
    strongest = np.argsort(-np.abs(y @ ranks))[:_MAX_CONTROLS]
    for position, name in enumerate(columns):
        if name not in task.monotonic:
            continue
        # With the constraint's sign, a negative slope contradicts it.
        own = task.monotonic[name] * ranks[:, [position]]
        correlations = own[:, 0] @ ranks[:, strongest] / len(rows)
        controls = ranks[:, strongest[np.abs(correlations) < _TWIN_CORRELATION]]
        alone, adjusted = (_t_statistics(X, y)[0] for X in (own, np.hstack([own, controls])))
        if min(alone, adjusted) < -_CLEAR and adjusted < -_PROBABLE and alone < _PROBABLE:
            warnings.warn(_contradiction(name, target), DataWarning, stacklevel=2)


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks with mean 0 and variance 1. Missing values get the mean."""
    is_present, ranks = ~np.isnan(values), np.zeros(len(values))
    ranks[is_present] = rankdata(values[is_present]) - (is_present.sum() + 1) / 2
    return ranks / (ranks.std() or 1)


def _t_statistics(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each least-squares slope divided by its standard error."""
    # The small ridge lets columns be constant or equal.
    inverse = np.linalg.inv(X.T @ X + 1e-6 * len(X) * np.eye(X.shape[1]))
    slopes = inverse @ X.T @ y
    variance = np.sum(np.square(y - X @ slopes)) / max(1, len(X) - X.shape[1])
    return slopes / np.sqrt((variance + 1e-12) * np.diag(inverse))


def _contradiction(name: str, target: Target) -> str:
    task = target.task
    forbidden = "falls" if task.monotonic_cst[name] > 0 else "rises"
    subject = task.pick(f"the probability of {task.pos_label!r}", "the prediction")
    remedy = task.pick("Check its sign and pos_label.", "Check its sign.")
    return (
        f"monotonic_cst says that {subject} never {forbidden} as {name!r} grows, but the training "
        f"rows contradict it: there it clearly {forbidden}. The constraint is kept, so the model "
        f"will make little use of that column. {remedy}"
    )
