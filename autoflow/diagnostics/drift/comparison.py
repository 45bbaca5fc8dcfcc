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

# For each test, the chance of flagging any column of a batch that is drawn like the training rows.
SIGNIFICANCE = 5e-4
MIN_ROWS = 5
# The share of rows that a change must touch to be large, if it moves them among known values...
_LARGE_SHIFT = 0.1
# ...and if it brings values that the model has hardly seen.
_LARGE_NOVELTY = 0.05


class Change(NamedTuple):
    """The result of one test of one column."""

    # The share of rows that would have to differ to undo it.
    size: float
    # The size from which it counts as large.
    min_large_size: float
    p_value: float
    why: str


def drift(summary: Summary, table: Table) -> pd.DataFrame:
    """Return a row for each column, the worst first. Missing values must not be filled in."""
    if not table.rows:
        raise ValueError("drift needs rows to compare, and the table has none.")
    max_p_value = SIGNIFICANCE / max(1, len(table.columns)) if table.rows >= MIN_ROWS else -1
    verdicts = []
    for profile, block, at in columns_of(table):
        has_drifted, size, why = _verdict(list(_changes(summary, profile, block, at)), max_p_value)
        if profile.name == summary.time_column and not has_drifted:
            size, why = 0.0, "the time column, whose values are expected to move on"
        verdicts.append((has_drifted, size, why))
    found = pd.DataFrame(verdicts, labels_of(table), ["drifted", "size", "why"])
    found = found.astype({"drifted": bool, "size": float})
    return found.sort_values(["drifted", "size"], ascending=False, kind="stable")


def _verdict(changes: list[Change], max_p_value: float) -> tuple[bool, float, str]:
    """Return whether a column has drifted, the size of its largest change, and the reason."""
    changes = sorted(changes, key=lambda change: -change.size)
    large = [change for change in changes if change.size >= change.min_large_size]
    if significant := [change for change in large if change.p_value <= max_p_value]:
        return True, significant[0].size, "; ".join(change.why for change in significant)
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
    yield _compare_missing(before, len(cells) - len(present), len(cells), summary.rows)
    if not len(present) or not before.count or profile.name == summary.time_column:
        return
    if isinstance(before, Levels):
        yield from _compare_levels(before, present, block.levels[at])
    else:
        yield _compare_distribution(before, present, profile)
        if profile.kind != "text":
            yield _compare_range(before, present, profile)


def _compare_missing(before: Numbers | Levels, missing: int, rows: int, rows_before: int) -> Change:
    # The summary may have been made from a sample of the training rows.
    sampled = round(before.count / (1 - before.gaps)) if before.gaps < 1 else rows_before
    now = missing / rows
    # A column that is wholly missing has lost all it had, even if it was mostly missing before.
    size = 1.0 if now == 1 and before.count else abs(now - before.gaps)
    return Change(
        size,
        _LARGE_SHIFT if before.gaps else _LARGE_NOVELTY,
        rate_p_value(missing, rows, sampled - before.count, sampled),
        f"missing in {wording.share(now)} of rows, against {wording.share(before.gaps)} at fit",
    )


def _compare_distribution(before: Numbers, ordered: np.ndarray, profile: Profile) -> Change:
    """Run the Kolmogorov-Smirnov test on sorted values, at the quantiles that the summary kept."""
    cdf = ordered.searchsorted(before.edges, "right") / len(ordered)
    excess = cdf - before.shares_up_to
    share_below_range = ordered.searchsorted(before.edges[0]) / len(ordered)
    widest = int(np.abs(excess).argmax())
    size = max(abs(excess[widest]), share_below_range)
    effective_rows = len(ordered) * before.count / (len(ordered) + before.count)
    p_value = 2 * math.exp(-2 * effective_rows * size**2)

    def shown(value: float) -> str:
        return wording.cell(value, profile)

    is_text = profile.kind == "text"
    words = {"date": ("later", "earlier"), "text": ("longer", "shorter")}
    higher, lower = words.get(profile.kind, ("higher", "lower"))
    direction = lower if share_below_range >= size or excess[widest] > 0 else higher
    now, then = shown(ordered[(len(ordered) - 1) // 2]), shown(before.median)
    if min(excess.max(), -excess.min()) > size / 2:
        direction, deciles = "spread differently", np.array([0.1, 0.9])
        now = " to ".join(map(shown, np.quantile(ordered, deciles)))
        then = " to ".join(map(shown, before.quantile(deciles)))
        detail = f"the middle 80% span {now}, against {then} at fit"
    elif now != then:
        detail = f"the {'median length' if is_text else 'median'} is {now}, against {then} at fit"
    else:
        detail = (
            f"{wording.share(1 - cdf[widest])} are above {shown(before.edges[widest])}, "
            f"against {wording.share(1 - before.shares_up_to[widest])} at fit"
        )
    subject = "texts" if is_text else "values"
    return Change(float(size), _LARGE_SHIFT, p_value, f"{subject} are {direction}: {detail}")


def _compare_range(before: Numbers, ordered: np.ndarray, profile: Profile) -> Change:
    low, high = before.edges[0], before.edges[-1]
    outside = int(((ordered < low) | (ordered > high)).sum())
    size = outside / len(ordered)
    return Change(
        size,
        _LARGE_NOVELTY,
        # At fit, the two extremes were each outside the range of the other rows.
        rate_p_value(outside, len(ordered), min(2, before.count), before.count),
        f"{wording.share(size)} of values are outside the training range, "
        f"{wording.cell(low, profile)} to {wording.cell(high, profile)}",
    )


def _compare_levels(before: Levels, codes: np.ndarray, texts: np.ndarray) -> Iterator[Change]:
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
    p_values = _rate_p_values(now, rows, np.round(then * before.count), before.count)
    at = int(np.lexsort([-np.abs(moved), p_values])[0])
    # Among many levels chance alone moves a large share, so its expected part is taken off.
    noise = np.sqrt(2 / np.pi * then * (1 - then) * (1 / rows + 1 / before.count))
    yield Change(
        max(float((np.abs(moved) - noise).sum() + abs(moved.sum())) / 2, 0.0),
        _LARGE_SHIFT,
        float(p_values[at]) * len(now),
        f"{wording.level(before.levels[at])} is {wording.share(now[at] / rows)} of values, "
        f"against {wording.share(then[at])} at fit",
    )


def rate_p_value(now: int, rows: int, before: int, rows_before: int) -> float:
    return float(_rate_p_values(np.array(now), rows, np.array(before), rows_before))


def _rate_p_values(now: np.ndarray, rows: int, before: np.ndarray, rows_before: int) -> np.ndarray:
    """Return the two-sided p-values of Fisher's exact test that two counts have one rate."""
    from scipy.stats import hypergeom

    shape = rows + rows_before, (now + before).astype(int), rows
    return 2 * np.minimum(hypergeom.cdf(now, *shape), hypergeom.sf(now - 1, *shape))
