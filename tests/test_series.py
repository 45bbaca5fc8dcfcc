"""How a long table becomes series: frequencies, seasons, and what is refused."""

import numpy as np
import pandas as pd
import pytest

from autoflow.exceptions import DataWarning
from autoflow.forecasting.backtests import plan_backtests
from autoflow.forecasting.future import add_future
from autoflow.forecasting.history import learn_history, read_history
from autoflow.forecasting.metrics import MASE, RMSSE, error_scales
from autoflow.forecasting.rows import ForecastRows


def read(frame, series=None, known=None, horizon=3, frequency=None):
    return learn_history(frame, "y", "t", series, known, horizon, frequency)


def noise(times):
    return pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=len(times))})


def next_times(history):
    return history.rows_at(*history.future_slots())["t"].tolist()


def two_shops(days=20):
    times = pd.date_range("2024-01-01", periods=days)
    return pd.concat([noise(times).assign(shop=shop) for shop in (7, 12)], ignore_index=True)


@pytest.mark.parametrize(
    ("given", "count", "alias", "seasons"),
    [
        ("min", 300, "min", (60,)),
        ("15min", 800, "15min", (96, 672)),
        ("h", 400, "h", (24, 168)),
        ("D", 60, "D", (7,)),
        ("D", 800, "D", (7, 364)),
        ("B", 600, "B", (5, 260)),
        ("W-THU", 120, "W-THU", (52,)),
        ("2W-MON", 60, "2W-MON", (26,)),
        ("4W-SUN", 30, "4W-SUN", (13,)),
        ("SMS", 60, "SMS", (24,)),
        ("SME", 60, "SME", (24,)),
        ("MS", 40, "MS", (12,)),
        ("ME", 40, "ME", (12,)),
        ("BME", 40, "BME", (12,)),
        ("BMS", 40, "BMS", (12,)),
        ("QS", 20, "QS", (4,)),
        ("QE", 20, "QE", (4,)),
        ("YS", 12, "YS", ()),
        ("YE", 12, "YE", ()),
        (pd.offsets.CustomBusinessDay(weekmask="1111110"), 60, "C", (6,)),
    ],
)
@pytest.mark.parametrize("is_told", [False, True])
def test_frequency_seasons_and_the_next_times(given, count, alias, seasons, is_told):
    times = pd.date_range("2019-01-01", periods=count + 3, freq=given)
    frame = noise(times[:-3]).drop([4, 9]).sample(frac=1, random_state=0)
    history = read(frame, frequency=given if is_told else None)
    assert (history.layout.alias, history.layout.seasons) == (alias, seasons)
    assert next_times(history) == times[-3:].tolist()
    assert np.flatnonzero(np.isnan(history.panel.values[:count])).tolist() == [4, 9]


@pytest.mark.parametrize("day", [15, 30])
def test_months_keep_their_day(day):
    times = [pd.Timestamp(2021, 1, day) + pd.DateOffset(months=n) for n in range(17)]
    assert next_times(read(noise(times[:14]))) == times[14:]


@pytest.mark.parametrize("last", ["2024-03-30 23:00", "2024-10-27 00:00", "2024-11-20 00:00"])
@pytest.mark.parametrize("freq", ["h", "D", "6h"])
def test_daylight_saving(last, freq):
    if freq == "h":
        end = pd.Timestamp(last, tz="Europe/Berlin") + pd.Timedelta(hours=3)
        times = pd.date_range(end=end, periods=900, freq=freq)
    else:
        end = pd.Timestamp(last[:10]) + pd.Timedelta(days=1)
        times = pd.date_range(end=end, periods=900, freq=freq).tz_localize("Europe/Berlin")
    for cells in (times[:-3], times[:-3].map(pd.Timestamp.isoformat))[: 1 + (freq == "h")]:
        history = read(noise(cells))
        assert next_times(history) == times[-3:].tolist()
        assert not np.isnan(history.panel.values[:897]).any()


def test_the_calendar_keeps_the_zone_of_the_fit():
    frame = noise(pd.date_range("2024-07-01", periods=48, freq="h", tz="Asia/Tokyo"))
    history = read_history(frame.assign(t=frame.t.dt.tz_convert("UTC")), read(frame).layout)
    rows = ForecastRows.ahead(history, history.panel.histories.stop)
    assert rows.frame().t.dt.hour.tolist() == [0, 1, 2]


