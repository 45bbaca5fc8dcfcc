"""Derive the portfolio from a record of the candidates.

    python benchmarks/record.py TABLES
    python benchmarks/derive_portfolio.py TABLES

Workflows are taken one at a time, each the one that most lowers the ensembles' error for its time.
One that gains nothing is left out.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from record import (
    HERE,
    RIVALS_ON_LATER_ROWS,
    RecordedTable,
    candidates,
    common_arguments,
    folders,
    for_later_rows,
)
from scipy.optimize import lsq_linear
from scipy.stats import sem

from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import greedy, select
from autoflow.manager.target import read_target_as
from autoflow.search.policy import portfolio
from autoflow.search.policy.portfolio import Entry
from autoflow.search.policy.rules import Rules

# On average, a workflow must gain as much as a trial must if it is not to be pruned. Or it must
# gain much on one table, which has to be large, so that chance does not explain it.
MIN_GAIN, MIN_GAIN_ON_BEST_TABLE = Rules().min_gain, 0.01
# These bound what one table counts for.
GAIN_BOUNDS = -0.02, 0.05
# A workflow's time counts against it once it nears this share of a minute on two cores.
PATIENCE_SECONDS = 8
WEIGHTS_TO_TRY = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.75, 1], np.float32)[:, None]
# A gain is a mean over so many draws of a share of the first picks.
DRAWS, RIVALS, SHARE_FINISHED = 8, 22, 0.6
# The bags of one selection would be noisier than the gains that it is to show.
SEEDS = range(4)
TEXT_STEPS = ("encode.ngrams", "encode.sentence")
RELATED = HERE / "portfolio_related.yaml"

Written = list[dict[str, Any]]


class RecordedRuns:
    """What the record says of the candidates on one table."""

    def __init__(self, table: RecordedTable, written: Sequence[dict[str, Any]]) -> None:
        self.table = table
        self.trials = [table.trial_of(Entry.of(one)) for one in written]
        self.runs = [table.read(trial) for trial in self.trials]
        rows = np.concatenate([cut.valid for cut in table.cuts])
        self.on_folds = Objective(table.target.take(rows))
        self.on_held = Objective(read_target_as(table.held[table.label], table.target.classes))
        self._columns = {
            at: (self.on_folds.column(run.predicted), self.on_held.column(run.held))
            for at, run in enumerate(self.runs)
            if run
        }
        self._gains: dict[frozenset[int], np.ndarray] = {}

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        """What each candidate adds to a blend of `chosen`; NaN where it is nothing new.

        Its weight is found on the folds and judged on the held rows, and the other way round.
        A weight that is found on few rows is poor, so that way counts for less.
        """
        key = frozenset(at for at in chosen if at in self._columns)
        if key not in self._gains:
            self._gains[key] = self._added_to(sorted(key))
        return self._gains[key]

    def loss_without(self, at: int) -> float:
        """By what share the ensemble of all candidates does worse on the held rows without one."""
        others = [other for other in self._columns if other != at]
        return float(np.log(self._held_loss(others) / self._held_loss_of_all))

    @cached_property
    def _held_loss_of_all(self) -> float:
        return self._held_loss(list(self._columns))

    def _held_loss(self, chosen: list[int]) -> float:
        folds, held = (np.array([self._columns[at][side] for at in chosen]) for side in (0, 1))
        prices = np.zeros(len(chosen))
        weights = [select(folds, self.on_folds, len(chosen), prices, seed) for seed in SEEDS]
        return float(self.on_held(np.array(weights, np.float32) @ held).mean())

    def _added_to(self, chosen: list[int]) -> np.ndarray:
        sides = [np.array([self._columns[at][side] for at in chosen]) for side in (0, 1)]
        weights = greedy(sides[0], self.on_folds).astype(np.float32)
        blends, gains = [weights @ side for side in sides], np.full(len(self.runs), np.nan)
        known = {self.trials[at].key for at in chosen}
        for at, columns in self._columns.items():
            if self.trials[at].key not in known:
                folds, held = (
                    np.log(objective(blend + WEIGHTS_TO_TRY * (column - blend)) + 1e-4)
                    for objective, blend, column in zip(
                        (self.on_folds, self.on_held), blends, columns
                    )
                )
                both = held[0] - held[folds.argmin()], folds[0] - folds[held.argmin()]
                gains[at] = np.average(both, weights=[len(column) for column in columns])
        return gains


def derive(tables: Sequence[RecordedTable], written: Written) -> tuple[Written, Written]:
    """Return the portfolio, and the candidates that are left out because they gain nothing."""
    shuffled = [table for table in tables if not table.time_column]
    dated = [table for table in tables if table.time_column]
    usual = _ranked(shuffled, [one for one in written if not one.get("dated")], 1)
    later = _ranked(dated, for_later_rows(written), RIVALS_ON_LATER_ROWS) if dated else []
    entries = [usual[0], *later[RIVALS_ON_LATER_ROWS:], *usual[1:]]
    kept = [one for one in entries if one["gains"]]
    # Where there is text, its quick linear model goes first: boosting may be slow and poor.
    first = next((one for one in kept if one.get("needs") == "encode.ngrams"), usual[0])
    kept = [first, *(one for one in kept if one is not first)]
    return kept + _for_related_tables(usual), [one for one in entries if one not in kept]


def _ranked(recorded: Sequence[RecordedTable], written: Written, given: int) -> Written:
    """Return the candidates in order, with gains and costs. The first `given` stay in front."""
    tables = [RecordedRuns(table, written) for table in recorded]
    seconds = np.array([[run.seconds if run else np.nan for run in t.runs] for t in tables])
    learners = [Entry.of(one).learner for one in written]
    entries, order = [], _in_order(tables, seconds, given)
    for place, at in enumerate(order):
        alike = [other for other, learner in enumerate(learners) if learner == learners[at]]
        if written[at].get("dated"):
            gains = _as_a_hedge(tables, at)
        else:
            gains = _expected(written[at], _usual_gains(tables, order, place), tables)
        cost = _cost(seconds[:, at], seconds[:, alike], tables)
        entries.append(written[at] | {"gains": gains, "cost": cost})
    return entries


def _in_order(tables: Sequence[RecordedRuns], seconds: np.ndarray, given: int) -> list[int]:
    picks = list(range(given))
    left = [at for at in range(given, seconds.shape[1]) if not np.isnan(seconds[:, at]).all()]
    while left:
        gains = np.array([table.gains(picks) for table in tables])
        # The root keeps one table's large gain from outvoting small gains on all the others.
        votes = np.sign(gains) * (np.sqrt(np.abs(gains) + 0.002) - np.sqrt(0.002))
        votes /= 1 + 5 * seconds / PATIENCE_SECONDS
        means = np.nansum(votes, axis=0) / (np.isfinite(votes).sum(axis=0) + 2)
        picks.append(max(left, key=means.__getitem__))
        left.remove(picks[-1])
    return picks


def _usual_gains(tables: Sequence[RecordedRuns], order: list[int], place: int) -> np.ndarray:
    """On each table, beside some of the earlier picks: a search seldom finishes them all."""
    if not place:
        # The first has nothing to be compared with. It is the anchor, and gains what the next do.
        return np.full(len(tables), 0.05)
    drawn = np.random.default_rng(0).random((DRAWS, RIVALS)) < SHARE_FINISHED
    bases = [[order[0], *itertools.compress(order[1:place], kept)] for kept in drawn]
    gains = np.ma.masked_invalid([[t.gains(base)[order[place]] for t in tables] for base in bases])
    return gains.mean(axis=0).filled(np.nan)


def _as_a_hedge(tables: Sequence[RecordedRuns], at: int) -> list[float]:
    """Return the gains of a candidate for later rows, or none if it clearly gains nothing.

    A few periods tell a best weight poorly, so it is judged within the real, bagged selection.
    Chance still outweighs most such gains, and a missing hedge costs more than a spare one.
    """
    gains = np.array([table.loss_without(at) for table in tables])
    is_idle = gains.mean() + 2 * sem(gains) < MIN_GAIN
    return [] if is_idle else [round(float(gains.max()), 5)] * 2


def _expected(
    candidate: dict[str, Any], gains: np.ndarray, tables: Sequence[RecordedRuns]
) -> list[float]:
    """Return its gains on small and on large tables, or none if it has not earned a place."""
    large = np.array([t.table.shape.rows > portfolio.LARGE_ROWS for t in tables])
    best = round(float(np.nanmax(gains[large], initial=0)), 5)
    if candidate.get("many_levels") or candidate.get("needs") in TEXT_STEPS:
        # Crosses and text count for much or for nothing, which a mean would hide.
        return [best, best] if best >= MIN_GAIN_ON_BEST_TABLE else []
    # Both means lean on the overall mean.
    gains, known = np.clip(gains, *GAIN_BOUNDS), ~np.isnan(gains)
    overall = gains[known].mean() if known.any() else 0
    means = [
        (gains[known & side].sum() + 4 * overall) / ((known & side).sum() + 4)
        for side in (~large, large)
    ]
    if max(means) < MIN_GAIN and best < MIN_GAIN_ON_BEST_TABLE:
        return []
    return [round(max(float(mean), MIN_GAIN), 5) for mean in means]


def _cost(own: np.ndarray, alike: np.ndarray, tables: Sequence[RecordedRuns]) -> list[float]:
    """Slopes from all the candidates with its learner, and its own intercept."""
    terms = np.array([t.table.shape.terms() for t in tables])
    logs = np.log(alike[:, ~np.isnan(alike).all(axis=0)])
    logs -= np.nanmean(logs, axis=0)
    known = ~np.isnan(logs).all(axis=1)
    # The tables cannot fix five slopes well, so each is drawn toward 0.7.
    pull = 0.5 * np.eye(terms.shape[1])[1:]
    usual = np.append(np.nanmean(logs[known], axis=1), 0.7 * pull.sum(axis=1))
    bounds = [-np.inf] + [0] * len(pull), np.inf
    slopes = lsq_linear(np.vstack([terms[known], pull]), usual, bounds).x[1:]
    return np.round([np.nanmean(np.log(own) - terms[:, 1:] @ slopes), *slopes], 3).tolist()


def _for_related_tables(entries: Written) -> Written:
    """Their gains are assigned. Each costs half as much again as the first with its learner."""
    related = []
    for place, one in enumerate(candidates(RELATED)):
        cost = next(e["cost"] for e in entries if Entry.of(e).learner == Entry.of(one).learner)
        gain = round(0.3 / (1 + place), 5)
        related.append(one | {"gains": [gain, gain], "cost": [round(cost[0] + 0.4, 3), *cost[1:]]})
    return related


def main() -> None:
    options = common_arguments(__doc__).parse_args()
    tables = [RecordedTable(f, options.record) for f in folders(options.tables, options.only)]
    entries, left_out = derive(tables, candidates(options.candidates))
    portfolio.PATH.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")
    for entry in entries:
        print(entry["gains"], entry["workflow"])
    for entry in left_out:
        print("Left out:", entry["workflow"])


if __name__ == "__main__":
    main()
