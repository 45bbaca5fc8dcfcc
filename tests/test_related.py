"""Related tables through the estimators: the space, serving, saving, and bad input."""

import pickle
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import pipeline_of, quick, run_onnx

import autoflow
from autoflow import Related
from autoflow.exceptions import DataWarning
from autoflow.related.linking import link_tables
from hdl.errors import HDLError

# The target below is one of the features, which is rightly suspected of leaking.
pytestmark = pytest.mark.filterwarnings("ignore::autoflow.exceptions.LeakWarning")

START = pd.Timestamp("2024-01-01")
# Names that would break out of a query or of code, if they were not quoted.
AMOUNT, TOYS = 'amount "net"; --', "toys') OR (1=1"
TOY_SUM = f"sum of orders.{AMOUNT}, last 30 days, aisle = {TOYS}"


def make_shop(n_customers=150, seed=0):
    """The target is what a customer spent on toys in the 30 days before the cut-off."""
    random, n_orders = np.random.default_rng(seed), 12 * n_customers
    main = pd.DataFrame({"customer": np.arange(n_customers), "age": random.random(n_customers)})
    main["as_of"] = START + pd.to_timedelta(random.integers(50, 60, n_customers), "D")
    products = pd.DataFrame({"product": range(6), "aisle": [TOYS, "food"] * 3})
    orders = pd.DataFrame(
        {
            "customer": random.integers(5, n_customers, n_orders),
            "at": START + pd.to_timedelta(random.integers(0, 70, n_orders), "D"),
            "product": random.integers(0, 6, n_orders),
            AMOUNT: random.random(n_orders).round(2),
        }
    )
    homes = pd.DataFrame({"customer": main.customer[3:], "since": START})
    homes = homes.assign(rooms=homes.customer % 4, kind=np.where(homes.customer % 3, "flat", "hut"))
    joined = main.merge(orders[orders["product"] % 2 == 0])
    recent = joined[(joined.as_of - joined["at"]).dt.days.between(1, 30)]
    main["y"] = recent.groupby("customer")[AMOUNT].sum().reindex(main.customer).fillna(0).to_numpy()
    return main, {"orders": orders, "products": products, "homes": homes}


def linked(tables):
    return {
        "orders": Related(tables["orders"], on="customer", time="at"),
        "products": Related(tables["products"], on="product", to="orders"),
        "homes": Related(tables["homes"], on="customer"),
    }


SPACE = {
    "_extends": "auto",
    "orders->num": {
        "_chain": [
            {"_name": "aggregate.windows", "max_features": 3},
            {"_name": "aggregate.custom", "function": np.median, "sql": "median({})"},
        ]
    },
    "products->num": {"_name": "aggregate.per_category", "windows": ["30D"], "max_features": 4},
    "num,extra->target": {"_name": "lightgbm", "min_child_samples": 3, "learning_rate": 0.2},
}


def fitted(space, main, tables, **settings):
    model = quick(space, regression=True, **{"cv": 2} | settings)
    return model.fit(main, "y", time_column="as_of", gap=0, related=linked(tables))


@pytest.fixture(scope="module")
def model():
    return fitted(SPACE, *make_shop())


@pytest.fixture(scope="module")
def new():
    return make_shop(40, seed=1)


def test_the_feature_that_matters_is_found_named_and_exact(model, new):
    main, tables = new
    features = model.features(main.set_axis([7] * len(main)), related=tables)
    assert features.index.tolist() == [7] * len(main)
    np.testing.assert_allclose(features[TOY_SUM], main.y)
    assert {f"median of orders.{AMOUNT}", "homes.kind", "days since homes.since"} <= {*features}
    assert len(features.columns) < 20
    assert model.score(main, main.y, related=linked(tables)) > 0.8
    assert model.n_features_in_ == 3


