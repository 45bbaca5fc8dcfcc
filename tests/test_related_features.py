"""Features from related tables against a plain filter and against their SQL, with no search."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoflow.components.aggregators import Custom, Everything, proposals
from autoflow.related import aggregation, batches, keys
from autoflow.related.description import describe_child
from autoflow.related.feature_set import RelatedFeatures
from autoflow.related.features import Age, Aggregate, Column, name_of
from autoflow.related.linking import link_tables
from autoflow.related.links import Related
from autoflow.related.sql import to_sql
from autoflow.related.times import TimeColumn

START = pd.Timestamp("2024-01-01")
LINKS = {
    "orders": {"on": "customer", "time": "at"},
    "products": {"on": "product", "to": "orders"},
    "items": {"on": {"order_id": "order"}, "to": "orders"},
    "refunds": {"on": "order_id", "time": "at", "to": "orders"},
    "reviews": {"on": "product", "time": "at", "to": "products"},
    "homes": {"on": "customer"},
    "weather": {"on": ["city", "zone"], "time": "at", "to": "homes"},
}


def make_tables(seed, size=60):
    """Times are whole days out of few, so that many rows tie with each other and with cut-offs."""
    random = np.random.default_rng(seed)

    def days(count):
        return START + pd.to_timedelta(random.integers(0, 12, count), "D")

    def numbers(count):
        return random.choice([np.nan, -0.3, 0.1, 0.2, 7.5, 1e6], count)

    def frame(count, **columns):
        made = {
            name: own(count) if callable(own) else random.choice(own, count)
            for name, own in columns.items()
        }
        return pd.DataFrame(made)

    return {
        "main": frame(12, customer=range(7), cutoff=days),
        "orders": frame(
            size, order_id=np.arange, customer=range(6), at=days, product=range(5), amount=numbers
        ),
        "products": frame(4, product=np.arange, aisle=lambda _: ["toys", "food"] * 2, cost=numbers),
        "items": frame(size, order=range(size), weight=numbers),
        "refunds": frame(size, order_id=range(size), at=days, paid=numbers),
        "reviews": frame(size // 4, product=range(5), at=days, stars=numbers),
        "homes": frame(5, customer=np.arange, city=["a", "b"], zone=[1, 2], since=days),
        "weather": frame(size, city=["a", "b"], zone=[1, 2], at=days, rain=numbers),
    }


def all_features(frames, links, time_column="cutoff", extra=()):
    related = {name: Related(frames[name], **link) for name, link in links.items()}
    tables, readers = link_tables(frames["main"], related, time_column)
    features = list(extra)
    for name, link in tables.links.items():
        if link.time or (link.parent == "main" and not link.is_lookup):
            child = describe_child(name, tables, readers)
            for step in (Everything(), Custom(function=np.median, sql="median({})")):
                features += proposals(step, child, lambda _: True)
    return RelatedFeatures.of(tables, readers, {name_of(f): f for f in features})


@pytest.fixture(scope="module")
def made():
    since = Column("homes", "since")
    return all_features(make_tables(0, 200), LINKS, extra=[Age(since), Column("homes", "city")])


def plain_rows(frames, row):
    """What one main row may see of each table with a time, by joining and then filtering."""
    before = {
        name: frames[name][frames[name]["at"] < row.cutoff].to_dict("records")
        for name in ("orders", "refunds", "reviews", "weather")
    }
    products = frames["products"].set_index("product").to_dict("index")
    orders = [order for order in before["orders"] if order["customer"] == row.customer]
    for order in orders:
        order |= products.get(order["product"], {})
        order["items"] = frames["items"].weight[frames["items"].order == order["order_id"]].tolist()

    def joined(name, key, parents):
        pairs = ((own, order) for own in before[name] for order in parents)
        return [own | {"at": max(own["at"], o["at"])} for own, o in pairs if own[key] == o[key]]

    homes = frames["homes"][frames["homes"].customer == row.customer]
    places = set(zip(homes.city, homes.zone))
    return {
        "orders": orders,
        "refunds": joined("refunds", "order_id", orders),
        "reviews": joined("reviews", "product", [o for o in orders if o["product"] in products]),
        "weather": [own for own in before["weather"] if (own["city"], own["zone"]) in places],
    }


def plain_statistic(statistic, pairs):
    """Of (age in days, value) pairs."""
    pairs = [(age, value) for age, value in pairs if value == value]
    values, ages = [value for _, value in pairs], [age for age, _ in pairs]
    if statistic in ("count", "sum", "distinct", "distinct times"):
        counts = {
            "count": len(values),
            "distinct": len(set(values)),
            "distinct times": len({*ages}),
        }
        return sum(values) if statistic == "sum" else counts[statistic]
    if not values or (statistic == "std" and len(values) < 2):
        return np.nan
    in_order = [value for _, value in sorted((-age, value) for age, value in pairs)]
    return {
        "std": lambda: np.std(values, ddof=1),
        "first": lambda: in_order[0],
        "last": lambda: in_order[-1],
        "since first": lambda: max(ages),
        "since last": lambda: min(ages),
        "trend": lambda: -np.polyfit(ages, values, 1)[0] if len(set(ages)) > 1 else np.nan,
    }.get(statistic, lambda: getattr(np, statistic)(values))()


def plain_feature(feature, rows, cutoff):
    def value_of(row):
        value = feature.value
        if isinstance(value, Aggregate):
            return plain_statistic(
                value.statistic, [(0, weight if value.value else 1) for weight in row["items"]]
            )
        return 1 if value is None else row.get(value.label, np.nan)

    rows = [row | {"age": (cutoff - row["at"]).days} for row in rows]
    rows = [row for row in rows if row["age"] * 86_400 <= (feature.window or np.inf)]
    category, own = feature.category, rows
    if category:
        own = [row for row in rows if str(row.get(category.label)) == feature.level]
    pairs, ages = [(row["age"], value_of(row)) for row in own], [row["age"] for row in rows]
    if feature.statistic == "is last":
        return any(age == min(ages) for age, _ in pairs)
    if feature.statistic == "share":
        return len(own) / len(rows) if rows else np.nan
    if feature.statistic == "rate":
        return plain_statistic("sum", pairs) / max(ages) if rows else np.nan
    return plain_statistic(feature.statistic, pairs)


def related_of(frames):
    return {name: frame for name, frame in frames.items() if name != "main"}


@settings(max_examples=4, deadline=None)
@given(st.integers(0, 10_000))
def test_every_feature_equals_that_of_a_plain_filter_through_all_hops(made, seed):
    frames = make_tables(seed)
    found = made.compute(frames["main"], related_of(frames))
    aggregates = {name: f for name, f in made.features.items() if isinstance(f, Aggregate)}
    for at, row in enumerate(frames["main"][:4].itertuples()):
        rows = plain_rows(frames, row)
        expected = {n: plain_feature(f, rows[f.table], row.cutoff) for n, f in aggregates.items()}
        own = found[list(aggregates)].iloc[at]
        differs = ~np.isclose(own, list(expected.values()), 1e-9, 1e-8, equal_nan=True)
        assert not differs.any(), {name: (own[name], expected[name]) for name in own.index[differs]}


def test_features_are_the_same_in_the_small_steps_that_large_tables_need(made, monkeypatch):
    frames = make_tables(3)
    at_once = made.compute(frames["main"], related_of(frames))
    monkeypatch.setattr(batches, "_SMALL_BATCH_CELLS", 0)
    monkeypatch.setattr(aggregation, "_CACHED_CELLS", 0)
    monkeypatch.setattr(aggregation, "_MOST_RANGES_AT_ONCE", 3 * len(frames["main"]))
    in_steps = made.compute(frames["main"], related_of(frames))
    pd.testing.assert_frame_equal(in_steps, at_once, check_exact=True)


def test_one_row_gets_the_features_that_it_has_among_others(made):
    frames = make_tables(4)
    main = frames["main"][:3].assign(customer=[0, 3, 6])
    among_others = made.compute(main, related_of(frames))
    for at, expected in among_others.iterrows():
        # A log is in order of time, and so needs no sorting.
        own = frames["orders"][frames["orders"].customer == main.customer[at]].sort_values("at")
        row = made.compute_row(main.loc[[at]], related_of(frames) | {"orders": own})
        assert pd.Series(row).dropna().to_dict() == pytest.approx(expected.dropna().to_dict())


def test_columns_that_are_read_together_keep_their_formats_and_missing_codes():
    visits = pd.DataFrame({"customer": [1, 2] * 15, "a": 1.5, "b": True, "c": [np.inf, 2, 3] * 10})
    visits = visits.assign(gaps=[-999, 0, -999, *range(27)], text="$4", unseen=5)
    frames = {"main": pd.DataFrame({"customer": [1, 2]}), "visits": visits}
    sums = {"a": 22.5, "b": 15, "c": 25, "gaps": 169, "text": 60, "unseen": 75}
    expected = {f"sum of visits.{label}": total for label, total in sums.items()}
    made = all_features(frames, {"visits": {"on": "customer"}}, None).keeping(expected)
    now = {"visits": visits.astype({"unseen": str})}
    assert made.compute_row(frames["main"][:1], now) == expected


@pytest.mark.parametrize(
    ("key", "last", "count"),
    [("a", "a", 2_000), ("a", "b", 1_999), ("a", None, 1_999), ("b", "a", 0)],
)
def test_many_rows_of_one_text_key_match_as_few_do(key, last, count):
    children = pd.array([*["a"] * 1_999, last], "string[pyarrow]")
    found = keys.match([np.array([key], object)], [children], [keys.TEXT])
    assert (found.children == found.parents[0]).sum() == count


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_dates_of_any_unit_are_read_as_in_the_main_table(unit):
    dates = pd.DatetimeIndex(["1969-12-31 23:59:58.7654", None, "2024-03-01 10:00:00.1239"])
    dates = dates.as_unit(unit)
    time = TimeColumn.learn(pd.Series(dates))
    np.testing.assert_array_equal(time.read(dates.to_numpy()), time.style.seconds(dates))


def test_rows_from_the_cutoff_on_change_neither_the_features_nor_which_there_are():
    frames = make_tables(1)
    frames["main"]["cutoff"] = cutoff = START + pd.Timedelta(days=8)
    spoilt = dict(frames)
    for name in ("orders", "refunds", "reviews", "weather"):
        later = frames[name][frames[name]["at"] >= cutoff].copy()
        later[later.columns[-1]] = 1e29
        spoilt[name] = pd.concat([later] * 5 + [frames[name]])
    clean, other = all_features(frames, LINKS), all_features(spoilt, LINKS)
    assert clean.features == other.features
    pd.testing.assert_frame_equal(
        other.compute(frames["main"], related_of(spoilt)),
        clean.compute(frames["main"], related_of(frames)),
        check_exact=True,
    )


def run_sql(query, frames):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        for name, frame in frames.items():
            connection.register(name, frame)
        return connection.sql(query).df()


@pytest.mark.parametrize("shared", [(), ("orders", "weather")])
def test_the_sql_gives_the_same_features(made, shared):
    frames = make_tables(2)
    one_of_each = {
        (f.table, f.statistic, *map(type, f[2:5])): name
        for name, f in made.features.items()
        if isinstance(f, Aggregate) and (f.table == "orders" or f.statistic == "sum")
    }
    some = made.keeping({*one_of_each.values(), "homes.city", "days since homes.since"})
    found = run_sql(to_sql(replace(some, shared_tables=shared)), frames)
    assert list(found) == [*frames["main"], *some.features]
    expected = some.compute(frames["main"], related_of(frames))
    assert (
        found.pop("homes.city").fillna("").tolist()
        == expected.pop("homes.city").fillna("").tolist()
    )
    pd.testing.assert_frame_equal(
        found[list(expected)], expected, check_column_type=False, rtol=1e-8, atol=0
    )


@pytest.mark.parametrize(
    ("cutoff", "times", "values", "total"),
    [
        ("2024-04", ["2024-01", "2024-02", "NA"], ["(1.5)", "4.25", "8"], 2.75),
        ("2024-04-01", ["25/01/2024", "26/01/2024", "27 Jan 2024"], ["\u22121", "2-", "8"], 5),
        (40, [*range(1, 30), -999], ["TRUE", "FALSE", "TRUE"] * 10, 19),
    ],
)
@pytest.mark.filterwarnings("ignore::autoflow.exceptions.DataWarning")
def test_the_sql_reads_times_and_numbers_as_they_were_spelt_at_fit(cutoff, times, values, total):
    frames = {
        "main": pd.DataFrame({"customer": [1], "cutoff": [cutoff]}),
        "orders": pd.DataFrame({"customer": 1, "at": times, "x": values}),
    }
    name = "sum of orders.x"
    made = all_features(frames, {"orders": LINKS["orders"]}).keeping({name})
    assert made.compute(frames["main"], {"orders": frames["orders"]})[name].tolist() == [total]
    assert run_sql(to_sql(made), frames)[name].tolist() == [total]
