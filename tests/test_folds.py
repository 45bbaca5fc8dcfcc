import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit
from support import quick

from autoflow import load
from autoflow.exceptions import DataWarning, LeakWarning
from autoflow.search.evaluation.folds import plan_folds
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation

pytestmark = pytest.mark.usefixtures("few_rounds")

TREES = {"num->target": "lightgbm"}


def plan(rows, cv=None, times=None, groups=None, core_seconds=120, **more):
    validation = Validation(times, groups=groups, **more)
    target = Target(np.arange(rows) % 2, Task.of_classes(np.arange(2)), None, validation)
    return plan_folds(cv, pd.DataFrame(np.zeros((rows, 20))), target, groups, core_seconds, 0)


def prices_that_rose(rows=500):
    X = pd.DataFrame({"day": np.arange(rows), "a": np.random.default_rng(0).normal(size=rows)})
    return X, 3 * X.a + 20 * (X.day >= 0.7 * rows)


@pytest.mark.parametrize(
    ("rows", "folds", "trained", "validated"),
    [(400, 8, 350, 400), (5_000, 4, 4_500, 2_000), (20_000, 3, 18_000, 6_000)],
)
def test_folds_follow_the_tables_size(rows, folds, trained, validated):
    found = plan(rows)
    assert (len(found), len(found.cuts[0].train)) == (folds, trained)
    assert len(set(found.rows(range(folds)))) == validated and not found.leaves_out_some_of(rows)


@pytest.mark.parametrize(
    ("rows", "core_seconds", "folds"),
    [(20_000, 600, 10), (20_000, 10**6, 10), (100_000, 600, 3), (500_000, 10**6, 16)],
)
def test_more_time_or_more_cores_buy_more_folds(rows, core_seconds, folds):
    assert len(plan(rows, core_seconds=core_seconds)) == folds


def test_one_small_holdout_serves_a_huge_table_and_needs_no_second_fit():
    found = plan(500_000)
    assert [len(cut.valid) for cut in found.cuts] == [10_000]
    assert not found.leaves_out_some_of(500_000)
    rows = np.arange(1_000)
    assert plan(1_000, [(rows[:990], rows[990:])]).leaves_out_some_of(1_000)
    assert plan(1_000, [(rows[rows % 5 > 0], rows[::5])]).leaves_out_some_of(1_000)


@pytest.mark.parametrize("scarce", ["class", "outliers", "groups"])
def test_all_rows_are_validated_on_where_few_of_them_tell(scarce):
    rows = np.arange(10_000)
    target = {
        "class": Target((rows < 100) * 1, Task.of_classes(np.arange(2))),
        "outliers": Target(np.sin(rows) + 1e3 * (rows < 20)),
        "groups": Target(np.sin(rows), validation=Validation(groups=rows // 100)),
    }[scarce]
    found = plan_folds(None, pd.DataFrame({"x": rows}), target, None, 120, 0)
    assert sorted(found.rows(range(len(found)))) == list(rows)


@pytest.mark.parametrize("cv", [None, 5, TimeSeriesSplit(4)])
@pytest.mark.parametrize("distinct", [7, 300])
def test_forward_folds_never_split_a_time(cv, distinct):
    times = np.random.default_rng(0).integers(0, distinct, 900).astype(float)
    cuts = plan(900, cv, times).cuts
    assert len(cuts) == {None: 3, 5: 5}.get(cv, 4)
    assert all(cut.strict and times[cut.train].max() < times[cut.valid].min() for cut in cuts)
    assert times[cuts[0].valid].max() == times.max()


def test_folds_that_cannot_run_forward_are_refused():
    times = np.arange(100.0)
    with pytest.raises(ValueError, match="Fold 0 of cv does not train on rows earlier"):
        plan(100, KFold(3), times)
    with pytest.raises(ValueError, match="only 2 distinct time"):
        plan(100, times=times % 2)
    with pytest.raises(ValueError, match="leave groups out"):
        plan(100, times=times, groups=np.zeros(100, int))
    with pytest.raises(ValueError, match="fit with a shorter gap"):
        plan(100, times=times, gap=90.0)


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
def test_no_fold_trains_within_the_gap(cv):
    times = np.arange(300.0) // 10
    for cut in plan(300, cv, times, gap=3.0).cuts:
        assert times[cut.valid].min() - times[cut.train].max() == 3


def test_groups_that_all_recur_are_kept_apart_in_forward_folds():
    times, groups = np.arange(600.0) // 30, np.arange(600) % 30
    cuts = plan(600, times=times, groups=groups).cuts
    for cut in cuts:
        assert times[cut.train].max() < times[cut.valid].min()
        assert not set(groups[cut.train]) & set(groups[cut.valid])
    assert len({group for cut in cuts for group in groups[cut.valid]}) == 30


def test_a_forecasts_backtests_are_its_folds():
    rows = np.arange(100)
    backtests = ((rows[:90], rows[90:95]), (rows[:99], rows[99:]))
    found = plan(100, times=rows // 50, backtests=backtests)
    assert [len(cut.train) for cut in found.cuts] == [99, 90] and found.leaves_out_some_of(100)


def test_inner_splits_keep_groups_whole_and_heed_the_gap():
    groups, times = np.arange(400) // 10, np.arange(400.0) // 10
    grouped = Target(np.zeros(400), validation=Validation(groups=groups)).take(np.arange(1, 400))
    for train, held in [*grouped.parts(), grouped.holdout(0)]:
        assert len(held) and not set(groups[1:][train[1:]]) & set(groups[1:][held])
    train, held = Target(np.zeros(400), validation=Validation(times, gap=5.0)).holdout(0)
    assert times[held].min() - times[train].max() == 5


def test_a_users_folds_that_split_a_group_get_a_warning():
    with pytest.warns(LeakWarning, match="GroupKFold"):
        plan(100, KFold(3), groups=np.arange(100) % 10)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2), [(np.arange(250), np.arange(250, 400))]])
