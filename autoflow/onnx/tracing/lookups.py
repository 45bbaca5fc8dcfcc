"""Look-ups and searches that work on both arrays and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoflow.onnx.tracing.shaping import gather, per_row
from autoflow.onnx.tracing.tensor import Tensor, as_operand, int64s, node, nodes, traces
from autoflow.onnx.writer import Ints

_BRANCH_LEQ, _BRANCH_LT = 0, 1


def take(table: np.ndarray, positions: Any) -> Any:
    """Return `table[positions]`. Indexing an array by a tensor cannot be traced directly."""
    if isinstance(positions, Tensor):
        return gather(as_operand(table), positions, 0)
    return table.take(positions, axis=0)


def put(values: Any, positions: Any, cells: Any) -> Any:
    """Return a copy of `values` with `cells` at the flat `positions`."""
    if isinstance(values, Tensor):
        inputs = [values.ravel(), positions, cells.astype(values.dtype)]
        return node("ScatterElements", inputs, values.dtype, (None,)).reshape(values.shape)
    changed = values.copy()
    changed.put(positions, cells)
    return changed


def scatter(positions: Any, cells: Any, width: int) -> Any:
    """Return (n_rows, width) float32 zeros, with each row's `cells` at its `positions`."""
    if isinstance(positions, Tensor):
        if np.ndim(cells) == 0:
            cells = np.full_like(positions, cells, np.float32)
        inputs = [per_row(np.zeros(width, np.float32), positions), positions]
        inputs.append(cells.astype(np.float32))
        return node("ScatterElements", inputs, np.float32, (None, width), axis=1)
    rows = np.zeros((len(positions), width), np.float32)
    np.put_along_axis(rows, positions, cells, axis=1)
    return rows


def translate(x: Tensor, keys: np.ndarray, values: np.ndarray, default: Any) -> Any:
    """Map each element of a tensor from `keys` to `values`, and any other one to `default`."""
    return node(
        "LabelEncoder",
        [x.astype(keys.dtype)],
        values.dtype,
        x.shape,
        keys_tensor=keys,
        values_tensor=values,
        default_tensor=np.array([default], values.dtype),
    )


def smallest(values: Any, count: int) -> tuple[Any, Any]:
    """Return the `count` smallest values along the last axis and their positions, unsorted.

    Ties go to the earlier positions, as in ONNX's TopK.
    """
    if isinstance(values, Tensor):
        shape = (*values.shape[:-1], count)
        outputs = [(values.dtype, shape), (np.int64, shape)]
        top = nodes("TopK", [values, int64s(count)], outputs, largest=0, sorted=0)
        return top[0], top[1]
    last = np.partition(values, count - 1, axis=-1)[..., count - 1 : count]
    chosen = values <= last
    tied = np.nonzero(chosen.sum(axis=-1) > count)
    if len(tied[0]):
        below, equal = values[tied] < last[tied], values[tied] == last[tied]
        room = count - below.sum(axis=-1, keepdims=True)
        chosen[tied] = below | (equal & (equal.cumsum(axis=-1) <= room))
    positions = (np.flatnonzero(chosen) % values.shape[-1]).reshape(*values.shape[:-1], count)
    return np.take_along_axis(values, positions, -1), positions


def ranks(knots: Sequence[np.ndarray], values: Any, side: Any = "left") -> Any:
    """Apply `searchsorted` to each column of `values` with its own `knots`. NaN sorts last."""
    if not isinstance(values, Tensor):
        found = np.empty(values.shape, np.int64)
        for column, sorted_knots in enumerate(knots):
            found[:, column] = sorted_knots.searchsorted(values[:, column], side)
        return found
    return _search_trees(knots, values.astype(float), side).astype(np.int64)


def _search_trees(knots: Sequence[np.ndarray], values: Tensor, side: str) -> Any:
    """Search with one balanced tree for each column, since ONNX has no binary search."""
    counts = np.array(list(map(len, knots)))
    searched = np.flatnonzero(counts)
    if not len(searched):
        return np.zeros_like(values)
    # Each knot is a split and each rank is a leaf. A split halves the knots from `low` to `high`.
    starts = np.cumsum(counts) - counts
    column = np.repeat(np.arange(len(counts)), counts)
    children = np.empty((2, len(column)), np.int64)
    is_leaf = np.empty(children.shape, np.int64)
    low, high = starts[searched], (starts + counts)[searched]
    roots = (low + high) // 2
    while len(low):
        middle = (low + high) // 2
        low, high = np.array([low, middle + 1]), np.array([middle, high])
        is_leaf[:, middle] = low == high
        children[:, middle] = np.where(low == high, low + column[middle], (low + high) // 2)
        low, high = low[low < high], high[low < high]
    leaf_column = np.repeat(np.arange(len(counts)), counts + 1)
    return node(
        "TreeEnsemble",
        [values],
        float,
        values.shape,
        n_targets=len(counts),
        tree_roots=Ints(roots),
        nodes_featureids=Ints(column),
        nodes_splits=np.concatenate(knots, dtype=float),
        nodes_modes=np.full(len(column), _BRANCH_LEQ if side == "left" else _BRANCH_LT, np.uint8),
        nodes_truenodeids=Ints(children[0]),
        nodes_trueleafs=Ints(is_leaf[0]),
        nodes_falsenodeids=Ints(children[1]),
        nodes_falseleafs=Ints(is_leaf[1]),
        leaf_targetids=Ints(leaf_column),
        leaf_weights=np.concatenate([np.arange(count + 1.0) for count in counts]),
    )


@traces(np.searchsorted)
def _searchsorted(knots: np.ndarray, values: Tensor, side: str = "left") -> Any:
    return ranks([np.asarray(knots)], values.reshape(-1, 1), side).reshape(values.shape)


def interp(knots: Sequence[np.ndarray], heights: Sequence[np.ndarray], values: Any) -> Any:
    """Apply `numpy.interp` to each column of `values` with its own curve. NaN stays NaN."""
    if not isinstance(values, Tensor):
        found = np.column_stack([np.interp(*curve) for curve in zip(values.T, knots, heights)])
        return np.where(np.isnan(values), np.nan, found)
    counts = np.array(list(map(len, knots)))
    ends, x, y = np.cumsum(counts), np.concatenate(knots), np.concatenate(heights)
    widths = np.diff(x, append=x[-1])
    slopes = np.diff(y, append=y[-1]) / np.where(widths > 0, widths, np.inf)
    values = np.clip(values.astype(float), x[ends - counts], x[ends - 1])
    piece = ranks([column[1:] for column in knots], values, "right") + (ends - counts)
    return take(slopes, piece) * (values - take(x, piece)) + take(y, piece)


@traces(np.interp)
def _interp(x: Tensor, knots: Any, heights: Any) -> Any:
    curve = [np.asarray(knots, float)], [np.asarray(heights, float)]
    return interp(*curve, x.reshape(-1, 1)).reshape(x.shape)


@traces(np.isin)
def _isin(x: Tensor, members: Any) -> Any:
    keys = as_operand(np.unique(members), object if x.dtype == object else float)
    return translate(x, keys, np.ones(len(keys), np.int64), 0).astype(bool)
