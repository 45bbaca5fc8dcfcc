"""Run the real policy and ensemble against a record, at any budget, in a moment.

    python benchmarks/replay.py TABLES --budgets 10 60
    python benchmarks/replay.py TABLES --set exploring_share=0.3     # other rules
    python benchmarks/replay.py TABLES --leave-one-out               # portfolios from other tables
    python benchmarks/replay.py TABLES --real --only NAME ...        # beside real searches

Each figure is the loss on the held rows, over that of the first candidate alone. A replay proposes
only what is recorded, so it has no trials of optuna's. A trial that is sped up or cut short keeps
its recorded predictions, which flatters short budgets. The recorded rows are dealt into as many
folds as a real search would have. Trust the mean over many tables: on one small table, a replay can
be several percent off a real search.
"""

from __future__ import annotations

import ast
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from derive_portfolio import RecordedRuns, derive
from record import RecordedTable, Run, candidates, common_arguments, folders
from scipy.stats import gmean

from autoflow.search.evaluation.fold_task import FoldTask
from autoflow.search.evaluation.folds import FoldPlan, plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.executor import Result
from autoflow.search.loop import Loop
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.decide import Policy
from autoflow.search.policy.portfolio import Entry, entries
from autoflow.search.policy.proposal import Proposal
from autoflow.search.policy.proposer import Proposer
from autoflow.search.policy.rules import Rules
from autoflow.search.policy.state import State
from autoflow.task.metric import Metric
from autoflow.training.assembly import Assembly
from autoflow.training.params import EstimatorParams
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldResult

WORKERS = 2
START_UP_SECONDS = 1.8
# Packing a fold's model, sending it and scoring it.
SECONDS_AROUND_A_FOLD = 0.015


class RecordedProposer(Proposer):
    def __init__(self, context: SearchContext, runs: dict[str, Run]) -> None:
        super().__init__(context)
        self._runs = runs

    def planned(self, state: State) -> Iterator[Proposal]:
        return (proposal for proposal in super().planned(state) if proposal.key in self._runs)

    def all(self, state: State) -> Iterator[Proposal]:
        return self.planned(state)


class RecordedExecutor:
    """Answers each fold from the record, and moves its own clock."""

    def __init__(self, state: State, runs: dict[str, Run], parts: list[np.ndarray], scale: float):
        self._state, self._runs, self._parts, self._scale = state, runs, parts, scale
        self._now = START_UP_SECONDS
        # By key: the worker, the start, and the result.
        self._work: dict[Any, tuple[int, float, Result]] = {}

    def now(self) -> float:
        return self._now

    def idle(self) -> list[int]:
        return sorted(set(range(WORKERS)) - {worker for worker, _, _ in self._work.values()})

    def running(self) -> dict[Any, float]:
        return {key: started for key, (_, started, _) in self._work.items()}

    def submit(self, key: Any, fold_task: FoldTask, worker: int) -> None:
        proposal = self._state.proposals[key[0]]
        run, trial, rows = self._runs[proposal.key], proposal.trial, self._parts[key[1]]
        seconds = run.seconds * self._scale / proposal.speed_up
        if trial.is_iterative:
            seconds = min(seconds, fold_task.learner_seconds, max(fold_task.seconds, 0.02))
        to_predict = run.one_row_seconds + run.predict_seconds * len(rows)
        model = Packed((), (), range(run.size))
        fit = FoldResult(
            model, run.predicted[rows], None, seconds, seconds, to_predict, run.one_row_seconds
        )
        seconds += SECONDS_AROUND_A_FOLD + (0 if trial.models else run.shared)
        self._work[key] = worker, self._now, Result(key, fit, seconds)

    def kill(self, key: Any) -> None:
        del self._work[key]

    def collect(self, timeout: float) -> Result | None:
        ends = {key: start + result.seconds for key, (_, start, result) in self._work.items()}
        first = min(ends, key=ends.__getitem__)
        if ends[first] > self._now + timeout:
            self._now += timeout + 1e-6
            return None
        self._now = max(self._now, ends[first])
        return self._work.pop(first)[2]


