"""The inputs of an ONNX file: one for each column, which the graph reads as `Schema.read` does."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from autoflow import onnx
from autoflow.components.base.category_step import TracedLevels
from autoflow.manager.ordinal import codebook_of
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.manager.table import LARGEST, MISSING, Block, Table
from autoflow.model.tracing import UNKNOWN_ROWS

KINDS = {"num": "number", "date": "date", "cat": "category", "text": "text"}
_SECONDS_PER_DAY = 86_400
# A file knows its time zones' changes of offset from 1900 to 2100.
_MIDNIGHTS = np.arange(-25_567, 47_483) * _SECONDS_PER_DAY


def kind_of(profile: Profile) -> str:
    """Name what a column's input holds. Ordered categories are fed as text, like any others."""
    return KINDS["cat" if profile.ordered_levels else profile.kind]


def takes_text(profile: Profile) -> bool:
    return profile.style is None or bool(profile.ordered_levels)


def input_names(schema: Schema) -> dict[str, str]:
    """Map each column's name to its input's. They are equal, but ONNX allows no empty name."""
    names = [profile.name for profile in schema.profiles]
    return {name: name or free_name("unnamed", names) for name in names}


def free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def arrays_for(schema: Schema, X: Any) -> dict[str, np.ndarray]:
    """Read new rows as `predict` does, and return an array of shape (n_rows,) for each input."""
    # The file fills in missing values itself.
    table = replace(schema, fills={}).read(X)
    arrays = {}
    for block in table.blocks:
        for index, column in enumerate(block.columns):
            values = block.values[:, index]
            if block.levels:
                # The code of a missing value is -1.
                arrays[column.name] = np.array([*block.levels[index], ""], object)[values]
            elif column.profile and column.profile.ordered_levels:
                ranks = np.nan_to_num(values, nan=MISSING).astype(int)
                arrays[column.name] = np.array([*column.profile.ordered_levels, ""], object)[ranks]
            else:
                arrays[column.name] = np.ascontiguousarray(_to_utc(values, column.profile), float)
    return {input_name: arrays[name] for name, input_name in input_names(schema).items()}


def tensors_for(schema: Schema) -> dict[str, onnx.Tensor]:
    """Start a graph, and return its input for each column's name."""
    graph = onnx.Graph()
    return {
        profile.name: onnx.Tensor.input(graph, object if takes_text(profile) else float)
        for profile in schema.profiles
    }


def read(schema: Schema, inputs: Mapping[str, Any], sample: Table) -> Table:
    """Turn the inputs into a table of tensors, with the same blocks as `sample`."""
    texts = {p.name: inputs[p.name] for p in schema.profiles if takes_text(p)}
    inputs = {**inputs, **_stripped(texts)}
    blocks = [
        _read_strings(schema, inputs, block)
        if block.levels
        else _read_numbers(schema, inputs, block)
        for block in sample.blocks
    ]
    return Table(tuple(blocks), UNKNOWN_ROWS)


def _stripped(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Strip all columns together, so that the file holds the operators for it only once."""
    if not columns:
        return {}
    cells: Any = np.column_stack(list(columns.values()))
    stripped = onnx.strip(cells.ravel()).reshape(-1, len(columns))
    return {name: stripped[:, index] for index, name in enumerate(columns)}


def _read_numbers(schema: Schema, inputs: Mapping[str, Any], block: Block) -> Block:
    profiles = [column.profile for column in block.columns if column.profile]
    columns = []
    for profile in profiles:
        values = inputs[profile.name]
        if profile.ordered_levels:
            values = _ranks(values, profile.ordered_levels)
        for code in profile.missing_codes:
            values = np.where(values == code, np.nan, values)
        columns.append(_to_local_time(values, profile))
    matrix = np.column_stack(columns)
    fills = np.array([schema.fills.get(profile.name, np.nan) for profile in profiles])
    bounded = np.clip(matrix, -LARGEST, LARGEST)
    return block._replace(values=np.where(np.isfinite(matrix), bounded, fills))


def _ranks(cells: Any, levels: tuple[str, ...]) -> Any:
    """Return each cell's position among ordered levels, and NaN for any other text."""
    known = codebook_of(levels).codes
    texts, ranks = np.array(list(known), object), np.array(list(known.values()), np.int64)
    codes = onnx.translate(cells, texts, ranks, MISSING)
    return np.where(codes == MISSING, np.nan, codes.astype(float))


def _read_strings(schema: Schema, inputs: Mapping[str, Any], block: Block) -> Block:
    codes, levels = zip(*(_encode(schema, c.name, inputs[c.name]) for c in block.columns))
    return block._replace(values=np.column_stack(codes).astype(np.int32), levels=levels)


def _encode(schema: Schema, name: str, cells: Any) -> tuple[Any, TracedLevels]:
    """Return a column's category codes, and its cells in the spelling of their levels."""
    codebook, fill = schema.codebooks[name], schema.fills.get(name)
    if not codebook.spells_levels:
        raise ValueError(
            f"The model comes from a file of format 1, which does not spell the categories of "
            f"{name!r}. Call refit(X, y) with its training rows, and then export it."
        )
    unseen = len(codebook.levels)
    texts = np.array(list(codebook.codes), object)
    codes = onnx.translate(cells, texts, np.array(list(codebook.codes.values()), np.int64), unseen)
    # The last two entries are for unseen levels and for missing values.
    spellings = np.array([*codebook.levels, "", fill or ""], object)
    cells = np.where(codes == unseen, cells, onnx.take(spellings, codes))
    if fill is not None:
        codes = np.where(codes == MISSING, int(codebook.read_one(None, fill)[0]), codes)
    return codes, TracedLevels(unseen, codebook.levels, cells)


def time_zone_of(profile: Profile | None) -> str:
    return getattr(profile.style, "zone", "UTC") if profile else "UTC"


def _to_local_time(seconds: Any, profile: Profile) -> Any:
    if time_zone_of(profile) == "UTC":
        return seconds
    changes, offsets = _zone_offsets(time_zone_of(profile))
    return seconds + onnx.take(offsets, np.searchsorted(changes, seconds, side="right"))


def _to_utc(seconds: np.ndarray, profile: Profile | None) -> np.ndarray:
    if time_zone_of(profile) == "UTC":
        return seconds
    changes, offsets = _zone_offsets(time_zone_of(profile))
    return seconds - offsets[np.searchsorted(changes + offsets[1:], seconds, side="right")]


@lru_cache(maxsize=16)
def _zone_offsets(zone: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the n moments at which a zone's offset changes, and its n + 1 offsets, in seconds."""

    def offsets_at(seconds: np.ndarray) -> np.ndarray:
        utc = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        local = utc.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        return (local - utc).total_seconds().to_numpy()

    # A zone tells its offset at any moment but not when that changes, so bisection finds out.
    daily = offsets_at(_MIDNIGHTS)
    days = np.flatnonzero(np.diff(daily))
    before, after = _MIDNIGHTS[days], _MIDNIGHTS[days + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        has_changed = offsets_at(middle) != daily[days]
        before, after = np.where(has_changed, before, middle), np.where(has_changed, middle, after)
    return after.astype(float), daily[np.append(0, days + 1)]