def test_every_method_that_takes_rows_takes_the_tables(model, new, tmp_path):
    main, tables = new
    about = {"related": tables}
    predicted = model.predict(main, **about)
    assert model.evaluate(main, **about)["r2"] > 0.8
    low, high = model.predict_interval(main, **about).T
    assert ((low <= predicted) & (predicted <= high)).all()
    parts = model.contributions(main[:5], background=main[5:9], n_orders=2, **about)
    assert parts.abs().sum().idxmax() == TOY_SUM
    assert model.explain(main[20:21], **about).value[TOY_SUM] == pytest.approx(main.y[20])
    assert model.permutation_importance(main, n_repeats=1, **about).index[0] == TOY_SUM
    tripled = tables | {"orders": tables["orders"].assign(**{AMOUNT: lambda t: t[AMOUNT] * 30})}
    assert model.drift(main, related=tripled).drifted[TOY_SUM]
    assert model.prediction_drift(main, related=tripled).drifted.any()
    workflow = model.best_workflow_
    assert workflow.score(main, main.y, **about) > 0.8
    assert ("num", TOY_SUM) in workflow.trace(main, **about)["products->num"]
    model.report(tmp_path / "report.html", main, **about)
    assert "last 30 days, aisle = toys&#39;) OR" in (tmp_path / "report.html").read_text("utf-8")


def test_one_row_needs_only_its_own_rows_and_may_have_none(model, new):
    main, tables = new
    expected = model.predict(main, related=tables)
    for at in (0, 20):
        orders = tables["orders"][tables["orders"].customer == at]
        own = tables | {"orders": orders.astype({"at": str}).to_dict("records")}
        assert model.predict(main.iloc[at].to_dict(), related=own) == pytest.approx(expected[at])
    assert model.predict(main[:0], related=tables).shape == (0,)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e40, "7", None])
def test_a_wide_row_of_features_is_read_as_in_a_table(odd):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 10))).add_prefix("x")
    schema = autoflow.DataManager(frame)._schema
    row = frame.iloc[0].to_dict() | {"x3": odd}
    in_a_table = schema.read(pd.DataFrame([row, row])).matrix()
    np.testing.assert_array_equal(schema.read(row).matrix(), in_a_table[:1])


def test_the_query_and_the_onnx_file_together_equal_predict(model, new, tmp_path):
    main, tables = new
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        for name, table in {"main": main, **tables}.items():
            connection.register(name, table)
        rows = connection.sql(model.to_sql()).df()
    model.to_onnx(tmp_path / "model.onnx")
    expected = model.predict(main, related=tables)
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", rows)[0], expected, atol=1e-5)
    np.testing.assert_array_equal(model.predict(rows), expected)
    np.testing.assert_allclose(model.onnx_inputs(main, related=tables)[TOY_SUM], main.y)


def test_the_code_makes_the_same_features_and_predictions(model, new):
    main, tables = make_shop()
    pipeline = pipeline_of(model.best_workflow_.to_code())
    pipeline.fit(main.drop(columns="y"), main.y, related=tables)
    again = pickle.loads(pickle.dumps(model.best_workflow_)).fit(main, "y", related=tables)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(pipeline)).predict(new[0], related=new[1]),
        again.predict(new[0], related=new[1]),
    )


def test_the_default_space_is_saved_resumed_refitted_and_drawn(new, tmp_path):
    main, tables = make_shop(80)
    tables["orders"]["email"] = [f"person{at}@example.com" for at in range(len(tables["orders"]))]
    new_tables = new[1] | {"orders": new[1]["orders"].assign(email="")}
    model = fitted("auto", main, tables, store=tmp_path / "store")
    space = model.workflow_space_
    assert {"orders->num", "products->num", "homes->nan"} <= space.to_dict().keys()
    assert "aggregate.windows" in space.draw().source
    assert "aggregate.all" in model.draw().source
    assert b"@example.com" not in pickle.dumps(model)
    expected = model.predict(new[0], related=new_tables)
    model.save(tmp_path / "model.autoflow")
    for name, table in new_tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = {name: tmp_path / f"{name}.csv" for name in new_tables}
    loaded = autoflow.load(tmp_path / "model.autoflow")
    np.testing.assert_array_equal(loaded.predict(new[0], related=files), expected)
    bare = autoflow.load(tmp_path / "model.autoflow", fitted=False).refit(main, related=tables)
    assert np.corrcoef(bare.predict(new[0], related=files), expected)[0, 1] > 0.9
    tables["orders"][AMOUNT] += 1
    with pytest.raises(ValueError, match="store"):
        fitted("auto", main, tables, store=tmp_path / "store")


