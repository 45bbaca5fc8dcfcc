"""The policy's rules, one by one, on a clock and workers that are made up."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import hdl
from autoflow import DataManager, HDL_Constructor
from autoflow.components.catalogue import BUILT_IN
from autoflow.manager.target import read_target
from autoflow.search.evaluation.fold_task import Failure
from autoflow.search.evaluation.folds import plan_folds
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.executor import Result
from autoflow.search.limits import Limits
from autoflow.search.loop import Loop
from autoflow.search.policy.actions import Finish, Run, Start
from autoflow.search.policy.budget import assembly_seconds, extra_runs
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.decide import Policy
from autoflow.search.policy.portfolio import Entry, Shape, entries
from autoflow.search.policy.proposal import defaults_but, walk
from autoflow.search.policy.rules import Rules
from autoflow.search.policy.state import State
from autoflow.search.study import Studies
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldResult

ROWS = 30_000
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RANDOM.normal(size=ROWS)})
TARGET = Target(RANDOM.normal(size=ROWS))
MANAGER = DataManager(FRAME, task="regression")
NOISE = RANDOM.normal(size=(3, ROWS))
LEARNERS = [
    "lightgbm",
    "kernel",
    "linear",
    "knn",
    "mlp",
    "extra_trees",
    "random_forest",
    "real_mlp",
]
# A learner's errors. The kernel's are as large as lightgbm's and unlike them; knn's add nothing.
ERRORS = {"lightgbm": NOISE[0], "kernel": NOISE[1], "knn": 2 * NOISE[0], "Hangs": NOISE[2]}


class Hangs(Ridge):
    """A user's learner. It is never run: the workers below say how long it takes."""


class Workers:
    """Two of them, whose folds take the seconds, or the function, given for their learner."""

    def __init__(self, state, seconds):
        self.state, self.seconds, self.clock = state, seconds, 0.0
        self.work, self.submitted, self.killed = {}, [], []

    def now(self):
        return self.clock

    def idle(self):
        return list(range(len(self.work), 2))

    def running(self):
        return {key: started for key, (started, _) in self.work.items()}

    def submit(self, key, fold_task, worker):
        trial = self.state.trials[key[0]]
        self.submitted.append((trial.learner, key[1], self.clock, fold_task))
        seconds = self.seconds.get(trial.learner, 1)
        self.work[key] = self.clock, seconds(fold_task) if callable(seconds) else seconds

    def kill(self, key):
        self.killed.append((self.state.trials[key[0]].learner, self.clock))
        del self.work[key]

    def collect(self, timeout):
        key = min(self.work, key=lambda key: sum(self.work[key]))
        if sum(self.work[key]) > self.clock + min(timeout, 1):
            self.clock += min(timeout, 1) + 1e-9
            return None
        self.clock, seconds = sum(self.work[key]), self.work.pop(key)[1]
        learner, rows = (
            self.state.trials[key[0]].learner,
            self.state.context.plan.cuts[key[1]].valid,
        )
        if learner not in ERRORS:
            return Result(key, Failure("RuntimeError: no luck"), seconds)
        predicted = (TARGET.values + ERRORS[learner])[rows, None]
        return Result(
            key, FoldResult(Packed((), (), b""), predicted, None, seconds, seconds, 0, 0), seconds
        )


