"""NumPy's functions that reshape, index and concatenate, as ONNX operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoflow.onnx.tracing.tensor import (
    TRACED,
    Tensor,
    as_operand,
    broadcast,
    common_type,
    int64s,
    node,
    traces,
)

_UNBOUNDED = 2**62


def per_row(constant: Any, like: Any) -> Any:
    """Repeat `constant` once for each row of the array or tensor `like`."""
    constant = as_operand(constant)
    if not isinstance(like, Tensor):
        return np.repeat(constant[None], like.shape[0], axis=0)
    rows = node("Shape", [like], np.int64, (1,), end=1)
    shape = np.concatenate([rows, int64s(*constant.shape)])
    return node("Expand", [constant[None], shape], constant.dtype, (None, *constant.shape))


def in_batches(function: Callable[[Any], Any], values: Any, rows: int) -> Any:
    """Apply `function` to `rows` rows at a time. A graph is batched by whoever runs it."""
    if isinstance(values, Tensor) or len(values) <= rows:
        return function(values)
    starts = range(0, len(values), rows)
    return np.concatenate([function(values[start : start + rows]) for start in starts])


@traces(np.flatnonzero)
def _flatnonzero(x: Tensor) -> Any:
    return node("NonZero", [x.astype(bool).ravel()], np.int64, (1, None)).ravel()


@traces(np.full_like)
def _full_like(x: Tensor, fill_value: Any, dtype: Any = None) -> Any:
    fill = np.asarray(fill_value, dtype or x.dtype)
    return node("Expand", [fill, node("Shape", [x], np.int64, (x.ndim,))], fill.dtype, x.shape)


@traces(np.broadcast_to)
def _broadcast_to(x: Tensor, shape: Any) -> Any:
    lengths = int64s(*(1 if length is None else length for length in shape))
    return node("Expand", [x, lengths], x.dtype, broadcast(x.shape, tuple(shape)))


@traces(np.reshape)
def _reshape(x: Tensor, shape: Any) -> Any:
    """Give the number of rows as -1, or as `x.shape[0]` if another length is -1."""
    shape = [shape] if isinstance(shape, int) else list(shape)
    if -1 in shape and (None in shape or None not in x.shape):
        cells, given = (math.prod(n for n in s if n not in (None, -1)) for s in (x.shape, shape))
        shape[shape.index(-1)] = cells // given
    result = tuple(None if length in (None, -1) else int(length) for length in shape)
    if result == x.shape:
        return x
    if 0 in result:
        return per_row(np.empty(result[1:], x.dtype), x)
    lengths = int64s(*(-1 if length is None else length for length in result))
    return node("Reshape", [x, lengths], x.dtype, result)


@traces(np.transpose)
def _transpose(x: Tensor, axes: Sequence[int] | None = None) -> Any:
    order = [axis % x.ndim for axis in axes or reversed(range(x.ndim))]
    if order == sorted(order):
        return x
    return node("Transpose", [x], x.dtype, tuple(x.shape[axis] for axis in order), perm=order)


@traces(np.swapaxes)
def _swapaxes(x: Tensor, first: int, second: int) -> Any:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return _transpose(x, order)


@traces(np.expand_dims)
def _expand_dims(x: Tensor, axis: int) -> Any:
    axis %= x.ndim + 1
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return node("Unsqueeze", [x, int64s(axis)], x.dtype, shape)


@traces(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Any:
    dtype = dtype or common_type(*arrays)
    parts = [as_operand(part, dtype) for part in arrays]
    axis %= parts[0].ndim
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    if len(parts) == 1 and isinstance(parts[0], Tensor):
        return parts[0]
    if not any(isinstance(part, Tensor) for part in parts):
        return np.concatenate(parts, axis)
    lengths, shape = [part.shape[axis] for part in parts], list(parts[0].shape)
    shape[axis] = None if None in lengths else sum(lengths)
    return node("Concat", parts, dtype, tuple(shape), axis=axis)


@traces(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Any:
    return _concatenate([np.expand_dims(part, axis) for part in arrays], axis, dtype)


@traces(np.hstack)
def _hstack(arrays: Sequence[Any], dtype: Any = None) -> Any:
    return _concatenate(arrays, min(1, arrays[0].ndim - 1), dtype)


@traces(np.column_stack)
def _column_stack(arrays: Sequence[Any]) -> Any:
    return _concatenate([part[:, None] if part.ndim == 1 else part for part in arrays], 1)


@traces(np.split)
def _split(x: Tensor, sections: Any, axis: int = 0) -> list[Any]:
    length: Any = x.shape[axis]
    cuts = range(0, length, length // sections)[1:] if isinstance(sections, int) else sections
    return [_slice(x, slice(*ends), axis) for ends in zip([0, *cuts], [*cuts, length])]


@traces(np.tile)
def _tile(x: Tensor, reps: Any) -> Any:
    times = np.atleast_1d(reps).tolist()
    times = [1] * (x.ndim - len(times)) + times
    pairs = zip(x.shape, times, strict=True)
    shape = tuple(None if length is None else length * count for length, count in pairs)
    return node("Tile", [x, int64s(*times)], x.dtype, shape)


@traces(np.repeat)
def _repeat(x: Tensor, repeats: Any, axis: int) -> Any:
    length: Any = x.shape[axis]
    return gather(x, np.repeat(np.arange(length), repeats), axis)


@traces(np.take)
def gather(x: Any, indices: Any, axis: int | None = None) -> Any:
    if axis is None:
        x, axis = x.ravel(), 0
    axis %= x.ndim
    if not isinstance(indices, Tensor):
        indices = np.asarray(indices)
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64)
        if indices.ndim == 1 and len(indices) and indices[0] >= 0:
            first = int(indices[0])
            if np.array_equal(indices, np.arange(first, first + len(indices))):
                return _slice(x, slice(first, first + len(indices)), axis)
        if (x.ndim, axis, indices.ndim, x.dtype.kind) == (2, 1, 1, "f") and len(indices):
            # This is quicker than Gather, which copies element by element, but it takes no
            # negative positions.
            columns = np.arange(x.shape[1])[indices]
            return node("ArrayFeatureExtractor", [x, columns], x.dtype, (x.shape[0], len(columns)))
    indices = as_operand(indices, common_type(indices, 0))
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return node("Gather", [x, indices], x.dtype, shape, axis=axis)


@traces(np.take_along_axis)
def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    indices = as_operand(indices, common_type(indices, 0))
    return node("GatherElements", [x, indices], x.dtype, indices.shape, axis=axis)


def _slice(x: Tensor, cut: slice, axis: int) -> Any:
    if cut == slice(None):
        return x
    length, step = x.shape[axis], cut.step or 1
    if length is None:
        start, stop, kept = cut.start or 0, _UNBOUNDED if cut.stop is None else cut.stop, None
    else:
        start, stop, _ = cut.indices(length)
        kept = len(range(start, stop, step))
        if kept == length and step == 1:
            return x
        stop = -_UNBOUNDED if stop < 0 else stop
    shape = list(x.shape)
    shape[axis] = kept
    bounds = [int64s(number) for number in (start, stop, axis, step)]
    return node("Slice", [x, *bounds], x.dtype, tuple(shape))


@traces("index")
def _index(x: Any, key: Any) -> Any:
    """Index by slices, None, an ellipsis, integers, and at most one array of positions."""
    key = key if isinstance(key, tuple) else (key,)
    if sum(isinstance(part, list | tuple | np.ndarray | Tensor) for part in key) > 1:
        raise TypeError("Two arrays in one index cannot be traced. Use numpy.take_along_axis.")
    skipped = x.ndim - sum(part is not None and part is not ... for part in key)
    axis = 0
    for part in key:
        if part is ...:
            axis += skipped
        elif part is None:
            x, axis = _expand_dims(x, axis), axis + 1
        elif isinstance(part, slice):
            x, axis = _slice(x, part, axis), axis + 1
        else:
            x, axis = gather(x, part, axis), axis + np.ndim(part)
    return x


TRACED.update(
    {
        np.zeros_like: lambda x, dtype=None: _full_like(x, 0, dtype),
        np.ones_like: lambda x, dtype=None: _full_like(x, 1, dtype),
        np.ravel: lambda x: _reshape(x, -1),
        np.squeeze: lambda x, axis: gather(x, 0, axis),
        np.ndim: lambda x: x.ndim,
        np.shape: lambda x: x.shape,
    }
)