def test_a_file_opens_if_the_best_workflow_uses_features_that_no_member_does(new, tmp_path):
    space = {"_extends": "auto", "products->num": "operate.drop", "num,extra->target": "linear"}
    narrow, wide = (
        fitted(space | {"orders->num": {"_name": "aggregate.all", "max_features": n}}, *make_shop())
        for n in (1, 8)
    )
    narrow._parts = replace(narrow._fitted, best_workflow=wide.best_workflow_)
    narrow.save(tmp_path / "model.autoflow")
    best = autoflow.load(tmp_path / "model.autoflow").best_workflow_
    expected = wide.best_workflow_.predict(new[0], related=new[1])
    np.testing.assert_array_equal(best.predict(new[0], related=new[1]), expected)


def test_a_model_of_one_cutoff_is_validated_in_time_once_it_is_refitted_on_several():
    main, tables = make_shop(60)
    one_cutoff = main.assign(as_of=main.as_of.max())
    model = fitted(SPACE, one_cutoff, tables)
    assert np.isfinite(model.refit(one_cutoff, related=tables).oof_predictions_).all()
    for _ in range(2):
        predicted = model.refit(main, related=tables).oof_predictions_
        assert np.isnan(predicted[main.as_of == main.as_of.min()]).all()


def test_picking_among_many_features_does_not_flatter_the_score():
    random = np.random.default_rng(0)
    main = pd.DataFrame({"key": range(120), "cutoff": 9, "y": [0, 1] * 60})
    noise = pd.DataFrame(random.random((600, 50))).assign(key=[*main.key] * 5, at=1)
    space = {
        "noise->num": {"_name": "aggregate.summary", "max_features": 15},
        "num->target": "linear",
    }
    model = quick(space, metric="roc_auc")
    # One cut-off for all rows gives shuffled folds.
    model.fit(main, "y", time_column="cutoff", related={"noise": Related(noise, "key", "at")})
    assert model.best_score_ < 0.62


@pytest.mark.parametrize("keys", [["7", " 8", "9"], [7.0, 8.0, np.nan], ["007", "8.0", "NA"]])
def test_a_key_matches_whatever_its_dtype(keys):
    main = pd.DataFrame({"key": [7, 8, None]}, dtype="Int64")
    child = pd.DataFrame({"key": keys, "x": [1, 2, 3]})
    tables = link_tables(main, {"child": Related(child, "key")}, None)[0]
    assert tables.looked_up("child", "main").tolist() == [0, 1, -1]


def test_times_in_different_zones_are_compared_as_moments():
    main = pd.DataFrame({"key": [1], "at": [pd.Timestamp("2024-01-01 12:00", tz="Asia/Tokyo")]})
    child = pd.DataFrame({"key": 1, "at": ["2024-01-01T02:59:00Z", "2023-12-31T22:00:00-05:00"]})
    tables = link_tables(main, {"child": Related(child, "key", "at")}, "at")[0]
    assert tables.column("child", "at").tolist() == ["2024-01-01T02:59:00Z"]


MAIN, TABLES = make_shop(30)
ORDERS, PRODUCTS = TABLES["orders"], TABLES["products"]


def orders(on="customer", time="at", to=None, **columns):
    return {"orders": Related(ORDERS.assign(**columns), on, time, to)}