def entry_of(learner, gain, seconds, **parameters):
    workflow = {"num->target": {"_name": learner, **parameters}}
    entry = Entry.of({"workflow": workflow, "gains": [gain] * 2, "cost": [0] * 6})
    unit = entry.seconds(Shape(ROWS * 4 // 5, 1, 1, 1))
    return replace(entry, cost=(math.log(seconds / unit), 0, 0, 0, 0, 0))


def context(expected, time_limit=100, learners=LEARNERS, cv=5, **limits):
    """The portfolio has the learners of `expected`, each with the seconds it expects of a fold."""
    space = HDL_Constructor({"_extends": "auto", "num,extra->target": learners}).build(MANAGER)
    portfolio = tuple(entry_of(name, 0.01, seconds) for name, seconds in expected.items())
    limits = replace(Limits(time_limit, len(expected), math.inf, math.inf, 2), **limits)
    plan = plan_folds(cv, FRAME, TARGET, None, 200, 0)
    return SearchContext(space, TARGET, plan, limits, 2, 0, (), Rules(), portfolio)


def searched(context, seconds, stored=()):
    state = State(context, stored)
    workers = Workers(state, seconds)
    loop = Loop(Policy(context), state, workers, Scoring(context.plan, Metric(None, TARGET, FRAME)))
    loop.run()
    loop.stop_open_trials()
    return {trial.learner: trial for trial in state.trials}, workers


def test_equal_states_get_equal_actions():
    state = State(context({"lightgbm": 1}))
    state.idle = [0, 1]
    (first,), (second,) = (Policy(state.context).decide(state, 3.0) for _ in range(2))
    assert isinstance(first, Start) and first.proposal.key == second.proposal.key
    assert not state.trials
    state.begin(first.proposal.trial)
    assert [type(action) for action in Policy(state.context).decide(state, 3.0)] == [Run]
    assert [type(action) for action in Policy(state.context).decide(state, 99.9)] == [Finish]


def test_the_deadline_ends_a_learner_that_never_returns():
    trials, workers = searched(context({"lightgbm": 1}), {"lightgbm": math.inf})
    assert 96 < workers.clock < 98 and trials["lightgbm"].status == "stopped"
    assert all(began + fold_task.seconds < 100 for _, _, began, fold_task in workers.submitted)


def test_a_trial_that_adds_nothing_is_pruned_after_its_first_fold():
    trials, _ = searched(context({"lightgbm": 2, "knn": 2, "kernel": 2}), {})
    outcome = {name: (trial.status, len(trial.fold_scores)) for name, trial in trials.items()}
    assert outcome == {"lightgbm": ("complete", 5), "kernel": ("complete", 5), "knn": ("pruned", 1)}


@pytest.mark.parametrize(("good_folds", "status"), [(1, "pruned"), (10, "complete")])
def test_a_trial_that_its_first_fold_flattered_is_pruned_on_the_next(
    monkeypatch, good_folds, status
):
    given = context({"lightgbm": 2, "knn": 2}, cv=10)
    errors, good = 2 * NOISE[0], given.plan.rows(range(good_folds))
    errors[good] = 1.1 * NOISE[1][good]
    monkeypatch.setitem(ERRORS, "knn", errors)
    trial = searched(given, {})[0]["knn"]
    assert trial.status == status
    assert len(trial.fold_scores) in ((3, 4) if status == "pruned" else (10,))


def test_trials_wait_until_all_kinds_are_seen():
    expected = {"lightgbm": 2, "knn": 2, "kernel": 2}
    submitted = searched(context(expected), expected)[1].submitted
    assert {learner for learner, *_ in submitted[:3]} == set(expected)


def test_a_stalled_worker_is_killed_and_the_search_goes_on():
    given = context({"lightgbm": 1}, learners=[Hangs(), "lightgbm"], trials=12)
    trials, workers = searched(given, {"Hangs": math.inf})
    ((learner, when),) = workers.killed
    assert learner == "Hangs" and given.stall_seconds < when < given.stall_seconds + 2
    assert trials["Hangs"].error.startswith("TimeoutError")
    assert [learner for learner, *_ in workers.submitted].count("Hangs") == 1
    assert any(trial.status == "complete" for trial in workers.state.trials)


def test_a_candidate_that_keeps_raising_is_dropped():
    given = context({"lightgbm": 1}, learners=["lightgbm", "linear"], trials=60)
    submitted = searched(given, {"lightgbm": 0.1, "linear": 0.1})[1].submitted
    assert 2 <= [learner for learner, *_ in submitted].count("linear") <= 10


def test_an_expensive_trial_learns_faster_gets_fewer_rows_or_is_passed_over():
    def rate(trial):
        return trial.answers["lightgbm: learning_rate"].value

    usual = searched(context({"lightgbm": 1}), {})[0]["lightgbm"]
    faster = searched(context({"lightgbm": 60}), {})[0]["lightgbm"]
    assert rate(faster) > 1.5 * rate(usual) and faster.train_rows is None
    assert searched(context({"lightgbm": 900}), {})[0]["lightgbm"].train_rows < ROWS / 2
    assert "kernel" not in searched(context({"lightgbm": 1, "kernel": 900}), {})[0]


@pytest.mark.parametrize("seconds_for_all_rows", [45, 150])
def test_a_first_trial_that_is_far_slower_than_predicted_completes_on_fewer_rows(
    seconds_for_all_rows,
):
    def seconds(fold_task):
        return seconds_for_all_rows * (fold_task.train_rows or 24_000) / 24_000

    given = context({"linear": 1}, cv=8, learners=[Hangs()])
    trials, workers = searched(given, {"Hangs": seconds})
    assert trials["Hangs"].status == "complete" and trials["Hangs"].train_rows < 12_000
    assert bool(workers.killed) == (seconds_for_all_rows == 150)


@pytest.mark.parametrize(
    ("classes", "time_limit", "first"),
    [(300, 12, "real_mlp"), (300, 3_600, "lightgbm"), (3, 5, "lightgbm")],
)
def test_a_network_goes_first_if_boosting_has_too_many_classes_for_the_time(
    classes, time_limit, first
):
    target = read_target(pd.Series(np.arange(ROWS) % classes), "classification")
    given = replace(context({"lightgbm": 1}, time_limit), target=target, portfolio=entries())
    state = State(given)
    state.idle = [0]
    assert Policy(given).decide(state, 0.0)[0].proposal.trial.learner == first


def test_the_first_trial_gets_fewer_rows_if_reading_the_table_took_most_of_the_time():
    state = State(context({"lightgbm": 1}))
    state.idle = [0]
    early, late = (Policy(state.context).decide(state, now)[0].proposal.trial for now in (5, 60))
    assert early.train_rows is None and late.train_rows < ROWS / 4


def test_a_resumed_search_runs_only_the_missing_folds():
    first, _ = searched(context({"lightgbm": 1}, time_limit=10), {"lightgbm": 4})
    done = set(first["lightgbm"].models)
    assert first["lightgbm"].status == "stopped" and 0 < len(done) < 5
    trials, workers = searched(context({"lightgbm": 1}), {}, list(first.values()))
    assert {fold for _, fold, *_ in workers.submitted} == set(range(5)) - done
    assert trials["lightgbm"].status == "complete"


@pytest.mark.parametrize(("time_limit", "status"), [(30, "failed"), (1000, "complete")])
def test_a_learner_killed_for_time_returns_only_with_more_time(time_limit, status):
    options = {"learners": [Hangs(), "lightgbm"], "trials": 12}
    _, workers = searched(context({"lightgbm": 1}, 30, **options), {"Hangs": 20})
    assert workers.state.trials[0].status == "failed"
    later = context({"lightgbm": 1}, time_limit, **options)
    assert searched(later, {"Hangs": 20}, workers.state.trials)[1].state.trials[0].status == status


@pytest.mark.parametrize(
    ("time_limit", "megabytes", "more"), [(60, 20, 0.48), (300, 20, 3.8), (300, 100, 10)]
)
def test_a_long_search_holds_back_time_to_compile_its_members(time_limit, megabytes, more):
    trials, workers = searched(context({"lightgbm": 2}, time_limit), {})
    before = assembly_seconds(workers.state)
    trials["lightgbm"].models[0] = Packed((), (), range(megabytes * 10**6))
    assert assembly_seconds(workers.state) - before == pytest.approx(more)


def test_time_is_held_back_to_fit_members_on_all_rows():
    rows = np.arange(ROWS)
    forward = [(rows[:end], rows[end : end + 3000]) for end in (24_000, 21_000)]
    seconds = {"lightgbm": 10, "kernel": math.inf}
    given = context({"lightgbm": 10, "kernel": 10}, cv=forward, trial_time=1000)
    assert 80 < searched(given, seconds)[1].clock < 90


@pytest.mark.parametrize(("seconds", "rates"), [(1, [0.06, 0.02]), (7, [0.06])])
def test_a_member_learns_for_longer_if_its_share_allows(seconds, rates):
    state = State(context({"lightgbm": seconds}, trials=50))
    scoring = Scoring(state.context.plan, Metric(None, TARGET, FRAME))
    Loop(Policy(state.context), state, Workers(state, {"lightgbm": seconds}), scoring).run()
    planned = [trial for trial in state.trials if trial.origin in ("portfolio", "longer")]
    found = [trial.answers["lightgbm: learning_rate"].value for trial in planned]
    assert found == pytest.approx(rates)


def test_the_portfolio_sets_only_what_is_searched():
    """Anything else would be dropped in silence."""
    steps = [s for entry in entries() for e in entry.workflow.edges for s in e.candidates[0].steps]
    assert {
        (s.name, key) for s in steps for key in s.parameters if key not in BUILT_IN[s.name].space
    } == set()


def test_a_network_that_peaked_early_is_not_given_longer():
    trial = walk(context({}).space, defaults_but({"learner": "real_mlp"}), "portfolio").trial
    assert [replace(trial, rounds=n).has_peaked for n in (3, 15, None)] == [True, False, False]


def test_the_entries_of_a_learner_that_lags_come_later():
    given = context({"lightgbm": 1, "knn": 1, "kernel": 1}, trials=5)
    more = entry_of("knn", 0.001, 1, n_neighbors=3), entry_of("kernel", 0.001, 1, alpha=1.0)
    state = searched(replace(given, portfolio=(*given.portfolio, *more)), {})[1].state
    learners = [trial.learner for trial in state.trials]
    assert learners == ["lightgbm", "knn", "kernel", "kernel", "knn"]


def test_a_learner_that_lags_keeps_its_turn_with_the_step_that_leads():
    def entry(learner, gain, step):
        workflow = hdl.parse({"num->extra": step, "num,extra->target": learner})
        return replace(entry_of(learner, gain, 1), workflow=workflow, needs=step)

    portfolio = (
        entry("knn", 0.05, "operate.drop"),
        entry("kernel", 0.04, "expand.splines"),
        entry_of("mlp", 0.03, 1),
        entry_of("linear", 0.001, 1),
        entry("knn", 0.002, "expand.splines"),
    )
    given = context({}, learners=["knn", "kernel", "mlp", "linear", "real_mlp"], trials=4)
    trials = searched(replace(given, portfolio=portfolio), {})[1].state.trials
    assert [trial.learner for trial in trials] == ["knn", "kernel", "mlp", "knn"]


def test_the_members_with_most_weight_for_their_time_score_the_other_situations():
    given = context({"lightgbm": 4, "kernel": 1})
    given = replace(given, plan=replace(given.plan, extra=given.plan.cuts[:1]))
    trials, workers = searched(given, {"lightgbm": 4, "kernel": 1})
    slow, quick = trials["lightgbm"], trials["kernel"]
    weights = {slow: 0.6, quick: 0.4}
    assert extra_runs(workers.state, weights, 10) == [(quick, 5), (slow, 5)]
    assert extra_runs(workers.state, weights, 2) == [(quick, 5)]


@pytest.mark.parametrize(("outliers", "status"), [(0, "pruned"), (1, "complete")])
def test_a_trial_is_not_pruned_for_a_few_outliers(monkeypatch, outliers, status):
    given = context({"lightgbm": 2, "knn": 2})
    errors = NOISE[0].copy()
    errors[given.plan.cuts[0].valid[:outliers]] = 60
    monkeypatch.setitem(ERRORS, "lightgbm", errors)
    monkeypatch.setitem(
        ERRORS, "knn", np.where(errors == 60, 90, errors) if outliers else 1.2 * errors
    )
    assert searched(given, {})[0]["knn"].status == status


@pytest.mark.parametrize(
    ("step", "status"), [("target.recent", "pruned"), ("target.trend", "complete")]
)
def test_a_trend_is_not_pruned_for_one_bad_period(monkeypatch, step, status):
    monkeypatch.setitem(ERRORS, "knn", 1.5 * NOISE[0])
    given, task = context({"lightgbm": 2, "knn": 2}), Task(time_column="x")
    edges = {"target->target": step, "num,extra->target": LEARNERS}
    space = HDL_Constructor({"_extends": "auto", **edges}).build(MANAGER, task)
    target = Target(TARGET.values, task, validation=Validation(FRAME.x.to_numpy()))
    plan = plan_folds(None, FRAME, target, None, 200, 0)
    trials, _ = searched(replace(given, space=space, target=target, plan=plan), {})
    assert trials["knn"].status == status


@pytest.mark.parametrize(("levels", "is_early"), [(5, False), (500, True)])
def test_a_table_of_ids_gets_their_crosses_early(levels, is_early):
    ids = pd.DataFrame(RANDOM.integers(levels, size=(ROWS, 4)) * 7).astype(str).add_prefix("id")
    space = HDL_Constructor().build(DataManager("k" + ids, task="regression"))
    given = replace(context({"lightgbm": 1}, trials=3), space=space, portfolio=entries())
    trials = searched(given, {})[1].state.trials
    assert any(t.learner == "lightgbm" and "feature.pairs" in t.steps for t in trials) == is_early


def test_steps_that_helped_any_learner_are_offered_to_the_others(monkeypatch):
    def entry(learner, gain, extra="operate.drop"):
        workflow = {"num->extra": extra, "num,extra->target": learner}
        return replace(entry_of(learner, gain, 1), workflow=hdl.parse(workflow))

    def collect(workers, timeout):
        result = plain(workers, timeout)
        is_fitted = result and isinstance(result.outcome, FoldResult)
        if is_fitted and "expand.splines" in workers.state.trials[result.key[0]].steps:
            truth = TARGET.values[given.plan.cuts[result.key[1]].valid, None]
            result.outcome.predicted[:] = (result.outcome.predicted + truth) / 2
        return result

    plain = Workers.collect
    monkeypatch.setattr(Workers, "collect", collect)
    monkeypatch.setitem(ERRORS, "mlp", NOISE[2])
    learners = ["mlp", "kernel", "linear", "knn", "real_mlp"]
    portfolio = entry("mlp", 0.05), entry("kernel", 0.04), entry("kernel", 0.03, "expand.splines")
    given = replace(context({}, learners=learners, trials=6), portfolio=portfolio)
    planned = [t for t in searched(given, {})[1].state.trials if t.origin == "portfolio"]
    assert {t.learner for t in planned if "expand.splines" in t.steps} == {"kernel", "mlp"}


def test_tpe_is_told_how_a_pruned_trial_did_on_the_folds_that_it_ran():
    trials = searched(context({"lightgbm": 1, "knn": 1}), {})[0]
    best, pruned = trials["lightgbm"], trials["knn"]
    assert pruned.status == "pruned" and len(pruned.fold_scores) == 1
    studies = Studies()
    studies.update(trials.values(), best)
    told = studies.of("knn").best_value
    assert told == pytest.approx(best.score + pruned.fold_scores[0] - best.fold_scores[0])
    assert told == pytest.approx(2 * best.score, rel=0.02)


def test_beyond_the_record_trees_cost_at_least_as_their_rows():
    boosting = next(entry for entry in entries() if entry.learner == "lightgbm")
    seconds = [boosting.seconds(Shape(rows, 20, 20, 1)) for rows in (20_000, 2_000_000)]
    assert seconds[1] > 100 * seconds[0]