def test_text_periods_and_whole_numbers():
    months = pd.period_range("2020-01", periods=15, freq="M")
    assert next_times(read(noise(months[:12]))) == months[12:].tolist()
    days = pd.date_range("2024-01-01", periods=23)
    in_digits = days[:20].strftime("%Y%m%d").astype(int)
    for cells in (days[:20].strftime("%d.%m.%Y"), days[:20].date, in_digits):
        assert next_times(read(noise(cells))) == days[20:].tolist()
    assert next_times(read(noise(in_digits), frequency=1)) == [20240121, 20240122, 20240123]
    assert next_times(read(noise([202411, 202412, 202501])))[0] == pd.Timestamp("2025-02-01")
    assert next_times(read(noise(days[:20] - days[0]))) == (days[20:] - days[0]).tolist()
    assert next_times(read(noise(np.arange(5, 60, 5)))) == [60, 65, 70]
    assert next_times(read(noise(np.arange(2001.0, 2021)))) == [2021, 2022, 2023]


def test_each_series_keeps_its_own_weekday_and_end():
    parts = [
        noise(pd.date_range(s, periods=9, freq="7D")).assign(k=s)
        for s in ("2024-01-01", "2024-02-02")
    ]
    found = next_times(read(pd.concat(parts), "k", horizon=1))
    assert found == [pd.Timestamp("2024-03-04"), pd.Timestamp("2024-04-05")]


@pytest.mark.parametrize(("season", "count"), [(5, 60), (12, 100), (24, 500), (None, 500)])
def test_seasons_of_whole_numbers_are_found_in_the_values(season, count):
    frame = noise(np.arange(count))
    wave = 6 * np.sin(2 * np.pi * frame.t / season) if season else frame.y.cumsum()
    found = read(frame.assign(y=frame.y + wave + 0.1 * frame.t)).layout.seasons
    assert found == ((season,) if season else ())


def test_roles_of_the_other_columns():
    frame = two_shops().assign(row=range(40), same=1, price=np.arange(40.0) % 3)
    frame = frame.assign(area=frame.shop * 2.5, city=frame.shop.astype(str), visits=frame.y * 2)
    frame = frame.assign(city=frame.city.mask(frame.row == 3), closed=pd.Series({19: "yes"}))
    expected = {"price": "known", "area": "static", "city": "static", "visits": "past"}
    for rows in (frame, frame.sample(frac=1, random_state=0), frame.set_index(["shop", "t"])):
        roles = {c.label: c.role for c in read(rows, "shop", "price").layout.columns.covariates}
        assert roles == expected | {"closed": "past"}


def moved(frame, row, time):
    frame.loc[row, "t"] = pd.Timestamp(time)
    return frame


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            moved(two_shops(), 25, "2024-01-05"),
            {},
            "more than one row for the series shop=12 at 2024-01-05",
        ),
        (two_shops(), {"series": None}, "more than one row for the series at .* name in `series`"),
        (two_shops(), {"frequency": "W"}, "shop=7 at 2024-01-0.* does not fit the frequency"),
        (two_shops(), {"frequency": "B"}, "shop=7 at 2024-01-06 does not fit the frequency 'B'"),
        (two_shops(), {"frequency": "often"}, "one of pandas' names"),
        (
            moved(two_shops(), 20, "1924-01-01"),
            {},
            "shop=12 at 1924-01-01 is followed by 36,525 empty",
        ),
        (moved(two_shops(), 21, None), {}, "missing or unreadable in 1 rows.* shop=12"),
        (two_shops().replace({"shop": {7: None}}), {}, "'shop' names the series, but is missing"),
        (two_shops().assign(y="high"), {}, "must hold numbers"),
        (two_shops().assign(y=np.nan), {}, "has no values"),
        (two_shops().assign(t="soon"), {}, "must hold dates or whole numbers"),
        (two_shops(1), {}, "No series has two different times"),
        (two_shops(), {"known": "y"}, "named twice"),
        (two_shops().assign(prediction=1), {"series": "prediction"}, "its own column"),
        (noise([202451, 202452, 202501]).assign(shop=1), {}, "seem to spell a week"),
        (noise([0.5, 1.0, 1.5]).assign(shop=1), {}, "holds fractions"),
    ],
)
def test_bad_history_is_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        read(frame, **{"series": "shop"} | options)


def test_a_stray_time_is_named_and_does_not_change_the_frequency():
    weeks = noise(pd.date_range("2024-01-01", periods=40, freq="7D"))
    for row, time in ((0, "2023-12-30"), (10, "2024-03-12")):
        with pytest.raises(ValueError, match=f"{time} does not fit the frequency 'W-"):
            read(moved(weeks.copy(), row, time))


def test_sales_without_their_zeros_are_warned_of():
    frame = two_shops(60).assign(y=[1, 2, 3] * 40).sample(frac=0.6, random_state=0)
    with pytest.warns(DataWarning, match="add their rows with a 0"):
        read(frame, "shop")


def test_a_later_history_of_longer_periods_is_warned_of():
    with pytest.warns(DataWarning, match="frequency 'D', but no series has values in two"):
        read_history(two_shops(70)[::7], read(two_shops(), "shop").layout)


