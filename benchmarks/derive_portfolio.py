"""Derive the portfolio from the training splits of a folder of tables.

    python benchmarks/derive_portfolio.py TABLES

Each workflow of portfolio_candidates.yaml is cross-validated on each table. Its out-of-fold
predictions stay in --cache, so only new candidates cost time when this runs again. Workflows are
then taken one at a time, each the one that most lowers the ensembles' error for its time.
"""

from __future__ import annotations

import argparse
import json
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.optimize import lsq_linear
from threadpoolctl import threadpool_limits

import hdl
from autoflow import DataManager, HDL_Constructor, read_table
from autoflow.search.evaluation.job import sendable
from autoflow.components.step import digest
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import greedy
from autoflow.manager.problem import Problem
from autoflow.search import portfolio
from autoflow.search.folds import plan_folds
from autoflow.search.job import Failure, Job, Task
from autoflow.search.proposal import walk

MOST_ROWS = 24_000
MOST_FOLD_SECONDS = 4
# A workflow's time counts against it once it nears this share of a minute on two cores.
PATIENCE_SECONDS = 6


@dataclass
class Run:
    # Equal keys are the same workflow: on this table, two candidates may come to one.
    key: str
    column: np.ndarray
    seconds: float


@dataclass
class Results:
    shape: portfolio.Shape
    loss: Objective
    runs: list[Run | None]

    def error(self, chosen: list[int]) -> float:
        """Weights are found on half of the rows and judged on the other half, both ways."""
        columns = np.array([run.column for at in chosen if (run := self.runs[at])])
        half = np.arange(columns.shape[1]) % 2
        blends = (
            (greedy(columns, self.loss, side) @ columns, 1 - side) for side in (half, 1 - half)
        )
        return float(np.mean([self.loss(blend[None], other) for blend, other in blends]))


def evaluate(folder: Path, candidates: list[dict[str, Any]], cache: Path) -> Results:
    warnings.simplefilter("ignore")
    about = json.loads((folder.parent / "tasks.json").read_text())[folder.name]
    task = "regression" if about["task"] == "regression" else "classification"
    frame = read_table(folder / "train.csv.gz")
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
    problem = Problem.read(frame, about["target"], task, None, None, None)
    space = HDL_Constructor().build(DataManager(frame, about["target"], task=task))
    plan = plan_folds(5, frame, problem.target, None, 120, 0)
    cuts = plan.cuts[: 5 if len(frame) < 4_000 else 3 if len(frame) < 10_000 else 2]
    job = Job(
        space._schema.read(frame, training=True),
        tuple(space._schema.groups),
        problem.target,
        cuts,
        0,
    )
    loss = Objective(problem.target.take(plan.rows(range(len(cuts)))))
    runs = []
    for candidate in candidates:
        trial = walk(space, portfolio.Entry(hdl.parse(candidate)).answer, "").trial
        path = cache / f"{folder.name}-{trial.learner}-{digest(trial.key)}.pkl"
        if not path.exists():
            payload = sendable(trial.workflow)
            with threadpool_limits(1):
                fits = [
                    job.run(Task(payload, fold, learner_seconds=MOST_FOLD_SECONDS))
                    for fold in range(len(cuts))
                ]
            if failures := [fit for fit in fits if isinstance(fit, Failure)]:
                print(folder.name, candidate, failures[0].error, flush=True)
                runs.append(None)
                continue
            seconds = np.median([fit.fold_time for fit in fits])
            path.write_bytes(
                pickle.dumps((np.concatenate([fit.predicted for fit in fits]), seconds))
            )
        predicted, seconds = pickle.loads(path.read_bytes())
        runs.append(Run(trial.key, loss.column(predicted), seconds))
    return Results(
        portfolio.Shape.of(space._schema, problem.target, len(cuts[0].train)), loss, runs
    )


