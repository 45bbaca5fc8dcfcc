"""Compares new rows with the summary of the training table, column by column.

A change counts only if it is both large and too unlikely to be chance. So a small batch raises no
alarm by luck, and a huge one none over a trifle.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics import wording
from autoflow.diagnostics.columns import columns_of, labels_of
from autoflow.diagnostics.drift.summary import Levels, Numbers, Summary, lengths_of
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, Block, Table

# The chance of flagging any column of a batch that is drawn like the training rows, for each test.
SIGNIFICANCE = 5e-4
MIN_ROWS = 5
# The share of rows that a change must touch: if it moves them among known values, and if it brings
# what the model has hardly seen.
_LARGE_SHIFT = 0.1
_LARGE_NOVELTY = 0.05


class Change(NamedTuple):
    # The share of rows that would have to differ to undo it.
    size: float
    large_from: float
    # How likely so large a change is by chance.
    chance: float
    why: str


def drift(summary: Summary, table: Table) -> pd.DataFrame:
    """`table` must be read with its gaps left as they are."""
    if not table.rows:
        raise ValueError("drift needs rows to compare, and the table has none.")
    by_chance = SIGNIFICANCE / max(1, len(table.columns))
    verdicts = []
    for profile, block, at in columns_of(table):
        changes = list(_changes(summary, profile, block, at))
        verdict = _verdict(changes, by_chance if table.rows >= MIN_ROWS else -1)
        if profile.name == summary.time_column and not verdict[0]:
            verdict = False, 0.0, "the time column, whose values are expected to move on"
        verdicts.append(verdict)
    found = pd.DataFrame(verdicts, labels_of(table), ["drifted", "size", "why"])
    found = found.astype({"drifted": bool, "size": float})
    return found.sort_values(["drifted", "size"], ascending=False, kind="stable")


def _verdict(changes: list[Change], by_chance: float) -> tuple[bool, float, str]:
    changes = sorted(changes, key=lambda change: -change.size)
    large = [change for change in changes if change.size >= change.large_from]
    if sure := [change for change in large if change.chance <= by_chance]:
        return True, sure[0].size, "; ".join(change.why for change in sure)
    why = "too few rows to tell a change from chance" if large else "like the training rows"
    return False, changes[0].size, why


def _changes(summary: Summary, profile: Profile, block: Block, at: int) -> Iterator[Change]:
    before = summary.columns[profile.name]
    if isinstance(before, Levels):
        cells = block.values[:, at]
        present = cells[cells != MISSING]
    else:
        cells = lengths_of(block, at) if block.levels else block.values[:, at]
        present = np.sort(cells[~np.isnan(cells)])
    yield _of_gaps(before, len(cells) - len(present), len(cells), summary.rows)
    if not len(present) or not before.count or profile.name == summary.time_column:
        return
    if isinstance(before, Levels):
        yield from _of_levels(before, present, block.levels[at])
    else:
        yield _of_distribution(before, present, profile.kind)
        if profile.kind != "text":
            yield _of_range(before, present, profile.kind)


def _of_gaps(before: Numbers | Levels, gaps: int, rows: int, rows_before: int) -> Change:
    counted = round(before.count / (1 - before.gaps)) if before.gaps < 1 else rows_before
    now = gaps / rows
    # A column that was mostly gaps has lost all it had, if it is all gaps now.
    size = 1.0 if now == 1 and before.count else abs(now - before.gaps)
    return Change(
        size,
        _LARGE_SHIFT if before.gaps else _LARGE_NOVELTY,
        rate_p_value(gaps, rows, counted - before.count, counted),
        f"missing in {wording.share(now)} of rows, against {wording.share(before.gaps)} at fit",
    )


def _of_distribution(before: Numbers, ordered: np.ndarray, kind: str) -> Change:
    """Kolmogorov and Smirnov's distance, at the quantiles that were kept."""
    up_to = ordered.searchsorted(before.edges, "right") / len(ordered)
    excess = up_to - before.shares_up_to
    below = ordered.searchsorted(before.edges[0]) / len(ordered)
    at = int(np.abs(excess).argmax())
    size = max(abs(excess[at]), below)
    count = len(ordered) * before.count / (len(ordered) + before.count)
    is_lower = below >= size or excess[at] > 0
    words = {"date": ("later", "earlier"), "text": ("longer", "shorter")}
    direction = words.get(kind, ("higher", "lower"))[int(is_lower)]
    now, then = (wording.number(m, kind) for m in (ordered[(len(ordered) - 1) // 2], before.median))
    if min(excess.max(), -excess.min()) > size / 2:
        direction, outer = "spread differently", [0.1, 0.9]
        ends = np.quantile(ordered, outer), before.quantile(np.array(outer))
        now, then = (" to ".join(wording.number(end, kind) for end in pair) for pair in ends)
        detail = f"the middle 80% span {now}, against {then} at fit"
    elif now != then:
        median = "median length" if kind == "text" else "median"
        detail = f"the {median} is {now}, against {then} at fit"
    else:
        detail = (
            f"{wording.share(1 - up_to[at])} are above {wording.number(before.edges[at], kind)}, "
            f"against {wording.share(1 - before.shares_up_to[at])} at fit"
        )
    subject = "texts" if kind == "text" else "values"
    chance = 2 * math.exp(-2 * count * size**2)
    return Change(float(size), _LARGE_SHIFT, chance, f"{subject} are {direction}: {detail}")


def _of_range(before: Numbers, ordered: np.ndarray, kind: str) -> Change:
    low, high = before.edges[0], before.edges[-1]
    outside = int(((ordered < low) | (ordered > high)).sum())
    size = outside / len(ordered)
    return Change(
        size,
        _LARGE_NOVELTY,
        # The two ends were outside the range of the other training rows.
        rate_p_value(outside, len(ordered), min(2, before.count), before.count),
        f"{wording.share(size)} of values are outside the training range, "
        f"{wording.number(low, kind)} to {wording.number(high, kind)}",
    )


def _of_levels(before: Levels, codes: np.ndarray, texts: np.ndarray) -> Iterator[Change]:
    counts, rows = np.bincount(codes, minlength=len(texts)), len(codes)
    unseen = int(counts[before.known :].sum())
    if unseen / rows > before.novelty:
        example = texts[before.known + counts[before.known :].argmax()]
        expected = f"; {wording.share(before.novelty)} would be usual" if before.novelty else ""
        yield Change(
            unseen / rows - before.novelty,
            _LARGE_NOVELTY,
            rate_p_value(unseen, rows, round(before.novelty * before.count), before.count),
            f"{wording.share(unseen / rows)} of values are unseen categories, such as "
            f"{wording.level(example)}{expected}",
        )
    if not before.levels:
        return
    count_of = {texts[code]: int(counts[code]) for code in np.flatnonzero(counts)}
    now, then = np.array([count_of.get(text, 0) for text in before.levels]), np.array(before.shares)
    moved = now / rows - then
    chances = _rate_p_values(now, rows, np.round(then * before.count), before.count)
    at = int(np.lexsort([-np.abs(moved), chances])[0])
    # Among many levels, chance alone moves much.
    noise = np.sqrt(2 / np.pi * then * (1 - then) * (1 / rows + 1 / before.count))
    yield Change(
        max(float((np.abs(moved) - noise).sum() + abs(moved.sum())) / 2, 0.0),
        _LARGE_SHIFT,
        float(chances[at]) * len(now),
        f"{wording.level(before.levels[at])} is {wording.share(now[at] / rows)} of values, "
        f"against {wording.share(then[at])} at fit",
    )


def rate_p_value(now: int, rows: int, before: int, rows_before: int) -> float:
    return float(_rate_p_values(np.array(now), rows, np.array(before), rows_before))


def _rate_p_values(now: np.ndarray, rows: int, before: np.ndarray, rows_before: int) -> np.ndarray:
    """Fisher's exact test of whether two counts come from one rate."""
    from scipy.stats import hypergeom

    shape = rows + rows_before, (now + before).astype(int), rows
    return 2 * np.minimum(hypergeom.cdf(now, *shape), hypergeom.sf(now - 1, *shape))
