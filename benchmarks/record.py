"""Record what each candidate predicts, and how long it takes, on a folder of tables.

    python benchmarks/record.py TABLES

Only training rows are read. Some are held out, to judge an ensemble that was chosen on the folds
of the others. Each run is a file in --record, so only new candidates cost time the next time.

A table that dated_tables.yaml names is recorded a second time, as NAME@later: with its time column,
forward folds, and its latest rows held out. None of those tables grows steadily, so one with a
numeric target is also recorded as NAME@growing, with made-up growth of 50% over its history.
made_up_tables.py adds a table of ids that matter in pairs, and 18 of booms and slumps.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import made_up_tables
import numpy as np
import pandas as pd
import yaml
from hold_out import HELD_SHARE
from threadpoolctl import threadpool_limits

from autoflow import AutoFlowClassifier, AutoFlowRegressor, HDL_Constructor, read_table
from autoflow.components.base.step import digest
from autoflow.components.text import embedding_cache
from autoflow.manager.problem import FitArguments, Problem
from autoflow.search.evaluation.fold_task import Failure, FoldTask, SharedData, sendable
from autoflow.search.evaluation.folds import plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.policy.portfolio import Entry, Shape
from autoflow.search.policy.proposal import PORTFOLIO, walk
from autoflow.search.trial import Trial
from autoflow.training.fitting import read_columns
from autoflow.training.params import EstimatorParams
from autoflow.training.tasks import with_task
from hdl.writing import write_bytes

HERE = Path(__file__).parent
CANDIDATES = HERE / "portfolio_candidates.yaml"
RECORD = HERE / ".record"
TIME_COLUMNS = yaml.safe_load((HERE / "dated_tables.yaml").read_text(encoding="utf-8"))
IDS, SHOPS, SHOP_TABLES = "made_up_ids", "made_up_shops", 18
LATER, GROWING = "later", "growing"
# On later rows, the candidates for a time column are compared with this many of the first others.
RIVALS_ON_LATER_ROWS = 4
MOST_ROWS, MOST_HELD_ROWS = 14_000, 4_000
# Of five folds, only so many are run as validate on these rows; one, if they are expensive.
FOLDS, VALIDATED_ROWS, EXPENSIVE_CELLS = 5, 1_500, 500_000
FORWARD_FOLDS = 2
# What five minutes on two cores allow a fold.
MOST_FOLD_SECONDS = 15


@dataclass
class Run:
    """A workflow's folds. Times are one fold's; `shared` is paid once for all."""

    predicted: np.ndarray
    held: np.ndarray
    seconds: float
    shared: float
    predict_seconds: float
    one_row_seconds: float
    size: int


class RecordedTable:
    def __init__(self, folder: Path, record: Path) -> None:
        self.name, self._record = folder.name, record / folder.name
        plain, _, self._variant = self.name.partition("@")
        folder = folder.with_name(plain)
        self.time_column = TIME_COLUMNS.get(plain, made_up_tables.TIME) if self._variant else None
        if plain == IDS:
            about = {"task": "binary", "target": made_up_tables.TARGET}
            rows = made_up_tables.ids(MOST_ROWS + MOST_HELD_ROWS)
        elif plain == SHOPS:
            about = {"task": "regression", "target": made_up_tables.TARGET}
            rows = made_up_tables.shops(int(self._variant))
        else:
            about = json.loads((folder.parent / "tasks.json").read_text())[folder.name]
            rows = read_table(folder / "train.csv.gz").sample(frac=1, random_state=0)
        self.kind = "regression" if about["task"] == "regression" else "classification"
        kept = min(MOST_ROWS, round(len(rows) * (1 - HELD_SHARE)))
        self.frame, held = rows.iloc[:kept], rows.iloc[kept : kept + MOST_HELD_ROWS]
        self.label = about["target"]
        with warnings.catch_warnings(action="ignore"):
            if self.time_column:
                self.frame, held = self._earlier_and_later(pd.concat([self.frame, held]))
            params = EstimatorParams.of(self.estimator(), self.kind)
            problem, manager, _ = read_columns(self._problem(self.frame), params)
            problem, self.metric = with_task(problem, manager, params)
        self.target = problem.target
        self.space = HDL_Constructor().build(manager, self.target.task)
        known = self.target.classes
        self.held: pd.DataFrame = held if known is None else held[held[self.label].isin(known)]
        folds = FORWARD_FOLDS if self.time_column else FOLDS
        self.plan = plan_folds(folds, self.frame, self.target, None, 1, 0)
        self.cuts = cuts = self.plan.cuts
        self.shape = Shape.of(self.space._schema, self.target, len(cuts[0].train))
        is_expensive = self.shape.rows * self.shape.columns * self.shape.outputs > EXPENSIVE_CELLS
        if not self.time_column:
            self.cuts = cuts[: 1 if is_expensive else -(-VALIDATED_ROWS // len(cuts[0].valid))]

    def estimator(self, **settings: Any) -> Any:
        kind = AutoFlowRegressor if self.kind == "regression" else AutoFlowClassifier
        return kind(verbose=0, **settings)

    def _problem(self, frame: pd.DataFrame) -> Problem:
        return Problem.read(
            FitArguments(frame, self.label, time_column=self.time_column), self.kind
        )

    def _earlier_and_later(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        rows = rows.dropna(subset=self.time_column)
        times = self._problem(rows).target.times
        if self._variant == GROWING:
            rows = rows.assign(**{self.label: made_up_tables.with_growth(rows[self.label], times)})
        is_later = times >= np.quantile(times, 1 - HELD_SHARE)
        return rows[~is_later], rows[is_later]

    def trial_of(self, entry: Entry) -> Trial | None:
        """None if the entry has no point on this table."""
        if entry.learner not in {c.name for c in self.space._space.learner_edge.candidates}:
            return None
        trial = walk(self.space, entry.answer, PORTFOLIO).trial
        return trial if entry.suits(trial, self.target.task, self.space._schema) else None

    def read(self, trial: Trial | None) -> Run | None:
        if trial is None or not self._path(trial).exists():
            return None
        with np.load(self._path(trial)) as arrays:
            return Run(**{name: values[()] for name, values in arrays.items()})

    def run(self, trial: Trial, scratch: str) -> Failure | None:
        # The shared data is new, so that no step comes from a cache and seems free.
        shared_data = SharedData(
            self.table, tuple(self.space._schema.groups), self.target, self.cuts, 0, scratch
        )
        fits = []
        for fold in range(len(self.cuts)):
            fits.append(
                shared_data.run(FoldTask(sendable(trial.workflow), fold, None, MOST_FOLD_SECONDS))
            )
            if isinstance(fits[-1], Failure):
                return fits[-1]
            Scoring(self.plan, self.metric).enter(trial, fold, fits[-1])
        final = fits
        if self.time_column:
            refit = FoldTask(sendable(trial.settled()), None, None, MOST_FOLD_SECONDS)
            final = [shared_data.run(refit)]
            if isinstance(final[0], Failure):
                return final[0]
        steps: dict[str, Any] = {}
        with embedding_cache.using(scratch):
            held = [fit.model.unpack(steps).predict(self._held_table) for fit in final]
        run = Run(
            np.concatenate([fit.predicted for fit in fits]),
            np.mean(held, axis=0).astype(fits[0].predicted.dtype),
            np.mean([fit.fold_time for fit in fits]),
            max(0, fits[0].fit_time + fits[0].predict_time - fits[0].fold_time),
            np.mean([fit.predict_time / len(fit.predicted) for fit in fits]),
            min(fit.one_row_time for fit in fits),
            len(fits[0].model.head),
        )
        np.savez(data := BytesIO(), **vars(run))
        self._record.mkdir(parents=True, exist_ok=True)
        write_bytes(self._path(trial), data.getvalue())
        return None

    @cached_property
    def table(self) -> Any:
        return self.space._schema.read(self.frame, training=True)

    @cached_property
    def _held_table(self) -> Any:
        return self.space._schema.read(self.held)

    def _path(self, trial: Trial) -> Path:
        return self._record / f"{trial.learner}-{digest(trial.workflow.to_dict())}.npz"


def candidates(path: Path = CANDIDATES) -> list[dict[str, Any]]:
    """As the portfolio's entries are written, without their gains and costs."""
    written = yaml.safe_load(path.read_text(encoding="utf-8"))
    return [
        {"workflow": {key: value for key, value in one.items() if not key.startswith("_")}}
        | {key[1:]: value for key, value in one.items() if key.startswith("_")}
        for one in written
    ]


