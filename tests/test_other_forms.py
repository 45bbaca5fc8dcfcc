"""Missing-value codes, spellings of dates, and values that come in another form at predict."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from autoflow import DataManager
from autoflow.exceptions import DataWarning
from autoflow.manager.profiling import profile_column, profile_plain_numbers
from autoflow.manager.target import infer_task, read_target
from autoflow.manager.times import read_times

pytestmark = pytest.mark.filterwarnings("error::autoflow.exceptions.DataWarning")

DAYS = pd.date_range("2023-01-15", periods=40, freq="11D")
MARCH_15, APRIL_3 = pd.to_datetime(["2023-03-15", "2023-04-03"])
AGES = list(range(20, 60))
NOW = pd.Timestamp.now().year
LONG = [2**60 + 12_345 * n + 1 for n in range(3)]


def schema_of(values, group=None):
    return DataManager({"x": values}, None, group and {group: "x"})._schema


def read(values, new=None, group=None):
    """Read `new` as a column that was fitted on `values`. A row must read alone as in a batch."""
    schema, new = schema_of(values, group), pd.DataFrame({"x": values if new is None else new})
    together = schema.read(new).to_frame().x
    pd.testing.assert_series_equal(schema.read(new[:1]).to_frame().x, together[:1])
    return together.tolist()


@pytest.mark.parametrize(
    ("values", "new", "expected"),
    [
        (["5%", "30%", "60%"], [0.25, 0.5, 45], [25, 50, 45]),
        (["5%", "30%", "60%"], ["0.25", "45", "0.5%"], [25, 45, 0.5]),
        ([0.05, 0.3, 0.6], ["25%", "1%"], [0.25, 0.01]),
        ([5, 30, 60], ["25%", "1%"], [25, 1]),
        ([1200.5, 3], ["$1,000.25", "-$3"], [1000.25, -3]),
        (["08:00", "12:30", "18:00"], [0.5, 0.75], [43_200, 64_800]),
        (DAYS, [45_000, 45_000.5], pd.to_datetime(["2023-03-15 00:00", "2023-03-15 12:00"])),
        (
            DAYS,
            [19_431, 1_678_838_400, 1_678_838_400_000, 20230315],
            [pd.Timestamp("2023-03-15")] * 4,
        ),
        (DAYS, ["15.03.2023", "March 15, 2023", "2023-W11-3"], [pd.Timestamp("2023-03-15")] * 3),
        (DAYS, ["15/03/2023", "15-03-2023", "15.03.23", "15-Mar-23"], [MARCH_15] * 4),
        (DAYS, ["3/15/23 12:00 AM", "3/4/2023"], [MARCH_15, pd.Timestamp("2023-03-04")]),
        (DAYS.strftime("%d/%m/%Y"), ["3/4/23", "03/04/2023 00:00"], [APRIL_3] * 2),
        (DAYS.strftime("%m/%d/%Y %H:%M"), ["04/03/2023", "4/3/23 0:00"], [APRIL_3] * 2),
        (["1,5", "2,25"], [Decimal("1.125")], [1.125]),
        (pd.to_timedelta([1, 50], "h"), ["1:00:00", "1 day, 6:00:00"], [3_600, 108_000]),
        ([44_900, 45_100], pd.to_datetime(["2023-03-15", "2023-03-16"]), [45_000, 45_001]),
        ([19_400, 19_500], ["2023-03-15", "2023-03-16"], [19_431, 19_432]),
        ([20230101, 20231231], pd.to_datetime(["2023-03-15"] * 2), [20230315] * 2),
    ],
)
def test_a_number_in_another_form_is_matched(values, new, expected):
    assert read(values, new) == list(expected)


@pytest.mark.parametrize(
    ("values", "new", "said"),
    [
        (["0.5%", "30%", "80%"], 0.6, "could be percent, or fractions"),
        ([1.5, 90.0], pd.Timestamp("2023-03-15"), "cannot be read"),
        (DAYS, 7, "cannot be read"),
        (DAYS, "03/04/2023", "cannot be read"),
        (DAYS.strftime("%d/%m/%Y"), "03/25/2023", "cannot be read"),
        (["McDonald", "Oslo"], "mcDONALD", "may mean 'McDonald'"),
        (["New York", "Oslo"], "New  York", "may mean 'New York'"),
        (["a", "A"], "\uff41", "may mean"),
        (pd.Categorical([20240131, 7]), float(np.float32(20240131)), "'20240131'. Floats lose"),
        (pd.Categorical([2**60 + 1, 2**60 + 2]), float(2**60), "Floats lose digits"),
    ],
)
@pytest.mark.parametrize("rows", [1, 3])
def test_what_cannot_be_matched_is_warned_of(values, new, said, rows):
    schema = schema_of(values)
    with pytest.warns(DataWarning, match=f"'x'.*{said}"):
        schema.read({"x": [new] * rows})


@pytest.mark.parametrize(
    ("values", "new", "expected"),
    [
        (["north", "New York"], ["NORTH", "new york", "New\xa0York"], ["north", *["New York"] * 2]),
        (["a", "A", "b"], ["A", "a"], ["A", "a"]),
        ([2148, 1960], ["02148", "001960"], ["2148", "1960"]),
        ([0.1, 2.7], np.float32([2.7, 0.1]), ["2.7", "0.1"]),
        (np.float32([0.1, 0.5]), [0.1, 0.5], [repr(float(np.float32(0.1))), "0.5"]),
        (LONG, np.array(LONG, float), list(map(str, LONG))),
    ],
)
def test_a_category_in_another_form_is_matched(values, new, expected):
    assert read(values, new, "cat") == expected


def test_a_new_spelling_is_no_news_where_people_typed_freely():
    towns = [f"Town {n}" for n in range(120)] + ["TOWN 1"]
    assert read(towns * 2, ["TOWN 2"]) == ["TOWN 2"]


def test_long_codes_keep_their_digits_beside_a_null(tmp_path):
    codes = [2**60 + 1, 2**60 + 2]
    table, schema = pa.table({"x": [*codes, None]}), schema_of(codes, "cat")
    parquet.write_table(table, tmp_path / "t.parquet")
    for rows in (tmp_path / "t.parquet", table, polars.from_arrow(table)):
        assert schema.read(rows).to_frame().x[:2].tolist() == list(map(str, codes))


def test_a_files_percent_sign_is_not_lost(tmp_path):
    (tmp_path / "t.csv").write_text("x;n\n0,3%;1\n0,3;2\n")
    assert schema_of(["5%", "60%"]).read(tmp_path / "t.csv").to_frame().x.tolist() == [0.3, 30]


@pytest.mark.parametrize(
    "codes", [[-999], [9999], [999, 999], [-99, -99, 99999], [-999.9], [-999.99], [997, 997]]
)
@pytest.mark.parametrize("dtype", [float, np.float32, str])
def test_a_far_code_is_a_missing_value(codes, dtype):
    values = pd.Series([*codes, *AGES]).astype(dtype)
    np.testing.assert_array_equal(read(values), [np.nan] * len(codes) + AGES)
    described = DataManager({"x": values}).describe().iloc[0]
    assert described.group == "nan" and f"{codes[-1]}, far from all other values" in described.why


@pytest.mark.parametrize(
    "values",
    [
        *([99, 99, *AGES], [999, *AGES], [999_999_999, *AGES], [9999, 9999, 3000, *AGES]),
        *([-999, *range(-900, 900, 20)], [-99, *range(0, 5_000, 50)], [9, 19, 49, 99, 999] * 9),
    ],
)
def test_a_value_that_is_not_far_is_no_code(values):
    assert read(values) == values


@pytest.mark.parametrize(("code", "others"), [(-999, range(-200, 200, 9)), (99_999_999, AGES)])
def test_a_repeated_code_is_a_missing_value(code, others):
    np.testing.assert_array_equal(read([code, code, *others]), [np.nan, np.nan, *others])


@pytest.mark.parametrize("mark", ["Unknown", "n.a.", "N/a", "Null", "#NAME?"])
def test_a_mark_among_numbers_is_missing_in_any_case(mark):
    np.testing.assert_array_equal(read([mark, "1", "2"] * 9)[:3], [np.nan, 1, 2])


def test_a_column_that_is_described_as_numbers_has_no_codes():
    assert read([-999, *AGES], group="num")[0] == -999


@pytest.mark.parametrize(
    ("y", "task", "marks"),
    [
        (["yes", "no"] * 20 + ["NA", "?"], "classification", "'NA' and '?'"),
        ([0, 1] * 20 + [-999, -999], "classification", "-999"),
        (["0", "1"] * 20 + ["-999", "n.a."], "classification", "'n.a.' and -999"),
        ([*AGES, 9999, 9999], "regression", "9999"),
    ],
)
def test_marks_in_a_target_are_missing(y, task, marks):
    described = DataManager({"x": 1, "y": y}, "y", task=task).describe().iloc[1]
    assert described.missing_ratio == 2 / 42 and marks in described.why
    with pytest.raises(ValueError, match="2 missing values, written as") as refusal:
        read_target(pd.Series(y), task)
    assert marks in str(refusal.value)


def test_999_may_be_a_class():
    assert read_target(pd.Series([1, 2, 3, 999] * 10), "classification").n_classes == 4


def test_values_past_a_limit_keep_their_order():
    assert read(["<0.1"] * 9 + ["0.1", "0.5", "200", ">200"])[-5:] == [0.05, 0.1, 0.5, 200, 202]
    for labels in (["<=50K", ">50K"], ["<1", "1", "2", "3"]):
        assert infer_task(pd.Series(labels * 5)) == "classification"


@pytest.mark.parametrize(
    ("texts", "seconds"),
    [
        (["59:30", "1:02:10", "9:05"], [3570, 3730, 545]),
        (["1:23.5", "12:01.25"], [83.5, 721.25]),
        (["1 days 07:00:00", "0 days 00:00:05"], [111_600, 5]),
    ],
)
def test_durations(texts, seconds):
    assert read(texts) == seconds


@pytest.mark.parametrize(
    ("first", "years"), [(1945, 55), (1950, 18), (1990, 30), (1930, 69), (NOW + 3, 6)]
)
def test_two_digit_years_are_one_stretch(first, years):
    days = pd.date_range(f"{first}-01-20", f"{first + years}-01-20", freq="97D")
    assert read(list(days.strftime("%d/%m/%y"))) == list(days)


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["01/02/2020", "01/12/2020", "01/03/2021"], ["2020-02-01", "2020-12-01", "2021-03-01"]),
        (["Nov-2015", "May-2016"], ["2015-11-01", "2016-05-01"]),
        (["2010Q1", "2010-Q4", "Q2 2011"], ["2010-01-01", "2010-10-01", "2011-04-01"]),
        (["2021-W05", "2020W53"], ["2021-02-01", "2020-12-28"]),
        (["2021w5", "2021m11", "3Q2021"], ["2021-02-01", "2021-11-01", "2021-07-01"]),
        (["2021-H2", "H1 2022"], ["2021-07-01", "2022-01-01"]),
        (["2020. 03. 25.", "2021년 4월 5일"], ["2020-03-25", "2021-04-05"]),
        (
            ["25NOV2015:10:30:00"] * 2 + ["03DEC2016:11:00:00"],
            ["2015-11-25 10:30"] * 2 + ["2016-12-03 11:00"],
        ),
        (
            ["2020-01-25 10:30 NPT", "2020-01-25 10:30 MEZ"],
            ["2020-01-25 04:45", "2020-01-25 09:30"],
        ),
        (
            ["2020-01-25 10:30 GMT+2", "2020-01-25 10:30 UTC-3"],
            ["2020-01-25 08:30", "2020-01-25 13:30"],
        ),
        (["07/10/2013", "08/11/2013", "09/19/18"], ["2013-07-10", "2013-08-11", "2018-09-19"]),
        (["10/07/2013", "11/08/2013", "19/09/18"], ["2013-07-10", "2013-08-11", "2018-09-19"]),
        (["25/01/2020 10:30", "03/02/2020"], ["2020-01-25 10:30", "2020-02-03 00:00"]),
        (["2020-01-25", "3 Feb 2020", "04.02.2020"], ["2020-01-25", "2020-02-03", "2020-02-04"]),
    ],
)
def test_spellings_with_one_meaning(texts, days):
    assert read(texts) == list(pd.to_datetime(days))


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["01/02/2020", "01/11/2020"], "day first was taken"),
        (["25/01/2020", "26/01/2020", "01/27/2020"], "some dates have the day first and some"),
        (["2020-01-25 10:30 AST", "2020-01-26 10:30 AST"], "zone AST is not known"),
        ([f"25/01/{(NOW + n) % 100:02}" for n in (5, 20, 40)], "two-digit years were taken as"),
        (["18:30", "1:02:10"], "taken as minutes and seconds"),
    ],
)
def test_a_choice_is_named(texts, said):
    with pytest.warns(DataWarning, match=said):
        schema_of(texts)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["%d/%m/%Y", "%d.%m.%y", "%Y-%m-%d", "%d %b %Y"]), min_size=1, max_size=3
    ),
    st.integers(0, 9_000),
)
def test_any_mix_of_spellings_gives_the_dates(formats, days_ago):
    days = DAYS - pd.Timedelta(days=days_ago)
    assert read([day.strftime(formats[n % len(formats)]) for n, day in enumerate(days)]) == list(
        days
    )


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W"])
@pytest.mark.parametrize("dtype", [None, "category", object])
def test_periods_order_the_rows(frequency, dtype):
    periods = pd.period_range("2012-01-01", periods=5, freq=frequency)
    column = pd.Series(periods, dtype=dtype, name="x")
    times, kind = read_times(column)
    assert kind == "date" and list(pd.to_datetime(times, unit="s")) == list(periods.start_time)
    assert read(column, periods.astype(str), "date") == list(periods.start_time)


def test_a_categorical_column_of_dates_orders_the_rows():
    times, _ = read_times(pd.Series(["25/01/1970", "02/01/1970"], dtype="category"))
    assert (times / 86_400).tolist() == [24, 1]


def test_columns_are_profiled_alike_together_and_alone():
    frame = pd.DataFrame(
        {"id": range(100, 220), "flag": [True, False] * 60, "none": np.nan, "one": 0}
    )
    frame = frame.assign(odd=[np.inf, np.nan, 1e300, 0.5] * 30, code=[-999, 1, 2] * 40, word="a")
    alone = {at: profile_column(frame[name], name) for at, name in enumerate(list(frame)[:5])}
    assert profile_plain_numbers(frame, list(frame)) == alone
