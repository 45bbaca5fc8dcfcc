"""Several targets in one model."""

import copy
import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss, r2_score, roc_auc_score
from support import quick
from typer.testing import CliRunner

import hdl
from autoflow import Related, load
from autoflow.cli import app
from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.preprocessing import scale
from autoflow.ensemble.objective import Objective
from autoflow.exceptions import DataWarning, LeakWarning, SearchWarning
from autoflow.multioutput.joint_target import JointTarget
from autoflow.multioutput.learners import JOINT_LEARNERS
from autoflow.multioutput.weights import Candidates, own_weights, shared_weights
from autoflow.task.target import Target

# In these small tables, one column all but decides each target.
pytestmark = pytest.mark.filterwarnings("ignore::autoflow.exceptions.LeakWarning")

NUMBERS = ["small", "huge", "sparse"]
LABELS = ["flag", "grade", "late"]
FEATURES = ["a", "b", "c", "shop"]
LINEAR = {"cat->num": "encode.one_hot", "num->target": "linear"}


def rows_of(count, seed):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, count))
    shop = random.choice(["north", "south", "west"], count)

    def noisy(values):
        return values + 0.2 * random.normal(size=count)

    return pd.DataFrame(
        {
            **dict(zip(FEATURES, (a, b, c, shop))),
            "small": 1e-6 * noisy(a + (shop == "west")),
            "huge": 1e9 * noisy(b),
            "sparse": np.where(random.random(count) < 0.4, np.nan, 50 + noisy(a - b)),
            "flag": np.where(noisy(a) > 0.3, "yes", "no"),
            "grade": np.array(["A", "B", "C"])[np.digitize(noisy(b), [-0.5, 0.5])],
            "late": np.where(random.random(count) < 0.3, np.nan, noisy(a + b) > 0),
        }
    )


TRAIN, NEW = rows_of(240, 0), rows_of(200, 1)


@pytest.fixture(scope="module")
def numbers():
    return quick(regression=True, max_trials=4).fit(TRAIN[FEATURES + NUMBERS], NUMBERS)


@pytest.fixture(scope="module")
def labels():
    return quick(max_trials=4, cv=2).fit(TRAIN[FEATURES], TRAIN[LABELS])


def forest(**settings):
    space = {
        "cat->num": "encode.one_hot",
        "num->target": {"_name": "extra_trees", "n_estimators": 10},
    }
    return quick(space, regression=True, **settings)


def linear(**settings):
    return quick(LINEAR, regression=True, **settings)


def test_every_number_is_learnt_whatever_its_scale_and_its_missing_values(numbers):
    predicted, scores = numbers.predict(NEW[FEATURES]), numbers.evaluate(NEW)
    assert predicted.shape == (200, 3) and list(scores.columns) == NUMBERS
    assert list(numbers.feature_names_in_) == FEATURES
    for at, name in enumerate(NUMBERS):
        known = NEW[name].notna()
        assert scores[name].r2 == pytest.approx(r2_score(NEW[name][known], predicted[known, at]))
        assert scores[name].r2 > 0.9
        assert np.allclose(numbers.for_target(name).predict(NEW), predicted[:, at], atol=0)
    assert numbers.score(NEW, NUMBERS) == pytest.approx(scores.loc["r2"].mean())
    assert -0.4 < numbers.best_score_ < -0.1
    assert (np.isnan(numbers.oof_predictions_) == TRAIN[NUMBERS].isna()).all(axis=None)
    board = numbers.leaderboard_
    assert set(board.joint) == {True, False} and board.weight.sum() == pytest.approx(1)


def test_labels_and_classes_come_as_lists(labels):
    assert [own.tolist() for own in labels.classes_] == [["no", "yes"], ["A", "B", "C"], [0, 1]]
    probabilities, predicted = labels.predict_proba(NEW), labels.predict(NEW)
    assert [own.shape for own in probabilities] == [(200, 2), (200, 3), (200, 2)]
    assert all(np.allclose(own.sum(axis=1), 1) for own in probabilities)
    assert roc_auc_score(NEW.flag, probabilities[0][:, 1]) > 0.95
    is_right = (predicted == NEW[LABELS]) | NEW[LABELS].isna()
    assert is_right.mean().min() > 0.8
    assert labels.score(NEW, NEW[LABELS[::-1]]) == is_right.all(axis=1).mean()
    assert labels.predict(NEW[:0]).shape == (0, 3)
    by_shop = labels.evaluate(NEW, by="shop")
    assert by_shop.loc[("west", "rows"), "late"] == NEW.late[NEW.shop == "west"].count()


