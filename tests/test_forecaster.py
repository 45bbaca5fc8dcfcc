"""The forecaster, as its users call it."""

import doctest
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from autoflow import AutoFlowForecaster, AutoFlowRegressor, load
from autoflow.components.catalogue import BUILT_IN
from autoflow.exceptions import DataWarning
from autoflow.forecasting import backtests, forecaster, training
from autoflow.forecasting import model as forecast_model
from autoflow.forecasting import space as spaces
from autoflow.forecasting.history import learn_history
from autoflow.forecasting.quantiles import QuantileModel
from autoflow.forecasting.rows import ForecastRows
from autoflow.search.execution import choosing
from autoflow.search.execution.pools import InlinePool
from autoflow.search.policy.proposal import walk
from autoflow.task.losses import SquaredError

pytestmark = pytest.mark.usefixtures("few_rounds")

HORIZON, LEARNER, KEYS = 4, "scaled,features->target", ["shop", "item"]
WEEK = np.array([0.8, 0.9, 1.0, 1.0, 1.2, 1.6, 0.5])
TREES = {"_name": "lightgbm", "n_estimators": 30, "learning_rate": 0.3, "num_leaves": 12}
SMALL = {"_extends": "auto", LEARNER: [TREES, "theta"]}


def sales(days=84, shops=2, items=4):
    """Daily sales of very different sizes, with a week, promotions, and 5% of noise."""
    random = np.random.default_rng(0)
    levels = [
        [f"s{n}" for n in range(shops)],
        range(items),
        pd.date_range("2024-01-01", periods=days),
    ]
    frame = pd.MultiIndex.from_product(levels, names=[*KEYS, "day"]).to_frame(index=False)
    frame["promotion"] = (random.random(len(frame)) < 0.25).astype(int)
    frame["weather"] = random.choice(["sun", "rain"], len(frame))
    frame["visitors"] = random.normal(size=len(frame))
    frame["floor"] = frame.item // 2 * 1.5
    mean = 10.0 ** (frame.item % 4) * WEEK[frame.day.dt.day_of_week] * (1 + frame.promotion)
    return frame.assign(units=mean * random.normal(1, 0.05, len(frame)))


WHOLE = sales()
PAST, FUTURE = (WHOLE[side] for side in (WHOLE.day < "2024-03-21", WHOLE.day >= "2024-03-21"))


def quick(space=SMALL, **options):
    settings = {"horizon": HORIZON, "time_limit": None, "max_trials": 1, "n_jobs": 1, "cv": 1}
    return AutoFlowForecaster(space, verbose=0, **settings | options)


def fit(model, frame=PAST):
    return model.fit(frame, "units", time_column="day", series=KEYS, known=["promotion", "weather"])


def alone(learner, values, **options):
    frame = pd.DataFrame(
        {"t": pd.date_range("2020-01-01", periods=len(values), freq="QS"), "y": values}
    )
    model = quick({"history->target": learner}, **options).fit(frame, "y", time_column="t")
    return model.predict(frame).prediction.to_numpy()


@pytest.fixture(scope="module")
def model():
    return fit(quick(max_trials=2))