def replay(
    recorded: RecordedRuns, seconds: float, rules: Rules, portfolio: tuple[Entry, ...]
) -> dict[str, float]:
    table, target = recorded.table, recorded.table.target
    runs = {trial.key: run for trial, run in zip(recorded.trials, recorded.runs) if run}
    real = plan_folds(None, table.frame, target, None, WORKERS * seconds, 0)
    rows = np.concatenate([cut.valid for cut in table.cuts])
    parts = [np.arange(fold, len(rows), len(real)) for fold in range(len(real))]
    plan = FoldPlan(tuple(cut._replace(valid=rows[part]) for cut, part in zip(real.cuts, parts)))
    settings = EstimatorParams.of(table.estimator(time_limit=seconds, n_jobs=WORKERS), table.kind)
    context = SearchContext(
        table.space, target, plan, settings.limits, WORKERS, 0, (), rules, portfolio
    )
    state, metric = State(context), Metric(None, target, table.frame)
    executor = RecordedExecutor(state, runs, parts, context.shape.rows / table.shape.rows)
    policy = Policy(context, RecordedProposer(context, runs))
    loop = Loop(policy, state, executor, Scoring(plan, metric))
    loop.run()
    loop.stop_open_trials()
    assembly = Assembly(state.shortlist(), plan, table.table, table.space._schema, metric)
    chosen = assembly.choose(settings, math.inf)
    numbers = [member.trial.number for member in chosen]
    blend = assembly.blend(numbers, np.array([member.weight for member in chosen]))[0]
    held = [runs[state.proposals[number].key].held.astype(float) for number in numbers]
    return {
        "error": _error(recorded, blend.combine(held)),
        "trials": len(state.trials),
        "complete": len(state.ranked),
        "members": len(chosen),
        "used": executor.now() / seconds,
    }


def really(recorded: RecordedRuns, seconds: float) -> dict[str, float]:
    table = recorded.table
    model = table.estimator(time_limit=seconds, n_jobs=WORKERS).fit(table.frame, table.label)
    predicted = getattr(model, "predict_proba", model.predict)(table.held)
    return {
        "real error": _error(recorded, predicted.reshape(len(table.held), -1)),
        "real trials": len(model.leaderboard_),
        "real complete": int(model.leaderboard_.score.notna().sum()),
    }


def _error(recorded: RecordedRuns, predicted: np.ndarray) -> float:
    return recorded.on_held.of(predicted) / recorded.on_held.of(recorded.runs[0].held)


def main() -> None:
    parser = common_arguments(__doc__)
    parser.add_argument("--budgets", nargs="+", type=float, default=[60], metavar="SECONDS")
    parser.add_argument("--set", nargs="+", default=[], metavar="RULE=VALUE")
    parser.add_argument("--leave-one-out", action="store_true")
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    changes = (change.split("=") for change in options.set)
    rules = replace(Rules(), **{name: ast.literal_eval(value) for name, value in changes})
    written = candidates(options.candidates)
    tables = [
        RecordedRuns(RecordedTable(folder, options.record), written)
        for folder in folders(options.tables, options.only)
        if "@" not in folder.name
    ]
    results = []
    for recorded in tables:
        portfolio = entries()
        if options.leave_one_out:
            others = [other.table for other in tables if other is not recorded]
            portfolio = tuple(map(Entry.of, derive(others, written)[0]))
        for seconds in options.budgets:
            started = time.perf_counter()
            figures = replay(recorded, seconds, rules, portfolio)
            figures["replay seconds"] = time.perf_counter() - started
            figures |= really(recorded, seconds) if options.real else {}
            results.append({"table": recorded.table.name, "budget": seconds, **figures})
    frame = pd.DataFrame(results)
    print(frame.round(3).to_string(index=False))
    print(frame.groupby("budget")[list(frame.filter(like="error"))].agg(gmean).round(4))


if __name__ == "__main__":
    main()