def for_later_rows(written: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return written[:RIVALS_ON_LATER_ROWS] + [one for one in written if one.get("dated")]


def folders(tables: Path, only: list[str] | None = None) -> list[Path]:
    tasks = json.loads((tables / "tasks.json").read_text())
    dated = [name for name in tasks if name in TIME_COLUMNS]
    names = [*tasks, IDS, *(f"{name}@{LATER}" for name in dated)]
    names += [f"{name}@{GROWING}" for name in dated if tasks[name]["task"] == "regression"]
    names += [f"{SHOPS}@{seed}" for seed in range(SHOP_TABLES)]
    return [tables / name for name in only or names]


def record_table(folder: Path, record: Path, written: list[dict[str, Any]]) -> None:
    # The processor's time in place of the wall's, so that a busy machine gives the same record.
    time.monotonic = time.perf_counter = time.process_time
    warnings.simplefilter("ignore")
    table, started = RecordedTable(folder, record), time.process_time()
    if table.time_column:
        written = for_later_rows(written)
    with threadpool_limits(1), embedding_cache.kept() as scratch:
        for trial in filter(None, (table.trial_of(Entry.of(one)) for one in written)):
            if not table.read(trial) and (failure := table.run(trial, scratch)):
                print(table.name, trial.workflow.to_dict(), failure.traceback, flush=True)
    print(f"{table.name}: {time.process_time() - started:.0f} s", flush=True)


def common_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--record", type=Path, default=RECORD)
    parser.add_argument("--candidates", type=Path, default=CANDIDATES)
    return parser


def main() -> None:
    parser = common_arguments(__doc__)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    work = partial(record_table, record=options.record, written=candidates(options.candidates))
    with ProcessPoolExecutor(options.cores, get_context("spawn")) as pool:
        list(pool.map(work, folders(options.tables, options.only)))


if __name__ == "__main__":
    main()