def choose(tables: list[Results], size: int) -> list[tuple[int, np.ndarray]]:
    """Candidates in order, each with its gain on every table (NaN where it is nothing new)."""
    chosen, errors = [0], np.array([table.error([0]) for table in tables])
    # The first has nothing to be compared with. It is the anchor, and gains what the next few do.
    picks = [(0, np.full(len(tables), 0.05))]
    while len(chosen) < size:
        options = []
        for at in set(range(len(tables[0].runs))) - set(chosen):
            gains, seconds = np.full(len(tables), np.nan), np.zeros(len(tables))
            for number, table in enumerate(tables):
                run = table.runs[at]
                if run and all(run.key != getattr(table.runs[old], "key", "") for old in chosen):
                    gains[number] = np.log(errors[number] / table.error([*chosen, at]))
                    seconds[number] = 5 * run.seconds
            # The root keeps one table's large gain from outvoting small gains on all the others.
            votes = np.nan_to_num(
                np.sign(gains) * (np.sqrt(np.abs(gains) + 0.002) - np.sqrt(0.002))
            )
            options.append(((votes / (1 + seconds / PATIENCE_SECONDS)).sum(), at, gains))
        _, at, gains = max(options, key=lambda option: option[0])
        chosen.append(at)
        picks.append((at, gains))
        errors = errors / np.exp(np.nan_to_num(gains))
    return picks


def gains_by_size(gains: np.ndarray, tables: list[Results], place: int) -> list[float]:
    """For small and for large tables. Both lean on the overall mean and the place in the order."""
    large = np.array([table.shape.rows > portfolio.LARGE_ROWS for table in tables])
    gains, known = np.clip(gains, 0, 0.05), ~np.isnan(gains)
    overall = gains[known].mean() if known.any() else 0
    means = [
        (gains[known & side].sum() + 2 * overall) / ((known & side).sum() + 2)
        for side in (~large, large)
    ]
    return [round(mean + 0.01 / (1 + place), 5) for mean in means]


def cost_of(at: int, alike: list[int], tables: list[Results]) -> list[float]:
    """Slopes from all the candidates with its learner, and its own intercept."""
    terms = np.array([table.shape.terms() for table in tables])
    logs = np.log(
        [[getattr(table.runs[other], "seconds", np.nan) for table in tables] for other in alike]
    )
    # A few tables cannot fix five slopes, so each is drawn toward 0.7.
    pull = 0.7 * np.eye(terms.shape[1])[1:]
    usual = np.append(np.nanmean(logs, axis=0), 0.7 * pull.sum(axis=1))
    slopes = lsq_linear(np.vstack([terms, pull]), usual, ([-np.inf] + [0] * len(pull), np.inf)).x[
        1:
    ]
    intercept = np.nanmean(logs[alike.index(at)] - terms[:, 1:] @ slopes)
    return np.round([intercept, *slopes], 3).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(__file__).with_name(".folds"))
    parser.add_argument("--size", type=int, default=28)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    candidates = yaml.safe_load(Path(__file__).with_name("portfolio_candidates.yaml").read_text())
    folders = [
        options.tables / name for name in json.loads((options.tables / "tasks.json").read_text())
    ]
    with ProcessPoolExecutor(options.cores, get_context("spawn")) as pool:
        tables = list(
            pool.map(partial(evaluate, candidates=candidates, cache=options.cache), folders)
        )
    learners = [portfolio.Entry(hdl.parse(candidate)).learner for candidate in candidates]
    entries = []
    for place, (at, gains) in enumerate(choose(tables, options.size)):
        alike = [other for other, learner in enumerate(learners) if learner == learners[at]]
        cost = cost_of(at, alike, tables)
        entries.append(
            {"workflow": candidates[at], "gains": gains_by_size(gains, tables, place), "cost": cost}
        )
        print(f"{np.nansum(gains) / len(tables):7.2%}", candidates[at])
    portfolio.PATH.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")


if __name__ == "__main__":
    main()