@pytest.mark.parametrize(
    ("related", "message"),
    [
        (orders(on={"customer": "custmer"}), "'orders' has no column 'custmer'.*Did you mean"),
        (orders(on="product"), "main table has no column 'product', which is the key of 'orders'"),
        (orders(time="when"), "'orders' has no column 'when', which is its time"),
        (orders(customer="C1"), "'orders'.*of another type.*'C1'"),
        (orders(customer=ORDERS.customer + 500), "'orders'.*'customer' matches nothing"),
        (orders(to="order"), "'orders': to='order' names no table"),
        (
            orders(to="products") | {"products": Related(PRODUCTS, "product", to="orders")},
            "'orders' -> 'products' -> 'orders' form a cycle",
        ),
        (orders(at=ORDERS["at"].dt.tz_localize("UTC")), "'orders'.*'at' has a time zone.*none"),
        (orders(at="2024-01-01T10:00:00+01:00"), "'orders'.*'at' has a time zone.*none"),
        (orders(at=3.5), "'orders'.*holds numbers, but the cut-off 'as_of' holds dates"),
        (orders(at="soon"), "'orders'.*must hold dates or numbers"),
        (orders(at=pd.Timestamp("2030")), "'orders': no row has its 'at' before the cut-off"),
        ({"orders": Related(ORDERS[:0], "customer")}, "'orders': it has no rows"),
        ({"orders": ORDERS}, r"'orders'.*Related\(table, on="),
        ({"num": Related(ORDERS, "customer")}, "'num'.*Rename it"),
        ([Related(ORDERS, "customer")], "related is a dict"),
    ],
)
def test_bad_links_are_refused_by_name(related, message):
    with pytest.raises(ValueError, match=message):
        quick(regression=True).fit(MAIN, "y", time_column="as_of", gap=0, related=related)


def custom(function):
    return {"_name": "aggregate.custom", "function": function}


def test_a_cutoff_is_not_guessed_against_the_order_of_day_and_month_in_the_related_table():
    day_first = orders(at=ORDERS["at"].dt.strftime("%d/%m/%Y"))
    with pytest.raises(ValueError, match="dates of 'as_of' can be read in two ways"):
        link_tables(MAIN.assign(as_of="03/02/2024"), day_first, "as_of")
    tables, _ = link_tables(MAIN.assign(as_of="02/13/2024"), day_first, "as_of")
    assert tables.cutoffs[0] == pd.Timestamp("2024-02-13").timestamp()


def test_other_mistakes_at_fit_are_refused():
    with pytest.raises(ValueError, match="'orders' has time='at', but fit has no time_column"):
        quick(regression=True).fit(MAIN, "y", related=orders())
    with pytest.raises(ValueError, match="dict of tables"):
        quick(regression=True).fit({"customers": MAIN, "orders": ORDERS}, "y")
    with pytest.warns(DataWarning, match="'orders' has dates in 'at' but no `time`"):
        link_tables(MAIN, orders(time=None), "as_of")
    for edge, message in [
        ({"orders->num": {"_name": "aggregate.windows", "windows": [30]}}, "such as '30D'"),
        ({"orders->num": "scale.standard|aggregate.last"}, "must come first"),
        ({"order->num": "aggregate.last"}, "'order' is no related table. Did you mean 'orders'"),
        ({"num->num": "aggregate.last"}, "'num' is no related table"),
        ({"orders->num": [custom(lambda v: v[0]), custom(lambda v: v[-1])]}, "its own `name`"),
    ]:
        with pytest.raises(HDLError, match=message):
            fitted({"_extends": "auto", **edge}, MAIN, TABLES)


def test_mistakes_at_predict_are_refused(model, new):
    main, tables = new
    for changed, message in [
        ({"products": None}, "needs the related table 'products'"),
        ({"order": ORDERS}, "no related table 'order'. Did you mean 'orders'"),
        ({"orders": ORDERS.drop(columns=AMOUNT)}, "'orders' has no column 'amount"),
        ({"products": pd.concat([PRODUCTS] * 2)}, "'products' had one row for each 'product'"),
        (orders(on="product"), "'orders': it was fitted with on="),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(main, related=tables | changed)
    with pytest.raises(ValueError, match="needs the related table 'orders' and"):
        model.predict(main)
    with pytest.raises(ValueError, match="cut-off 'as_of' is missing or unreadable in 40 rows"):
        model.predict(main.assign(as_of=pd.NaT), related=tables)
    with pytest.warns(DataWarning, match="'orders'.*matches nothing"):
        model.features(main, related=tables | orders(customer=999))
