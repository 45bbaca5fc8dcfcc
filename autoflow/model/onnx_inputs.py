"""What `Schema.read` does to a table, done in ONNX to one input for each column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from autoflow import onnx
from autoflow.components.base.category_step import TracedLevels
from autoflow.manager.codebook import DigestCodebook
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.manager.table import LARGEST, MISSING, Block, Table
from autoflow.model.tracing import UNKNOWN_ROWS

KINDS = {"num": "number", "date": "date", "cat": "category", "text": "text"}
_DAY = 86_400
# The years 1900 to 2100, whose changes of the clocks a file holds.
_DAYS = np.arange(-25_567, 47_483) * _DAY


def inputs_for(schema: Schema) -> dict[str, onnx.Tensor]:
    whole = onnx.Graph()
    return {
        profile.name: onnx.Tensor.input(whole, object if profile.style is None else float)
        for profile in schema.profiles
    }


def read(schema: Schema, inputs: Mapping[str, onnx.Tensor], sample: Table) -> Table:
    """A table of tensors with the blocks of `sample`."""
    blocks = (
        (_strings if block.levels else _numbers)(schema, inputs, block) for block in sample.blocks
    )
    return Table(tuple(blocks), UNKNOWN_ROWS)


def _numbers(schema: Schema, inputs: Mapping[str, Any], block: Block) -> Block:
    profiles = [column.profile for column in block.columns if column.profile]
    values = np.column_stack([_on_the_wall_clock(inputs[p.name], p) for p in profiles])
    fills = np.array([schema.fills.get(p.name, np.nan) for p in profiles])
    bounded = np.clip(values, -LARGEST, LARGEST)
    return block._replace(values=np.where(np.isfinite(values), bounded, fills))


def _on_the_wall_clock(seconds: Any, profile: Profile) -> Any:
    zone = getattr(profile.style, "zone", "UTC")
    if zone == "UTC":
        return seconds

    def offsets(times: np.ndarray) -> np.ndarray:
        moments = pd.DatetimeIndex(times.astype("datetime64[s]"), tz="UTC")
        return profile.style.seconds(moments) - times  # type: ignore[union-attr]

    # A zone tells its offset at any moment, but not when that changes.
    daily = offsets(_DAYS)
    days = np.flatnonzero(np.diff(daily))
    before, after = _DAYS[days], _DAYS[days + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        changed = offsets(middle) != daily[days]
        before, after = np.where(changed, before, middle), np.where(changed, middle, after)
    period = np.searchsorted(after.astype(float), seconds, side="right")
    return seconds + onnx.take(daily[np.append(0, days + 1)], period)


def _strings(schema: Schema, inputs: Mapping[str, Any], block: Block) -> Block:
    codes, levels = zip(*(_coded(schema, c.name, inputs[c.name]) for c in block.columns))
    return block._replace(values=np.column_stack(codes).astype(np.int32), levels=levels)


def _coded(schema: Schema, name: str, cells: Any) -> tuple[Any, TracedLevels]:
    book, fill = schema.codebooks[name], schema.fills.get(name)
    if isinstance(book, DigestCodebook):
        raise ValueError(
            f"The model comes from a file of format 1, which does not spell the categories of "
            f"{name!r}. Call refit(X, y) with its training rows, and then export it."
        )
    unseen, cells = len(book.levels), _stripped(cells)
    texts, numbers = np.array([*book.codes], object), np.array([*book.codes.values()], np.int64)
    codes = onnx.translate(cells, texts, numbers, unseen)
    # The last two are for unseen levels and for gaps.
    spellings = np.array([*book.levels, "", fill or ""], object)
    cells = np.where(codes == unseen, cells, onnx.take(spellings, codes))
    if fill is not None:
        codes = np.where(codes == MISSING, int(book.read_one(None, fill)[0]), codes)
    return codes, TracedLevels(unseen, book.levels, cells)


def _stripped(cells: onnx.Tensor) -> Any:
    """ONNX cannot strip a string, but a split into one piece does."""
    outputs = [(object, (None, None)), (np.int64, (None,))]
    pieces = onnx.nodes("StringSplit", [cells], outputs, maxsplit=0)[0]
    return np.hstack([pieces, onnx.per_row(np.array([""]), cells)])[:, 0]
