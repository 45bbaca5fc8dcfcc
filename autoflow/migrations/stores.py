"""Compares a store of an earlier format with the search that is asked for, and upgrades it.

Today's reader may read a column otherwise than the release that made the store. That is no change
to the table, so the table is compared as the stored schema reads it. The search goes on with that
schema.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autoflow import downloads
from autoflow.components.base.step import digest
from autoflow.manager.profile import Profile
from autoflow.migrations.format1 import stores as format1
from autoflow.migrations.format1 import trust
from autoflow.search.storage.identity import differences
from autoflow.search.storage.store import Stored

_DESCRIBED = "placed by column_descriptions"


def read_format1(
    folder: Path, identity: dict[str, Any], classes: np.ndarray | None, trusted: bool
) -> Stored | None:
    if not downloads.are_allowed():
        raise ValueError(
            f"The store {folder} is of format 1, which is made of pickles, and an untrusted "
            "model named it. Load the model with trusted=True, or name another store."
        )
    with trust.only_if(trusted):
        old = format1.read_store(folder, classes)
    return old and Stored(identity, *old, format=1)


def differences_from(stored: Stored, asked: Stored, frame: pd.DataFrame) -> list[str]:
    """Name each thing that the store was made for, and that has changed."""
    found = _differences_in_table(stored, asked, frame)
    if stored.format == 1:
        found += [] if format1.is_same_space(stored.space, asked.space) else ["space"]
        made_for = {name: stored.identity[name] for name in format1.COMPARABLE}
        made_for |= {"time_column": None, "monotonic_cst": {}}
    else:
        made_for = dict(stored.identity)
        del made_for["table"], made_for["column groups"]
    # Its folds have no gap, so only one that the user asks for is a change.
    found += ["gap"] if asked.identity.get("gap") else []
    return found + differences(made_for, asked.identity)


def upgraded(stored: Stored, asked: Stored, frame: pd.DataFrame) -> Stored:
    """Return the stored search under the identity that this release gives it."""
    space = format1.with_levels_spelled(stored.space, frame) if stored.format == 1 else stored.space
    return replace(stored, identity=asked.identity, space=space)


def _differences_in_table(stored: Stored, asked: Stored, frame: pd.DataFrame) -> list[str]:
    then, now = ({p.name: p for p in each.space._schema.profiles} for each in (stored, asked))
    # An id that is set aside today was a feature then, and stays one in this search.
    now |= {name: then[name] for name in asked.identity.get("ids", ()) if name in then}
    changed = sorted(then.keys() ^ now.keys()) or [
        name
        for name, found in sorted(_column_digests(stored, frame))
        if found != stored.identity["table"].get(name)
    ]
    if changed:
        return [f"table (columns {changed[:5]})"]
    moved = [name for name in sorted(then) if _was_moved_by_the_user(then[name], now[name])]
    return [f"column groups (columns {moved[:5]})"] if moved else []


def _was_moved_by_the_user(then: Profile, now: Profile) -> bool:
    is_described = _DESCRIBED in (then.reason, now.reason)
    is_read_alike = (then.kind, then.missing) == (now.kind, now.missing)
    return then.group != now.group and (is_described or is_read_alike)


def _column_digests(stored: Stored, frame: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for block in stored.space._schema.read(frame, training=stored.format > 1).blocks:
        for at, column in enumerate(block.columns):
            values = np.nan_to_num(block.values[:, at], nan=np.inf)
            levels = list(block.levels[at]) if block.levels else []
            yield column.name, digest(values.tobytes(), levels)