def test_future_is_matched_by_series_and_time():
    frame = two_shops(25).assign(price=np.arange(50.0))
    past, future = frame[frame.t < "2024-01-21"], frame[frame.t > "2024-01-18"]
    layout = read(past, "shop", "price").layout

    def prices(table):
        history = read_history(past, layout)
        add_future(history, table)
        return history.panel.covariates["price"][history.future_slots()[1]].tolist()

    assert prices(future[::-1].astype({"shop": str, "t": str})) == [20, 21, 22, 45, 46, 47]
    for form in ("%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y"):
        assert prices(future.assign(t=future.t.dt.strftime(form))) == [20, 21, 22, 45, 46, 47]
    where = "the series shop=12 at 2024-01-22"
    for table, message in [
        (None, "future values of ..price"),
        (future.drop(46), f"no row for {where}"),
        (pd.concat([future, future.loc[[46]]]), f"more than one row for {where}"),
        (future.replace({"price": {46: np.nan}}), f"no value of 'price' for {where}"),
        (future.assign(t="1/2/24"), "the time '1/2/24' for the series shop=7, which cannot be"),
        (future.drop(columns="price"), "no column 'price'"),
    ]:
        with pytest.raises(ValueError, match=message):
            prices(table)


def planned_prices(past, future):
    history = read(past, "shop", "price", horizon=1)
    add_future(history, future)
    return history.panel.covariates["price"][history.future_slots()[1]].tolist()


@pytest.mark.parametrize(
    ("own", "given"),
    [
        (["NA", "null"], ["NA", "null"]),
        (["caf\u00e9", "tea"], ["cafe\u0301", "tea"]),
        (["0007", "0012"], [7, 12]),
        ([7, 12], ["00007", "12.0"]),
        (["North", "South"], ["north", "SOUTH "]),
        # The others are series that this history lacks.
        (["07", "a"], ["07", "a", "7", "A"]),
    ],
)
def test_keys_are_matched_in_any_spelling(own, given):
    past = pd.DataFrame({"shop": np.repeat(own, 3), "t": [0, 1, 2] * 2, "price": 0, "y": 1})
    future = pd.DataFrame({"shop": given, "t": 3, "price": range(len(given))})
    assert planned_prices(past, future[::-1]) == [0, 1]


def test_a_key_from_two_sources_is_one_series():
    frame = noise(range(6)).assign(shop=[7, 7, 7, "7", "7", " 7"])
    assert next_times(read(frame, "shop")) == [6, 7, 8]


def test_a_files_keys_keep_their_spelling(tmp_path):
    (path := tmp_path / "sales.csv").write_text("k,t,y\n1.1,1,5\n1.1,2,6\n1.10,1,7\n1.10,2,8\n")
    assert read(path, "k").series.k.tolist() == ["1.1", "1.10"]


@pytest.mark.parametrize("first", ["2024-04-01", "2024-10-28"])
def test_days_with_offsets_are_matched_across_a_change_of_the_clocks(first):
    days = pd.date_range(end=pd.Timestamp(first) + pd.Timedelta(days=1), periods=12)
    frame = noise(days.tz_localize("Europe/Berlin").map(pd.Timestamp.isoformat))
    frame = frame.assign(shop=1, price=range(12))
    assert planned_prices(frame[:10], frame[10:]) == [10]


def test_a_future_that_cannot_be_used_is_warned_of():
    frame = two_shops().assign(price=np.arange(40.0) % 3)
    with pytest.warns(DataWarning, match="future is not read.* If 'price'"):
        add_future(read(frame, "shop"), frame)


def test_errors_are_scaled_by_the_change_over_a_season_before_the_origin():
    frame = two_shops(30)
    frame.loc[frame.shop == 12, "y"] = 4.0
    history, own = read(frame, "shop", horizon=1), frame.y[:20].diff(7)
    rows = ForecastRows.ahead(history, history.panel.histories.start + 20).pasts
    np.testing.assert_allclose(error_scales(rows, MASE), [own.abs().mean(), np.nan])
    np.testing.assert_allclose(error_scales(rows, RMSSE), [(own**2).mean(), np.nan])


@pytest.mark.parametrize("folds", [None, 1, 4])
def test_backtests_train_only_on_what_precedes_their_origins(folds):
    frame = two_shops(200)[:-30]
    backtests = plan_backtests(read(frame, "shop", horizon=10), 5_000, folds, 0)
    rows, splits = backtests.rows, backtests.validation.backtests
    slots, step = rows.pasts.target_slots, rows.pasts.step
    assert len(splits) == (folds or 1)
    for train, valid in splits:
        assert len(set(backtests.origin_age[valid])) >= 3 and set(step[valid]) == set(range(1, 11))
        for series in (0, 1):
            own_train, own_valid = (side[rows.series[side] == series] for side in (train, valid))
            assert slots[own_train].max() <= (slots - step)[own_valid].min()
    # The final fit has each series' very last period.
    assert set(rows.history.panel.histories.stop - 1) <= set(slots[~rows.pasts.is_backtest])
