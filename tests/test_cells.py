"""What a cell means: its spelling, odd cells, and the same value alone and in a batch."""

import datetime
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoflow import DataManager
from autoflow.exceptions import DataWarning
from autoflow.saving import codec

pytestmark = pytest.mark.filterwarnings("error::autoflow.exceptions.DataWarning")

DAYS = pd.date_range("2019-11-25 09:05", periods=40, freq="173h")


def schema_of(values, group=None):
    return DataManager({"x": values}, None, group and {group: "x"})._schema


def read(values, new=None, group=None):
    table = schema_of(values, group).read({"x": values if new is None else new})
    return table.to_frame().x.tolist()


def codes(schema, values):
    return schema.read({"x": values}).blocks[0].values[:, 0].tolist()


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.5-", "(2)", "\u22123", "\uff14\uff0e\uff15"], [-1.5, -2, -3, 4.5]),
        (["1.37kg", "2 kg", "0.5kg"], [1.37, 2, 0.5]),
        (["21.5°C", "-3°C"], [21.5, -3]),
        (["80 km/h", "95 km/h"], [80, 95]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["1.200,50 €", "3,5 €"], [1200.5, 3.5]),
        (["Rs. 4,25,000", "Rs. 80,000", "Rs. 1,12,50,000"], [425_000, 80_000, 11_250_000]),
        (["15%", "7.5 %"], [15, 7.5]),
        (["22:20", "00:05", "7:30:15"], [80_400, 300, 27_015]),
        (["12:10 AM", "12:10 PM", "9:05pm"], [600, 43_800, 75_900]),
        ([datetime.time(22, 20), datetime.time(0, 0, 1)], [80_400, 1]),
    ],
)
def test_spellings_of_numbers(texts, numbers):
    assert read(texts) == numbers


@pytest.mark.parametrize(
    "values",
    [
        ["A12", "A13", "A14"],
        ["1st", "2nd", "3rd", "4th"],
        ["1kg", "500g", "2lb"],
        ["1", "2", "3", "3a"],
        ["jan", "feb", "may"],
        ["0"] * 97 + ["a", "b", "c"],
        [*map(str, range(10_000, 10_040)), "00501"],
        ["1.2.3", "1.10.0", "2.0.1"],
    ],
)
def test_codes_are_no_numbers(values):
    assert read(values) == values