def test_each_target_has_its_own_interval_and_explanation(numbers):
    bounds = numbers.predict_interval(NEW, 0.8)
    assert bounds.shape == (200, 3, 2)
    true = NEW[NUMBERS]
    covered = ((bounds[..., 0] <= true) & (true <= bounds[..., 1])).sum() / true.count()
    assert covered.between(0.68, 0.93).all()
    parts = numbers.contributions(NEW[:2], n_orders=2)
    total = parts["huge"].sum(axis=1) + parts.attrs["baseline"]["huge"]
    assert np.allclose(total, numbers.predict(NEW[:2])[:, 1], rtol=1e-4)
    importance = numbers.permutation_importance(NEW, n_repeats=1).importance
    assert (importance["small"].idxmax(), importance["huge"].idxmax()) == ("a", "b")
    assert numbers.column_strength_.huge.idxmax() == "b"
    assert numbers.validation_.rows.tolist() == TRAIN[NUMBERS].count().tolist()


def test_thresholds_are_by_target_and_outlast_a_refit(labels):
    model = pickle.loads(pickle.dumps(labels))
    model.threshold_ = {"flag": 0.9}
    assert np.allclose(model.threshold_, [0.9, np.nan, 0.5], equal_nan=True)
    assert labels.threshold_[0] == 0.5
    model.refit(NEW).calibrate(TRAIN)
    flagged = model.predict(NEW)[:, 0] == "yes"
    assert (flagged == (model.predict_proba(NEW)[0][:, 1] > 0.9)).all()
    assert model.validation_.rows.tolist() == NEW[LABELS].count().tolist()
    with pytest.raises(ValueError, match="Target 'grade'"):
        model.threshold_ = 0.3


@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_one_saved_file_and_one_onnx_file(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    model.save(tmp_path / "model")
    loaded, expected = load(tmp_path / "model"), model.predict(NEW)
    assert (loaded.predict(NEW) == expected).all()
    joint = [
        fold.head.learner
        for member in loaded._parts.members
        for fold in member.folds
        if member.trial in loaded._record.joint
    ]
    assert len(set(map(id, joint))) < len(joint), "targets share their joint learners"
    loaded.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (predicted,) = session.run(["prediction"], loaded.onnx_inputs(NEW))
    about = json.loads((tmp_path / "model.onnx.json").read_text())
    assert [own["name"] for own in about["targets"]] == model.target_names_
    if kind == "numbers":
        assert np.allclose(
            predicted / expected.std(axis=0), expected / expected.std(axis=0), atol=1e-4
        )
    else:
        assert (predicted == expected.astype(str)).all()
        (probabilities,) = session.run(["probabilities"], loaded.onnx_inputs(NEW))
        assert np.allclose(probabilities, np.hstack(model.predict_proba(NEW)), atol=1e-5)


def test_one_report_whose_names_stay_text(tmp_path):
    names = {"small": "<b>small</b>"}
    model = linear().fit(TRAIN[FEATURES], TRAIN[NUMBERS].rename(columns=names))
    model.report(tmp_path / "report.html", NEW.rename(columns=names))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;small" in page and "<b>small" not in page
    assert f">{model.evaluate(NEW, NUMBERS).huge.r2:.3f}<" in page


@pytest.mark.parametrize("name", ["extra_trees", "kernel", "tuned_kernel", "real_mlp"])
def test_a_joint_learner_leaves_a_missing_value_out(name):
    """The second target is mostly missing where it is 10. Filled in, it would be 4 there."""
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2)).clip(-1.5, 1.5)
    Y = np.column_stack([X[:, 0], 10.0 * (X[:, 1] > 0)])
    known = np.column_stack([np.ones(300, bool), (X[:, 1] < 0) | (random.random(300) < 0.25)])
    learner = JOINT_LEARNERS[name]()
    learner.learn(Rows(X, JointTarget.of(list(map(Target, Y.T)), known), {}), None, FitBudget())
    assert learner.infer(X[X[:, 1] > 0.7])[:, 1].mean() == pytest.approx(10, abs=1)


def candidates_of(errors, values=TRAIN.a):
    return Candidates(errors, Objective(Target(np.resize(values, 300))), np.zeros(len(errors)))


