"""Completes a problem's `Validation` with what the table shows: ids, an entity, and the gap."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoflow.diagnostics.structure import names
from autoflow.diagnostics.structure.entities import Entity, KeyColumn, find_entity
from autoflow.diagnostics.structure.overlap import estimate_gap
from autoflow.diagnostics.structure.series import Series, find_series
from autoflow.hdl.hdl_constructor import HDL_Constructor, parse_space
from autoflow.manager.cells import to_numbers
from autoflow.manager.codebook import factorize
from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import locate
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.problem import Problem
from autoflow.manager.profile import Profile
from autoflow.task.target import Target
from autoflow.task.validation import NEW_ENTITY_SHARE
from autoflow.training.params import EstimatorParams

_FEWEST_ROWS = 60
_MOST_KEY_COLUMNS = 100
_MOST_KEY_CELLS = 20_000_000
_FEWEST_DATES = 4
# An id with more distinct values for each row than this names rows, and no entities.
_ROW_ID_SHARE = 0.9
_TELLING_CORRELATION = 0.3

# Each column's profile, and its position in the frame.
_Columns = Sequence[tuple[Profile, int]]
# A target, and a mask of the rows that have a value of it.
KnownTarget = tuple[Target, np.ndarray]


@dataclass(frozen=True, eq=False)
class Structure:
    """How the rows of the training table depend on each other."""

    entity: Entity | None = None
    series: Series | None = None
    # Without a time column: the column along which later rows are scored.
    date_column: Hashable = None
    # Whether an entity's outcomes overlap from date to date, though no time column was named.
    has_unnamed_overlap: bool = False
    # The entity's label if the steps are to train as if some of its values were new, or else None.
    hidden_entity: Hashable = None


def with_structure(
    problem: Problem, profiles: Sequence[Profile], others: Sequence[KnownTarget] = ()
) -> tuple[Problem, Structure]:
    """Return the problem, whose validation now knows the entity and the gap, and what was found.

    `others` are further targets that share its folds. The one that needs the most care decides.
    """
    frame, target = problem.frame, problem.target
    validation = target.validation
    if validation.backtests:
        return problem, Structure()
    if len(frame) < _FEWEST_ROWS:
        validation = replace(validation, gap=problem.gap or 0.0)
        return replace(problem, target=replace(target, validation=validation)), Structure()
    used = {problem.target_name, problem.time_column, *problem.named.values()}
    places = locate(frame, [profile.label for profile in profiles])
    columns = [
        (profile, at)
        for profile, at in zip(profiles, places)
        if at is not None and profile.label not in used
    ]
    date_column, dates = (None, None) if target.times is not None else _dates(frame, columns)
    times = dates if target.times is None else target.times
    keys = [key for key in _key_columns(frame, columns) if key.label != date_column]
    targets, entity = [(target, np.ones(len(frame), bool)), *others], None
    if validation.groups is None:
        found = filter(None, (find_entity(keys, own, times, known) for own, known in targets))
        entity = max(found, key=lambda own: (own.is_small, own.correlation), default=None)
    codes = entity.codes if entity else validation.groups
    is_small = entity is not None and entity.is_small
    if dates is not None and _is_number(date_column, profiles):
        # A month's or a year's number orders the rows only if it counts an entity's periods.
        counts_periods = (is_small or entity is None) and _is_once_each(codes, dates)
        if not counts_periods:
            date_column = dates = times = None
    series = None if times is None else find_series(keys, times, codes)
    gap = problem.gap
    if gap is None and series and times is not None:
        # The latest fold must be left some rows to train on.
        longest = np.quantile(times, 0.7, method="lower") - times.min()
        gap = min(max(estimate_gap(series.among(known), own) for own, known in targets), longest)
    has_unnamed_overlap = is_small and target.times is None and bool(gap)
    new_share = 0.0
    if has_unnamed_overlap:
        new_share = 1.0
    elif entity and is_small and _needs_new_ones(entity, is_dated=times is not None):
        new_share = NEW_ENTITY_SHARE
    validation = replace(
        validation,
        gap=float(gap or 0),
        entities=entity.codes if entity else None,
        new_share=new_share,
        dates=dates,
    )
    problem = replace(problem, target=replace(target, validation=validation))
    hidden = entity.label if entity and new_share else None
    return problem, Structure(entity, series, date_column, has_unnamed_overlap, hidden)


def with_ids_reread(
    problem: Problem, manager: DataManager, structure: Structure, params: EstimatorParams
) -> tuple[Problem, DataManager]:
    """Return a manager that reads no id as a quantity, and the problem, which names those ids.

    A column is left as it is if the user described it, constrained it, or named it in the space.
    So is an id of repeating numbers under a space that has no edge for categories.
    """
    entity_labels = [structure.entity.label] if structure.entity else []
    ids = [
        profile
        for profile in manager._profiles
        if profile.group and profile.kind == "num" and profile.whole
        if profile.label in entity_labels or names.is_id_name(profile.label)
    ]
    if not ids:
        return problem, manager
    description = HDL_Constructor(params.space)._description()
    tails = {tail for edge in parse_space(description).edges for tail in edge.tails}
    named = set(re.findall(r"\w+", repr([*description.values(), params.monotonic])))
    described = {label for labels in problem.descriptions.values() for label in labels}
    categories: dict[Hashable, str] = {}
    set_aside: dict[Hashable, str] = {}
    for profile in ids:
        label = profile.label
        if label in described or named >= set(re.findall(r"\w+", str(label))):
            continue
        if profile.cardinality > _ROW_ID_SHARE * (profile.rows - profile.missing):
            set_aside[label] = "a row id (by its name, and nearly all distinct)"
        elif profile.cardinality > 2 and ("cat_nan" if profile.missing else "cat") in tails:
            categories[label] = "an id, so its numbers are read as categories"
    reread = tuple(p.name for p in manager._profiles if p.label in categories | set_aside)
    manager = manager._with_ids(problem.frame, categories, set_aside)
    return replace(problem, reread_ids=reread), manager


def _dates(frame: pd.DataFrame, columns: _Columns) -> tuple[Hashable, np.ndarray | None]:
    """Return the first column of dates that may order the rows, or else of numbered periods."""
    for profile, at in sorted(columns, key=lambda column: column[0].kind != "date"):
        is_period = profile.kind == "num" and profile.whole and names.is_period_name(profile.label)
        is_date = profile.kind == "date" and not names.is_birth_name(profile.label)
        if (is_date or is_period) and profile.style and profile.cardinality >= _FEWEST_DATES:
            times = to_numbers(frame.iloc[:, at], profile.style)[0]
            if not np.isnan(times).any() and len(np.unique(times)) >= _FEWEST_DATES:
                return profile.label, times
    return None, None


def _needs_new_ones(entity: Entity, is_dated: bool) -> bool:
    """Return whether to train and to score as if some entities were new.

    That costs a little on known entities. It is needless if an undated entity tells little of the
    target, or if so many have a single row that shuffled folds meet enough new ones.
    """
    alone = np.count_nonzero(np.bincount(entity.codes) == 1)
    if alone >= NEW_ENTITY_SHARE * len(entity.codes):
        return False
    return is_dated or entity.correlation >= _TELLING_CORRELATION


def _is_once_each(codes: np.ndarray | None, periods: np.ndarray) -> bool:
    return codes is not None and not pd.MultiIndex.from_arrays([codes, periods]).has_duplicates


def _is_number(label: Hashable, profiles: Sequence[Profile]) -> bool:
    return any(profile.label == label and profile.kind == "num" for profile in profiles)


def _key_columns(frame: pd.DataFrame, columns: _Columns) -> Iterator[KeyColumn]:
    """Yield the columns of categories or whole numbers that repeat. Named ids come first."""

    dtypes = frame.dtypes.tolist()

    def is_key(profile: Profile, at: int) -> bool:
        is_unread = profile.kind in ("id", "ignore") and dtypes[at].kind != "M"
        is_coded = is_unread or profile.kind == "cat" or (profile.kind == "num" and profile.whole)
        return is_coded and 1 < profile.cardinality <= _ROW_ID_SHARE * profile.rows

    def priority(column: tuple[Profile, int]) -> tuple[bool, bool]:
        label, kind = column[0].label, column[0].kind
        is_named = kind == "id" or names.is_id_name(label) or names.is_entity_name(label)
        return not is_named, kind == "num"

    most = int(np.clip(_MOST_KEY_CELLS // len(frame), 5, _MOST_KEY_COLUMNS))
    for profile, at in sorted((c for c in columns if is_key(*c)), key=priority)[:most]:
        cells = frame.iloc[:, at]
        is_described = profile.kind == "id"
        if profile.style is None and cells.dtype.kind not in "iuf":
            yield KeyColumn(profile.label, factorize(cells)[0], None, is_described)
            continue
        values = to_numbers(cells, profile.style or NumberStyle())[0]
        codes, numbers = pd.factorize(values, sort=True)
        if len(numbers) > 1 and (is_described or not (numbers % 1).any()):
            yield KeyColumn(profile.label, codes, numbers, is_described)