def test_members_learn_the_rows_that_the_folds_leave_out(cv):
    X, y = prices_that_rose()
    X["day"] = X.day + 0.5
    model = quick(TREES, regression=True, cv=cv).fit(X[:400], y[:400])
    assert abs((model.predict(X[400:]) - y[400:]).mean()) < 3
    assert abs((model.refit(X[:400], y[:400]).predict(X[400:]) - y[400:]).mean()) < 3


def test_time_column_gives_forward_scores_in_any_row_order(tmp_path):
    X, y = prices_that_rose()
    rows = np.random.default_rng(0).permutation(450)
    model = quick(TREES, regression=True, cv=None)
    shuffled = model.fit(X.iloc[rows], y[rows], column_descriptions={"num": "day"}).best_score_
    model.fit(X.iloc[rows], y[rows], time_column="day").save(tmp_path / "model")
    assert model.best_score_ < 3 * shuffled
    assert abs((model.predict(X[450:]) - y[450:]).mean()) < 3
    again = load(tmp_path / "model", fitted=False).refit(X, y)
    assert again._searched.evidence.score < 3 * shuffled


@pytest.mark.parametrize(
    ("cell", "cause"), [(None, "1 missing or unreadable"), ("soon", "such as 'soon'")]
)
def test_missing_times_are_refused(cell, cause):
    X, y = prices_that_rose()
    X["day"] = [*pd.date_range("2020-01-01", periods=499).strftime("%Y-%m-%d"), cell]
    with pytest.raises(ValueError, match=cause):
        quick(regression=True).fit(X, y, time_column="day")


def test_a_time_column_is_read_as_it_is_described():
    days = pd.date_range("2020-01-01", periods=400)
    X, y = pd.DataFrame({"t": days.strftime("%Y%m%d").astype(int)}), np.arange(400.0)
    model = quick({"date->num": "encode.datetime", "target->target": "target.trend", **TREES}, True)
    model.fit(X[:360], y[:360], column_descriptions={"date": "t"}, time_column="t")
    assert np.abs(model.predict(X[360:]) - y[360:]).mean() < 15
    with pytest.warns(DataWarning, match="20200101 is a date"):
        quick(TREES, True).fit(X, y, time_column="t")


def test_users_splitters_under_a_time_column():
    times = np.arange(240.0)[::-1] // 48
    (cut,) = plan(240, PredefinedSplit(np.where(times == 4, 0, -1)), times).cuts
    assert set(times[cut.valid]) == {4} and len(cut.train) == 192
    cuts = plan(240, TimeSeriesSplit(5), times).cuts
    assert len(cuts) == 4 and all(times[c.train].max() < times[c.valid].min() for c in cuts)


def test_later_rows_of_one_class_are_refused_before_the_search():
    X = pd.DataFrame({"t": np.arange(100)})
    with pytest.raises(ValueError, match="all of one class"):
        quick(TREES, metric="roc_auc", cv=None).fit(X, X.t < 30, time_column="t")