def test_weights_leave_the_shared_ones_only_on_evidence():
    random = np.random.default_rng(0)
    alike = [candidates_of(random.normal(size=(3, 300)) * [[1], [1], [9]]) for _ in range(5)]
    prior = shared_weights(alike)
    assert np.allclose(prior, [0.5, 0.5, 0], atol=0.06)
    common = random.normal(size=300)
    hardly_better = common + 0.1 * random.normal(size=(3, 300)) * [[1], [1], [0]]
    assert own_weights(candidates_of(hardly_better), prior, 3)[2] < 0.2
    far_better = hardly_better * [[1], [1], [0.1]]
    assert own_weights(candidates_of(far_better), prior, 3)[2] > 0.9
    assert np.count_nonzero(own_weights(alike[0], prior, 1)) == 1


def test_a_gain_that_early_stopping_explains_earns_no_weight():
    fair = candidates_of(np.random.default_rng(0).normal(size=300) * [[1], [0.98]])
    assert shared_weights([fair] * 2).tolist() == [0, 1]
    assert shared_weights([fair._replace(optimism=np.array([0, 0.03]))] * 2).tolist() == [1, 0]


def test_a_step_that_reads_no_target_is_fitted_once(monkeypatch):
    fits, learn = [], scale.StandardScaler.learn
    monkeypatch.setattr(
        scale.StandardScaler, "learn", lambda *given: fits.append(1) or learn(*given)
    )
    space = {"cat->num": "encode.target", "plain->num": "scale.standard", "num->target": "linear"}
    model = quick(space, regression=True).fit(
        TRAIN[FEATURES], TRAIN[NUMBERS], column_descriptions={"plain": ["a", "b"]}
    )
    assert len(fits) == 1
    # Only `small` depends on the shop, which it could not learn from another target's encoder.
    assert model.evaluate(NEW).loc["r2"].min() > 0.9


def test_no_target_is_a_feature_and_a_leak_is_named():
    table = TRAIN[FEATURES + NUMBERS].assign(copy=TRAIN.huge)
    with pytest.warns(LeakWarning, match="Target 'huge'.*'copy'"):
        model = linear().fit(table, table[NUMBERS])
    assert list(model.feature_names_in_) == [*FEATURES, "copy"]


def test_weights_groups_and_time_are_followed():
    # The rows that weigh nothing say the opposite, and each target has a trend.
    day, weight = np.arange(240), np.arange(240) % 2
    y = np.column_stack([TRAIN.a * np.where(weight, 1, -1), TRAIN.b + day / 100])
    table = TRAIN[["a", "b"]].assign(day=day, weight=weight, patient=day // 4)
    model = quick({"num->target": ["kernel", "linear"]}, regression=True, max_trials=2)
    model.fit(table, y, sample_weight="weight", groups="patient", time_column="day")
    assert r2_score(TRAIN.a, model.predict(table)[:, 0]) > 0.95
    assert np.isnan(model.oof_predictions_[:100]).all()
    assert all(len(member.folds) == 1 for member in model._parts.members)
    assert model.evaluate(table, y).loc["r2"].min() > 0.95


def test_related_tables_serve_every_target():
    random = np.random.default_rng(0)
    orders = pd.DataFrame({"key": random.integers(120, size=700), "amount": random.random(700)})
    y = orders.groupby("key").amount.agg(["sum", "max"])
    main = pd.DataFrame({"key": y.index, "noise": random.random(len(y))})
    model = quick(regression=True).fit(main, y, related={"orders": Related(orders, on="key")})
    assert model.score(main, y, related={"orders": orders}) > 0.8
    assert "orders" in model.to_sql()


def test_pos_label_costs_and_a_label_that_never_varies():
    y = pd.DataFrame({"flag": TRAIN.flag, "never": "yes"})
    model = quick(LINEAR, pos_label="no", costs={"false_positive": 1, "false_negative": 3})
    with pytest.warns(DataWarning, match="Target 'never': It is 'yes' in every row"):
        model.fit(TRAIN[FEATURES], y)
    assert np.allclose(model.threshold_, 0.25)
    predicted = model.predict(NEW)
    assert ((predicted[:, 0] == "no") == (model.predict_proba(NEW)[0][:, 0] > 0.25)).all()
    assert (predicted[:, 1] == "yes").all()


@pytest.mark.parametrize("y", [["huge"], TRAIN[["huge"]]])
def test_one_name_or_one_column_is_one_target(y):
    model = linear().fit(TRAIN[[*FEATURES, "huge"]], y)
    assert list(model.feature_names_in_) == FEATURES
    assert model.predict(NEW).shape == (200,) and model.target_names_ == ["huge"]


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"monotonic_cst": {"a": 1}}, NUMBERS, "monotonic_cst is not supported with several"),
        ({"max_predict_ms": 5}, NUMBERS, "max_predict_ms is not supported with several"),
        ({"store": "unused"}, NUMBERS, "store is not supported with several"),
        ({}, ["small", "hgue"], "no column 'hgue'"),
        ({}, ["small", "small"], "more than once"),
        ({}, ["small", "flag"], "Target 'flag': The target must be numbers"),
        ({}, np.full((240, 2), np.nan), "Target 'target_0': All its values are missing"),
        ({}, np.zeros((9, 2)), "inconsistent numbers of samples"),
    ],
)
def test_refusals(settings, y, message):
    with pytest.raises(ValueError, match=message):
        linear(**settings).fit(TRAIN, y)