def test_it_forecasts_the_right_periods_with_their_covariates(model):
    forecast = model.predict(PAST, FUTURE, quantiles=[0.9, 0.1])
    assert list(forecast) == [*KEYS, "day", "prediction", "q0.1", "q0.9"]
    expected = FUTURE[[*KEYS, "day"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(forecast[[*KEYS, "day"]], expected)
    pd.testing.assert_frame_equal(model.future_rows(PAST), expected)
    # A forecast that was a day off, or missed the promotions, would be off by 30% or more.
    assert np.abs(forecast.prediction / FUTURE.units.to_numpy() - 1).mean() < 0.12
    assert (model.frequency_, model.seasons_) == ("D", (7,))
    assert model.validation_.score.item() > 0.5 * model.validation_.baseline.item()
    assert model.leaderboard_.weight.sum() == pytest.approx(1)


def test_a_forecast_depends_on_its_own_series_alone(model, monkeypatch):
    whole = model.predict(PAST, FUTURE, quantiles=0.9)
    some = PAST[PAST.item == 2].sample(frac=1, random_state=0)
    expected = whole[whole.item == 2].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict(some, FUTURE, quantiles=0.9), expected, rtol=1e-5)
    larger = model.predict(some.assign(units=some.units * 1e6), FUTURE)
    np.testing.assert_allclose(larger.prediction, expected.prediction * 1e6, rtol=1e-2)
    monkeypatch.setattr(forecast_model, "_BATCH_ROWS", 12)
    pd.testing.assert_frame_equal(model.predict(PAST, FUTURE, quantiles=0.9), whole, rtol=1e-5)


@pytest.mark.parametrize(
    "name", [n for n, c in BUILT_IN.items() if n.startswith("series.") and n != "series.calendar"]
)
def test_no_step_reads_beyond_the_origin(name, model):
    history = model._read(WHOLE)
    rows, schema = (
        ForecastRows.ahead(history, history.panel.histories.start + 30),
        model.workflow_space_._schema,
    )
    step = BUILT_IN[name].factory()

    def table_of(rows):
        table = rows.table(schema)
        groups = ("history", name.removeprefix("series."))
        return table.select(table.where(lambda _, column: column.profile.group in groups))

    def made(table):
        values = table.blocks[0].values
        return values if isinstance(values, np.ndarray) else values.scaling.context

    before = made(step.learn(table_of(rows), None, 0))
    age = np.arange(len(history.panel.values)) % (84 + HORIZON)
    history.panel.values[age >= 30] = 1e9
    history.panel.covariates["visitors"][age >= 30] = 1e9
    history.panel.covariates["promotion"][age >= 30 + HORIZON] = 1e9
    assert before.size
    np.testing.assert_array_equal(made(step.apply(table_of(rows))), before)


def test_odd_series(model):
    own = PAST[(PAST.shop == "s0") & (PAST.item == 1)]
    odd = {
        "one value": own[-1:],
        "short": own[-5:],
        "constant": own.assign(units=7.0),
        "zero": own.assign(units=0.0),
        "intermittent": own.assign(units=(np.arange(len(own)) % 9 == 0) * 2.0),
        "ended": own[:40],
        "long blank": own.assign(units=own.units.where(own.day < "2024-01-10")),
        "holes": own[::3],
        "negative": own.assign(units=-own.units),
        "no value": own[-2:].assign(units=np.nan),
    }
    history = pd.concat(frame.assign(shop=name) for name, frame in odd.items())
    future = model.future_rows(history).assign(promotion=0, weather="snow")
    with pytest.warns(DataWarning, match="shop=no value, item=1, have no value yet"):
        forecast = model.predict(history, future, quantiles=[0.01, 0.1, 0.5, 0.9, 0.99])
    values = forecast.set_index("shop").drop(columns=["item", "day"])
    assert np.isfinite(values).all(axis=None) and (np.diff(values.filter(like="q")) >= 0).all()
    assert (values.drop("negative") >= 0).all(axis=None) and values.prediction["negative"].max() < 0
    np.testing.assert_allclose(
        values.loc[["constant", "zero"]].prediction, np.repeat([7, 0], 4), atol=1e-9
    )
    for name in ("one value", "short", "ended", "long blank", "holes"):
        assert values.prediction[name].between(2, 30).all(), name
    assert (values["q0.9"]["one value"] > values["q0.1"]["one value"]).all()
    assert forecast.day[forecast.shop == "ended"].min() == pd.Timestamp("2024-02-10")


def test_totals_add_up_and_have_narrower_bands(model):
    parts = model.predict(PAST, FUTURE, quantiles=[0.1, 0.9]).assign(
        floor=lambda f: f.item // 2 * 1.5
    )
    for by in (["floor"], ["item"], []):
        totals = model.predict(PAST, FUTURE, quantiles=[0.1, 0.9], by=by)
        summed = parts.groupby([*by, "day"])[["prediction", "q0.1", "q0.9"]].sum().reset_index()
        pd.testing.assert_frame_equal(totals[[*by, "day", "prediction"]], summed.iloc[:, :-2])
        assert (totals["q0.9"] - totals["q0.1"] < summed["q0.9"] - summed["q0.1"]).all()
    each = model.predict(PAST, FUTURE, quantiles=[0.1, 0.9], by=KEYS)
    pd.testing.assert_frame_equal(each, parts.drop(columns="floor"))
    # A column that the model never saw can group the series too.
    regions = model.predict(PAST.assign(region="in " + PAST.shop), FUTURE, by="region")
    assert regions.region.unique().tolist() == ["in s0", "in s1"]
    np.testing.assert_allclose(regions.prediction, parts.groupby(["shop", "day"]).prediction.sum())
    with pytest.raises(ValueError, match="constant in each series, and 'promotion' is not"):
        model.predict(PAST, FUTURE, by="promotion")
    with pytest.warns(DataWarning, match="end at different times.*shop=s1, item=3 at 2024-03-19"):
        model.predict(PAST[:-1], WHOLE, by=[])


def test_bands_cover_each_step_and_size_and_the_total():
    """On random walks that share half of their variance, with the last value as the forecast."""
    random, count, length = np.random.default_rng(0), 120, 1_200
    moves = random.normal(size=(count, length)) + random.normal(size=length)
    walks = (1_000 + moves.cumsum(axis=1)) * np.geomspace(1, 1e4, count)[:, None]
    frame = pd.DataFrame({"k": np.arange(count).repeat(length), "t": np.tile(range(length), count)})
    history = learn_history(frame.assign(y=walks.ravel()), "y", "t", "k", None, 6, None)

    def forecasts(ages):
        rows = ForecastRows.ahead(history, (history.panel.histories.stop[:, None] - ages).ravel())
        return rows, rows.pasts.seasonal_naive(), np.tile(ages.repeat(6), count)

    rows, predicted, age = forecasts(np.arange(600, 1_140, 9))
    groups = history.series.take(rows.series)
    quantiles = QuantileModel.learn(rows.pasts, predicted, rows.actual, age, groups, SquaredError())
    rows, predicted, age = forecasts(np.arange(6, 600, 6))
    errors, missed = quantiles.errors(rows.pasts, predicted, [0.1, 0.9]), rows.actual - predicted
    is_covered = (errors.quantiles[:, 0] < missed) & (missed < errors.quantiles[:, 1])
    by_cell = pd.Series(is_covered).groupby([rows.pasts.step, rows.series // 60]).mean()
    assert by_cell.between(0.74, 0.87).all()
    width = pd.Series(np.ptp(errors.quantiles, axis=1)).groupby(rows.pasts.step).mean()
    assert width[6] / width[1] == pytest.approx(np.sqrt(6), rel=0.2)
    totals = pd.factorize(age * 10 + rows.pasts.step)[0]
    low, high = quantiles.of_totals(errors, totals, [], [0.1, 0.9]).T
    assert (
        0.72
        < np.mean((low < np.bincount(totals, missed)) & (np.bincount(totals, missed) < high))
        < 0.88
    )


def test_one_mistyped_value_does_not_widen_the_bands_of_other_series():
    own = PAST[PAST.shop == "s0"]
    mistyped = own.assign(units=own.units.mask((own.item == 0) & (own.day == "2024-03-19"), 1e9))
    # The space reads no covariate, though the table has some of each kind.
    model = fit(quick({"history->target": "seasonal_naive"}), mistyped)
    forecast = model.predict(own, FUTURE, quantiles=0.9)
    assert (forecast["q0.9"] < 6 * forecast.prediction).all()


def test_a_series_that_is_always_negative_leaves_the_others_their_floor():
    own = PAST[(PAST.shop == "s0") & (PAST.item < 2)]
    sparse = np.random.default_rng(0).random(len(own)) < 0.3
    own = own.assign(units=np.where(own.item == 0, sparse, -own.units))
    model = fit(quick({"history->target": "window_average"}), own)
    lowest = model.predict(own, FUTURE, quantiles=0.01).groupby("item")["q0.01"].max()
    assert lowest[0] == 0 and lowest[1] < 0


def test_evaluate_scores_the_last_periods_beside_seasonal_naive(model):
    errors = model.evaluate(WHOLE)
    scale = PAST.groupby(KEYS).units.diff(7).abs().groupby([PAST.shop, PAST.item]).mean()
    forecasts = {
        "model": model.predict(PAST, FUTURE).prediction.to_numpy(),
        "seasonal_naive": WHOLE.groupby(KEYS).units.shift(7)[FUTURE.index].to_numpy(),
    }
    for name, forecast in forecasts.items():
        missed = np.abs(forecast - FUTURE.units.to_numpy())
        assert errors[name]["mase"] == pytest.approx((missed / scale.to_numpy().repeat(4)).mean())
        assert errors[name]["mae"] == pytest.approx(missed.mean())
    with pytest.warns(DataWarning, match="trained on the periods that are scored"):
        model.evaluate(WHOLE[WHOLE.day < "2024-03-22"])
    with pytest.raises(ValueError, match="nothing to score"):
        model.evaluate(FUTURE)


def test_local_models():
    season = np.tile([0.7, 1.0, 1.5, 0.8], 11)
    rising = (100 + 3.0 * np.arange(44)) * season
    np.testing.assert_array_equal(alone("seasonal_naive", rising[:40]), rising[36:40])
    np.testing.assert_allclose(alone("ets", rising[:40]), rising[40:], rtol=0.03)
    # Theta carries on half of a trend.
    np.testing.assert_allclose(alone("theta", np.arange(40.0)), 39 + np.arange(1, 5) / 2, atol=0.05)
    sparse = [0.0, 0, 0, 8] * 10
    assert set(alone("window_average", sparse)) == {2}
    assert set(alone("window_average", sparse, metric="mase")) == {0}
    with pytest.raises(ValueError, match="ets forecasts time series"):
        AutoFlowRegressor(
            {"num->target": "ets"}, time_limit=None, max_trials=1, n_jobs=1, verbose=0
        ).fit(rising[:, None], season)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("rmsse", 1.0),
        ("mase", 0.0),
        ("neg_mean_poisson_deviance", 1.0),
    ],
)
def test_the_metric_chooses_means_or_medians(metric, expected):
    frame = sales(days=40, shops=20)[[*KEYS, "day"]]
    units = 4.0 * (np.random.default_rng(0).random(len(frame)) < 0.25)
    frame = frame.assign(units=units)
    space = {
        "history->scaled": {"_name": "series.standardize", "log": True, "center": "mean"},
        "scaled->lags": "series.lags",
    }
    space["scaled,lags->target"] = {**TREES, "n_estimators": 20, "num_leaves": 4}
    model = quick(space, metric=metric).fit(frame, "units", time_column="day", series=KEYS)
    assert model.predict(frame).prediction.mean() == pytest.approx(expected * units.mean(), abs=0.2)


@pytest.mark.parametrize("values", [[1.0, 3, 2], [5.0] * 12, [0.0] * 12, [1.0, 2, 3, 4] * 5])
def test_a_single_tiny_series(values):
    frame = pd.DataFrame({"t": range(len(values)), "y": values})
    model = quick(cv=None).fit(frame, "y", time_column="t")
    forecast = model.predict(frame, quantiles=[0.1, 0.9], by=[])
    assert np.isfinite(forecast).all(axis=None)
    if len(values) > 3:
        np.testing.assert_allclose(forecast.prediction, values[:4], atol=0.02)


def test_every_portfolio_entry_is_in_the_space_as_written(model):
    rows = ForecastRows.ahead(history := model._read(PAST), history.panel.histories.stop)
    task, schema = model._parts.ensemble.task, model.workflow_space_._schema
    space = spaces.bind_space(spaces.parse_space("auto"), schema, task, 0.5, [(rows.pasts, 0)])
    keys = []
    for entry in spaces.portfolio(space, rows.pasts):
        if entry.learner != "chronos":
            trial = walk(space, entry.answer, "").trial
            chosen = {edge.key: edge.candidates[0].steps[0] for edge in trial.workflow.edges}
            for edge in entry.workflow.edges:
                step = edge.candidates[0].steps[0]
                assert chosen[edge.key].name == step.name
                assert step.parameters.items() <= chosen[edge.key].parameters.items()
            keys.append(trial.key)
    assert len(set(keys)) == len(keys) > 10


def test_own_steps_and_edited_spaces(model):
    own = {"_chain": ["impute.fill_num", StandardScaler(), Ridge()]}
    space = {"_extends": "auto", LEARNER: own, "lowR_cat->categories": "operate.drop"}
    assert fit(quick(space)).evaluate(WHOLE).model["wape"] < 0.2
    again = fit(quick(model.workflow_space_.to_dict()))
    assert again.best_score_ == model.leaderboard_.set_index("trial").score[0]
    with pytest.raises(ValueError, match="also needs the series themselves"):
        fit(quick({"history,known,past->lags": "series.lags", "lags->target": "lightgbm"}))


def test_saving_and_refitting(model, tmp_path):
    expected = model.predict(PAST, FUTURE, quantiles=[0.1], by="shop")
    model.save(path := tmp_path / "model.autoflow")
    for copy in (
        load(path),
        pickle.loads(pickle.dumps(model)),
        load(path, fitted=False).refit(PAST),
    ):
        pd.testing.assert_frame_equal(
            copy.predict(PAST, FUTURE, quantiles=[0.1], by="shop"), expected
        )
    # Promotions now halve the sales, which only training can tell.
    changed = WHOLE.assign(units=WHOLE.units / 4**WHOLE.promotion)
    refitted = load(path).refit(changed[changed.day < "2024-03-21"])
    assert refitted.evaluate(changed).model["wape"] < 0.15
    assert refitted._outline()["model_id"] != model._outline()["model_id"]
    with pytest.raises(ValueError, match="horizon has changed"):
        refitted.set_params(horizon=9).predict(PAST, FUTURE)
    assert clone(model).get_params() == model.get_params()


def test_a_store_resumes_and_knows_its_series(model, tmp_path):
    fit(quick(store=tmp_path))
    resumed = fit(quick(store=tmp_path, max_trials=2))
    pd.testing.assert_frame_equal(resumed.predict(PAST, FUTURE), model.predict(PAST, FUTURE))
    with pytest.raises(ValueError, match="made for another table .*promotion"):
        fit(quick(store=tmp_path), PAST.assign(promotion=1 - PAST.promotion))


def test_on_dask(model):
    distributed = pytest.importorskip("distributed")
    options = {
        "processes": False,
        "n_workers": 1,
        "threads_per_worker": 1,
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client:
        remote = fit(quick(max_trials=2, client=client))
    pd.testing.assert_frame_equal(remote.predict(PAST, FUTURE), model.predict(PAST, FUTURE))


def test_the_report(model, tmp_path):
    path = tmp_path / "report.html"
    model.report(path, WHOLE[WHOLE.item < 1].assign(shop=lambda f: "<b>$" + f.shop))
    page = path.read_text(encoding="utf-8")
    assert "what happened" in page and "Error by step" in page and "seasonal naive" in page
    assert "shop=&lt;b&gt;$s0, item=0" in page and "<b>$" not in page
    model.save(saved := tmp_path / "model.autoflow")
    assert f"<code>{load(saved)._outline()['model_id']}</code> · trained on 20" in page
    assert "The past, on one scale" in page and "Its RMSSE is " in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon is a number of periods"),
        ({"horizon": "4W"}, "horizon is a number of periods"),
        ({"cv": [([0], [1])]}, "cv is the number of backtests"),
        ({"cv": 100}, "too short for cv=100"),
        ({"metric": "masse"}, "masse"),
        ({"monotonic_cst": {"promotion": 1}}, "cannot keep monotonic_cst"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fit(quick(**options))


def test_bad_quantiles_and_blank_last_rows(model):
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict(PAST, FUTURE, quantiles=[10, 90])
    assert "q0.3" in model.predict(PAST, FUTURE, quantiles=np.linspace(0.1, 0.9, 9))
    blank = WHOLE.assign(units=WHOLE.units.where(WHOLE.day < "2024-03-21"))
    with pytest.warns(DataWarning, match="the forecast starts after them"):
        model.predict(blank, model.future_rows(blank).assign(promotion=0, weather="sun"))


def test_a_large_history_leaves_room_for_several_workers(monkeypatch):
    """A worker holds a sample of the rows, however large the history is."""
    monkeypatch.setattr(choosing, "free_bytes", lambda: 5e9)
    monkeypatch.setattr(choosing, "ProcessPool", lambda size, threads: InlinePool(detached=False))
    cells = training._cells_for_a_worker((22_000_000, 5), 300_000)
    limits = quick(time_limit=300)._settings().limits
    assert choosing.executor_for(replace(limits, cores=2), None, cells, False, 0)[1] == 2


def test_the_docstrings_example():
    assert doctest.testmod(forecaster) == (0, 4)


def test_many_series_are_sampled_for_training_and_all_forecast(monkeypatch):
    monkeypatch.setattr(backtests, "MOST_SLOTS", 400)
    monkeypatch.setattr(backtests, "_MOST_PERIODS", 70)
    model = fit(quick())
    assert model._searched.scores.series == 5
    errors = model.evaluate(WHOLE)
    assert len(model.predict(PAST, FUTURE)) == 32
    assert errors.model["mase"] < 0.5 * errors.seasonal_naive["mase"]
