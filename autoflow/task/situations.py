"""The situations that a model may meet, and which validated rows stand for each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autoflow.task.splits import forward_folds
from autoflow.task.target import Target
from autoflow.task.validation import Split, Validation, drawn_clusters

LIKE_THESE = "rows like these"
NEW_ENTITY = "new entity"
LATER = "later rows"

# A second situation is scored only on at least this many rows, and this share of the folds' rows.
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.03
_HELD_OUT_SHARE = 0.25


def situations_in(validation: Validation, splits: Sequence[Split]) -> dict[str, np.ndarray]:
    """Return a mask for each situation that these folds score.

    The masks are over the folds' validation rows, one fold after another.
    """
    rows = np.concatenate([valid for _, valid in splits])
    usual = LIKE_THESE if validation.times is None else LATER
    codes = validation.entities if validation.groups is None else validation.groups
    if codes is None:
        return {usual: np.ones(len(rows), bool)}
    is_new = are_new(codes, splits)
    if is_new.all():
        return {NEW_ENTITY: is_new}
    # Later rows bring new entities by themselves. Shuffled rows do so only as entities of one row.
    is_usual = ~is_new | (validation.times is not None) | (np.bincount(codes)[codes[rows]] == 1)
    masks = {usual: is_usual, NEW_ENTITY: is_new}
    enough = max(_FEWEST_ROWS, _LEAST_SHARE * len(rows))
    found = {name: mask for name, mask in masks.items() if mask.sum() >= enough}
    return found or {usual: np.ones(len(rows), bool)}


def are_new(codes: np.ndarray, splits: Sequence[Split]) -> np.ndarray:
    """Return, for each validation row of each fold, whether its fold trains on none of its code."""
    return np.concatenate([~np.isin(codes[valid], codes[train]) for train, valid in splits])


def extra_folds(target: Target, splits: Sequence[Split], seed: int) -> dict[str, Split]:
    """Return one fold for each situation that the table allows and the search's `splits` lack."""
    validation, random = target.validation, np.random.default_rng(seed).spawn(2)[1]
    scored, rows = situations_in(validation, splits), np.arange(len(target.values))
    entities = validation.entities if validation.groups is None else None
    folds: dict[str, Split] = {}
    if entities is not None and validation.times is None and LIKE_THESE not in scored:
        held = random.random(len(rows)) < _HELD_OUT_SHARE
        folds[LIKE_THESE] = rows[~held], rows[held]
    if entities is not None and NEW_ENTITY not in scored:
        held = drawn_clusters(entities, target.values, _HELD_OUT_SHARE, random)
        train, valid = (rows, rows) if validation.times is None else splits[0]
        folds[NEW_ENTITY] = train[~held[train]], valid[held[valid]]
    times = validation.dates if validation.times is None else validation.times
    if times is not None and LATER not in scored:
        folds[LATER] = forward_folds(Validation(times, validation.gap), 1, seed)[0]
    return {name: fold for name, fold in folds.items() if min(map(len, fold)) >= _FEWEST_ROWS}