def test_a_target_that_is_described_as_something_else_is_refused():
    with pytest.raises(ValueError, match="'huge' is a target, and .* under 'ignore'"):
        linear().fit(TRAIN, NUMBERS, column_descriptions={"ignore": ["huge"]})


def test_what_is_for_one_target_says_so(numbers):
    with pytest.raises(ValueError, match=r"for_target\('small'\)"):
        numbers.best_workflow_  # noqa: B018
    assert "pipeline" in numbers.for_target("small").best_workflow_.to_code()
    with pytest.raises(ValueError, match="a column or a name for each"):
        numbers.evaluate(NEW, NEW.small)


def test_a_workflow_of_your_own_runs_for_each_target_and_one_that_fails_is_reported():
    X, y = TRAIN[["a", "b"]], TRAIN[["huge", "sparse"]]
    model = quick({"num->target": Ridge()}, regression=True).fit(X, y)
    assert model.leaderboard_.targets.tolist() == [2] and model.score(NEW, y.columns) > 0.9
    with pytest.raises(ValueError, match="All trials failed on target 'huge'"):
        quick({"num->target": Ridge(alpha=-1)}, regression=True).fit(X, y)


def test_too_little_time_still_gives_a_model_of_every_target():
    with pytest.warns(SearchWarning, match="for 3 of the 3 targets"):
        model = quick(regression=True, time_limit=0.01).fit(TRAIN[FEATURES], TRAIN[NUMBERS])
    assert model.evaluate(NEW).loc["r2"].min() > 0.5


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN[[*FEATURES, "flag", "late"]].to_csv("train.csv", index=False)
    NEW[:60].to_csv("new.csv", index=False)
    hdl.write(LINEAR, "space.yaml")

    def run(command):
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code == 0, result.output
        return result.output

    search = "--space space.yaml --time-limit none --max-trials 1 --cv 2 --n-jobs 1"
    assert "For 'late'" in run(f"fit train.csv --target flag,late --output model {search}")
    run(f"fit train.csv --target flag --target late --output again {search}")
    assert load("again").target_names_ == ["flag", "late"]
    run("refit model train.csv --output model --threshold 0.4")
    run("predict model new.csv --proba --output predicted.csv")
    predicted = pd.read_csv("predicted.csv")
    assert list(predicted.columns[:4]) == ["flag", "flag_no", "flag_yes", "late"]
    assert ((predicted.flag == "yes") == (predicted.flag_yes > 0.4)).all()
    run("evaluate model new.csv --output scores.csv")
    scores = pd.read_csv("scores.csv", index_col="metric")
    assert scores.flag.roc_auc == pytest.approx(roc_auc_score(NEW.flag[:60], predicted.flag_yes))
    run("explain model new.csv --reasons 1 --output reasons.csv")
    assert pd.read_csv("reasons.csv").target.tolist() == ["flag"] * 60 + ["late"] * 60


def test_an_entity_is_warned_of_only_for_the_targets_that_depend_on_it():
    random = np.random.default_rng(0)
    patient = np.arange(240) // 4
    own_level = random.normal(size=60)[patient]
    y = pd.DataFrame({"level": own_level, "twice": 2 * own_level, "other": TRAIN.a + TRAIN.b})
    X = TRAIN[["a"]].assign(patient_id=[f"p{number}" for number in patient])
    with pytest.warns(LeakWarning) as caught:
        quick({"cat->num": "encode.one_hot", "num->target": "linear"}, regression=True).fit(X, y)
    named = {str(w.message).split("'")[1] for w in caught if "groups=" in str(w.message)}
    assert named == {"level", "twice"}