@pytest.mark.parametrize(
    ("format", "precision"),
    [
        *((f, "D") for f in ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d %b %y")),
        *((f, "D") for f in ("%B %d, %Y", "%d %B %Y", "%a, %d %b %Y", "%Y/%m/%d", "%Y年%m月%d日")),
        *((f, "M") for f in ("%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%Y/%m")),
        *((f, "m") for f in ("%m/%d/%y %I:%M %p", "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M:%S UTC")),
        ("%d %b %Y %H:%M GMT", "m"),
    ],
)
def test_spellings_of_dates(format, precision):
    expected = DAYS.to_numpy().astype(f"datetime64[{precision}]").astype("datetime64[s]")
    assert read(list(DAYS.strftime(format))) == list(pd.DatetimeIndex(expected))


def test_months_in_words_need_no_one_format():
    found = read(["March 3rd, 2021", "Sept 21st, 2020", "1 May 2022", "June 2nd, 2021"])
    assert found == list(pd.to_datetime(["2021-03-03", "2020-09-21", "2022-05-01", "2021-06-02"]))


@pytest.mark.parametrize(
    "format", ["%Y-%m-%d %H:%M %Z", "%a %b %d %H:%M:%S %Z %Y", "%Y-%m-%d %H:%M:%S America/Denver"]
)
def test_a_zones_name_gives_the_instant(format):
    zoned = DAYS.tz_localize("UTC").tz_convert("America/Denver")
    assert read(list(zoned.strftime(format))) == list(DAYS)


def test_one_date_format_for_a_column():
    assert read(["01/02/2020", "25/02/2020"], ["03/04/2021"]) == [pd.Timestamp("2021-04-03")]
    with pytest.warns(DataWarning, match="month first was taken"):
        schema_of(["01/02/2020", "03/02/2020"])


@pytest.mark.parametrize(
    "zone",
    ["Europe/Berlin", datetime.timezone(datetime.timedelta(hours=2))],
)
def test_one_zone_for_a_column_saved_by_name(zone):
    dates = pd.Series(pd.date_range("2020-06-01 12:00", periods=3, tz=zone))
    schema = codec.loads(codec.dumps(schema_of(dates)), trusted=False)
    for same in (dates.dt.tz_convert("Asia/Tokyo"), dates.dt.tz_convert("UTC").astype(str)):
        assert schema.read({"x": same}).to_frame().x.dt.hour.tolist() == [12] * 3
        assert schema.read({"x": same[0]}).to_frame().x.dt.hour.tolist() == [12]


def test_sentences_without_spaces_are_text():
    reviews = [f"这家店的服务非常周到我们第{n}次来了" for n in range(120)]
    assert DataManager({"x": reviews}).column2feature_groups == {"x": "text"}


@pytest.mark.parametrize("at", [0, 17, 40])
@pytest.mark.parametrize(
    ("values", "odd"),
    [
        (list(DAYS.strftime("%Y-%m-%d")), "0000-00-00"),
        (list(DAYS.strftime("%d/%m/%Y")), "soon"),
        ([f"${n}.50" for n in range(40)], "call us"),
        ([f"{n},5 kg" for n in range(40)], "heavy"),
        ([str(n % 5) for n in range(40)], "about 3"),
        (list(DAYS.strftime("%H:%M")), "noon"),
    ],
)
def test_one_odd_cell_is_named_and_becomes_a_gap(values, odd, at):
    with pytest.warns(DataWarning, match=f"'{odd}' cannot be read"):
        found = read([*values[:at], odd, *values[at:]])
    assert pd.isna(found.pop(at)) and found == read(values)


def test_in_a_declared_column_only_odd_cells_are_gaps():
    with pytest.warns(DataWarning, match="'a', 'b' cannot be read"):
        amounts = read(["a", "2.5kg", "b", "007kg"], group="num")
        days = read(["a", "b", "31/01/2020", "01/02/2020"], group="date")
    np.testing.assert_array_equal(amounts, [np.nan, 2.5, np.nan, 7])
    assert days[2:] == [pd.Timestamp("2020-01-31"), pd.Timestamp("2020-02-01")]
    assert read([20200131, None, 20200201], group="date")[0] == pd.Timestamp("2020-01-31")


def test_codes_keep_their_spelling():
    schema = schema_of(["3.1", "3.10", "3.2", "3.1"], "cat")
    assert codes(schema, ["3.1", "3.10", "3.20", "3.2"]) == [0, 1, 3, 2]


def test_an_accent_may_be_written_in_two_ways():
    assert codes(schema_of(["K\u00f6ln", "Oslo"]), ["Ko\u0308ln", "Koln"]) == [0, 2]


def test_a_number_finds_its_level_in_any_spelling():
    assert codes(schema_of(["00501", "02134", "00501"]), [2134, "501", 501.0, "501.0"]) == [
        1,
        0,
        0,
        0,
    ]
    assert codes(schema_of(["1.50", "x", "x"]), [1.5, "1.5"]) == [0, 2]
    assert codes(schema_of([1.0, 2.5, 2.5], "cat"), ["2.50", "1", "1.0", 1]) == [1, 0, 0, 0]


@pytest.mark.parametrize("repeated", [[], ["we would gladly come back again"] * 2])
def test_what_stands_in_one_row_is_not_kept(repeated):
    secrets = [f"Ann Lee{n}" + " lives in the old mill" * bool(repeated) for n in range(120)]
    frame = pd.DataFrame({"x": secrets + repeated})
    schema = DataManager(frame)._schema
    assert set(schema.codebooks["x"].levels) == {"", *repeated} and schema.fills["x"] == ""
    training, later = schema.read(frame, training=True), schema.read(frame[:120])
    assert training.to_frame().x.tolist() == frame.x.tolist()
    assert later.to_frame().x.tolist() == secrets
    assert later.blocks[0].values.min() > training.blocks[0].values.max()


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_many_levels_need_no_python_call_each(dtype):
    frame = pd.DataFrame({"x": [f"id-{n % 5_000:x}-z" for n in range(10_000)]}, dtype=dtype)
    DataManager(frame[:200])
    calls = []
    sys.setprofile(lambda *event: calls.append(event[1]))
    try:
        DataManager(frame)._schema.read(frame, training=True)
    finally:
        sys.setprofile(None)
    assert calls.count("call") + calls.count("c_call") < 5_000


TRAINING = pd.DataFrame(
    {
        "number": [1.5, 2, 3, 4],
        "gappy": [1, None, 3, 4],
        "amount": ["1,5 kg", "2 kg", "3 kg", "4 kg"],
        "clock": ["10:00", "11:30", "12:00", "23:59"],
        "day": ["31/01/2020", "01/02/2020", "02/02/2020", "03/02/2020"],
        "zoned": DAYS[:4].tz_localize("Asia/Tokyo"),
        "kids": ["none", "1", "3+", "3+"],
        "version": ["3.1", "3.10", None, "b"],
    }
)
SCHEMA = DataManager(TRAINING)._schema
SPELLED = st.sampled_from(
    [
        *("none", "1", "1.0", "01", "3+", "3.1", "3.10", " b ", "?", "", "true", "1e400", "now"),
        *(
            "2,5 kg",
            "1,234",
            "1.234",
            "2,5",
            "9:05 PM",
            "05/03/2021",
            "2021-03-05T10:00+02:00",
            "5/3/2021",
            "30/02/2021",
            "-0.50",
        ),
    ]
) | st.text("12,.:-/ aT", max_size=8)
CELLS = st.one_of(
    SPELLED,
    st.sampled_from([None, np.nan, pd.NA, pd.NaT, np.inf, 1e300, np.float32(0.1), 10**40]),
    st.sampled_from([DAYS[0], DAYS[1].tz_localize("UTC"), DAYS[2].date(), DAYS[1] - DAYS[0]]),
    st.integers(-3, 3),
    st.floats(-9, 9),
)


def rows_of(cells):
    return st.lists(st.tuples(*[cells] * TRAINING.shape[1]), min_size=2, max_size=3)


def meaning(X):
    """Numbers and levels, but not the codes of unseen levels, which are a batch's own."""
    with warnings.catch_warnings(action="ignore"):
        blocks = SCHEMA.read(X).blocks
    columns = []
    for block in blocks:
        for at, column in enumerate(block.columns):
            if block.levels:
                known = len(SCHEMA.codebooks[column.name].levels)
                columns += [np.minimum(block.values[:, at], known), block.texts(at)]
            else:
                columns.append(block.values[:, at])
    return [tuple(map(str, row)) for row in zip(*columns)]


@given(rows_of(CELLS))
def test_a_row_reads_the_same_alone_and_in_a_batch(rows):
    frame = pd.DataFrame(rows, columns=TRAINING.columns, dtype=object)
    last = frame.iloc[-1]
    assert meaning(frame)[-1:] == meaning(frame[-1:]) == meaning(last) == meaning(dict(last))


@settings(max_examples=15)
@given(rows_of(SPELLED))
def test_a_files_row_does_not_depend_on_the_others(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=TRAINING.columns).assign(id=1)
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    frame.to_csv(path, index=False)
    try:
        together = meaning(path)
    except ValueError as doubt:
        assert "--decimal" in str(doubt)
        return
    frame[:1].to_csv(path, index=False)
    assert meaning(path) == together[:1]