def test_the_gap_and_the_entity_are_found_in_a_target_that_stands_apart():
    random = np.random.default_rng(0)
    member, month = np.divmod(np.arange(1_200), 12)
    a, shocks = random.normal(size=1_200), random.normal(size=(100, 14))
    ahead = (shocks[:, :-2] + shocks[:, 1:-1] + shocks[:, 2:]).ravel()
    one = a + random.normal(size=1_200)
    # The first principal component is that of the first two targets.
    y = pd.DataFrame({"one": one, "two": -one, "ahead": ahead})
    X = pd.DataFrame({"a": a, "customer_id": member, "month": month})
    assert linear(cv=2).fit(X, y, time_column="month").gap_ == 3
    X = pd.DataFrame({"a": a, "code": [f"c{number}" for number in member]})
    model = linear(cv=2).fit(X, y.assign(ahead=shocks[member, 0]))
    scores = model.validation_.score["ahead"]
    assert scores["new code"] < 2 * scores["rows like these"]


@pytest.mark.parametrize("make", [forest, linear])
def test_later_rows_are_scored_though_the_folds_are_shuffled(make, tmp_path):
    day = np.arange(240)
    X = TRAIN[["a"]].assign(day=pd.date_range("2020", periods=240))
    steady = TRAIN.a + 0.3 * TRAIN.b
    y = pd.DataFrame({"steady": steady.where(day % 5 > 0), "turning": steady + 9 * (day > 200)})
    model = make(cv=2)
    model.DAG_workflow = {**model.DAG_workflow, "date->num": "encode.datetime"}
    for train in ("fit", "refit"):
        with pytest.warns(UserWarning, match="Target 'turning'.*for later rows"):
            later = getattr(model, train)(X, y).validation_.xs("later rows", level="situation")
        assert later.rows.tolist() == [39, 48]
        assert later.score.turning < -5 and later.score.steady > -0.8
    model.report(tmp_path / "report.html")
    assert "in each situation" in (tmp_path / "report.html").read_text()


def test_a_constant_or_computed_target_does_not_decide_the_shared_weights():
    random = np.random.default_rng(0)
    noise = random.normal(size=(2, 300)).astype(np.float32)
    usual = [candidates_of(noise * [[0.9], [0.5]])] * 8
    for values in (np.ones(300), TRAIN.a):
        exact = candidates_of(noise * [[0], [1e-3]], values)
        assert shared_weights([exact, *usual])[1] > 0.6


def test_a_joint_learner_gives_the_metrics_quantile_for_later_rows_too():
    y = TRAIN[["a", "b"]].to_numpy() + np.random.default_rng(5).normal(size=(240, 2))
    metric = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    model = forest(metric=metric).fit(TRAIN[["a", "b"]].assign(t=range(240)), y, time_column="t")
    true = NEW[["a", "b"]].to_numpy() + np.random.default_rng(6).normal(size=(200, 2))
    assert ((true < model.predict(NEW.assign(t=240))).mean(axis=0) > 0.75).all()


def test_names_that_are_tuples_and_every_kind_of_missing_value():
    y = pd.DataFrame({("y", "coded"): TRAIN.a.where(TRAIN.c < 1, -999), ("y", "b"): TRAIN.b})
    y.iloc[:3, 1] = np.inf
    with pytest.warns(DataWarning, match="'coded'.*written as -999 count as missing"):
        model = linear().fit(TRAIN[FEATURES], y)
    assert model.validation_.rows.tolist() == [(TRAIN.c < 1).sum(), 237]
    assert list(model.evaluate(TRAIN, y)) == list(model.column_strength_) == list(y)


def test_calibrate_leaves_a_target_without_values_as_it_is(numbers):
    with pytest.warns(DataWarning, match="Target 'huge' has no value"):
        model = copy.copy(numbers).calibrate(NEW.assign(huge=np.nan))
    is_same = model.predict_interval(NEW[:1]) == numbers.predict_interval(NEW[:1])
    assert is_same.all(axis=2).tolist() == [[False, True, False]]
