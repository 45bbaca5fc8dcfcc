"""Tables as spreadsheets hold them: with totals, notes, merged cells, several sheets and damage."""

import datetime
import gzip
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autoflow import DataManager, read_table
from autoflow.exceptions import DataWarning
from autoflow.io.writing import write_table

pytestmark = pytest.mark.filterwarnings("error::autoflow.exceptions.DataWarning")

HEADER = ["shop", "staff", "sales"]
ROWS = [[f"shop {n % 3}", n + 2, 10.5 + 3 * n] for n in range(8)]
EMPTY = [None] * 3


def total(rows, label=None):
    return [label, sum(row[1] for row in rows), sum(row[2] for row in rows)]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(folder, rows, suffix="xlsx"):
    path = folder / f"t.{suffix}"
    if suffix == "csv":
        pd.DataFrame([(row + EMPTY)[:3] for row in rows], dtype=object).to_csv(
            path, header=False, index=False
        )
    else:
        (rows if isinstance(rows, openpyxl.Workbook) else workbook(rows)).save(path)
    return path


def cells(frame):
    return [list(frame), *frame.to_numpy(object).tolist()]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ([*ROWS, total(ROWS)], "line 10 holds totals"),
        ([*ROWS, total(ROWS, "All shops")], "totals"),
        ([*ROWS, total(ROWS, "Total"), ["Average", 5.5, 21]], "lines 10, 11 hold totals"),
        ([*ROWS, total(ROWS), EMPTY, ["Source: our tills"], ["* in 2020"]], "totals|a note"),
        ([*ROWS[:4], total(ROWS[:4], "North total"), *ROWS[4:], total(ROWS[4:])], "6, 11 hold"),
        ([*ROWS, ["```"]], "a note"),
        ([total(ROWS, "Total"), *ROWS], "line 2 holds totals"),
        ([*ROWS, total(ROWS), ["Media", 5.5, 21], ["Max", 9, 31.5]], "lines 10, 11, 12 hold"),
        ([*ROWS, [None, 5.5, 21]], "totals"),
        ([*ROWS, ["Source:", "our tills"]], "a note"),
        ([*ROWS, EMPTY, ["Exported on", "2024-01-05"], ["(8 rows)"]], "lines 11, 12 hold a title"),
        ([*ROWS, ["Notes"], ["1 provisional"]], "lines 10, 11 hold a title"),
        ([[None, "persons", "crowns"], *ROWS], "line 2 holds units"),
        ([["-", None, "(EUR)"], *ROWS], "units"),
        ([*ROWS[:4], EMPTY, ["2021"], HEADER, *ROWS[4:]], "line 7 holds a title"),
        ([*ROWS[:4], EMPTY, ["South"], *ROWS[4:]], "line 7 holds a title"),
    ],
)
def test_what_is_no_data_is_left_out(tmp_path, suffix, body, said):
    with pytest.warns(DataWarning, match=said):
        assert cells(read_table(saved(tmp_path, [HEADER, *body], suffix))) == [HEADER, *ROWS]


@pytest.mark.parametrize(
    "body",
    [
        [*ROWS, ["shop 1", None, None]],
        [*ROWS, [None, 900, 900.5]],
        [*ROWS, ["Total Recall", 4, 12.5]],
        [["Total", 1, 1.5], *ROWS, ["Total", 3, 2.5]],
        [["shop 0", "?", "n/a"], *ROWS],
        [*ROWS, ["Total", 4, 12.5]],
        [*ROWS, ["shop 9", "closed", None]],
        [["L", "open", None], *ROWS],
        [[f"run {n}", 2**n, 3 * 2**n] for n in range(12)],
    ],
)
def test_odd_rows_of_data_stay(tmp_path, body):
    assert len(read_table(saved(tmp_path, [HEADER, *body], "csv"))) == len(body)


@settings(max_examples=30, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 30), st.sampled_from([0, 0.3]))
def test_no_row_of_a_plain_table_is_lost(tmp_path_factory, seed, rows, missing):
    random, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "plain.csv"
    frame = pd.DataFrame({"a": random.integers(-3, 9, rows), "b": random.lognormal(0, 2, rows)})
    frame = frame.round(2).assign(town=random.choice(["New York", "m", "Sum"], rows))
    frame = frame.mask(random.random(frame.shape) < missing).assign(n=np.arange(rows) + 0.5)
    frame.to_csv(path, index=False)
    with warnings.catch_warnings(action="ignore"):
        assert read_table(path).n.tolist() == frame.n.tolist()


def test_the_total_of_a_single_column_is_found_under_any_label(tmp_path):
    rows = [row[:2] for row in [HEADER, *ROWS, total(ROWS, "All shops")]]
    with pytest.warns(DataWarning, match="line 10 holds totals"):
        assert len(read_table(saved(tmp_path, rows))) == 8


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_new_row_of_one_cell_gets_its_prediction(tmp_path, suffix):
    schema = DataManager(pd.DataFrame(ROWS, columns=HEADER))._schema
    body = [*ROWS[:4], EMPTY, ["new shop"], *ROWS[4:], ["next shop"]]
    assert schema.read(saved(tmp_path, [HEADER, *body], suffix)).rows == len(body)


def test_r_separates_cells_by_spaces(tmp_path):
    (tmp_path / "t.txt").write_text('"car name" "mass"\n"1" "Fiat 128" 2.5\n"2" "Volvo" 3\n')
    assert cells(read_table(tmp_path / "t.txt"))[:2] == [
        ["Unnamed: 0", "car name", "mass"],
        [1, "Fiat 128", 2.5],
    ]


def test_a_second_table_is_refused(tmp_path):
    rows = [HEADER, *ROWS, EMPTY, ["town", "people", "area"], ["Oslo", 7, 4.5]]
    with pytest.raises(ValueError, match="a second table, with other names, starts on line 11"):
        read_table(saved(tmp_path, rows))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_empty_row_is_a_row_at_predict(tmp_path, suffix):
    schema = DataManager(pd.DataFrame([*ROWS, EMPTY], columns=HEADER))._schema
    path = saved(tmp_path, [HEADER, EMPTY, ROWS[0], EMPTY, EMPTY, ROWS[1]], suffix)
    np.testing.assert_array_equal(
        schema.read(path).to_frame().staff, [np.nan, 2, np.nan, np.nan, 3]
    )
    assert len(read_table(path)) == 2


@pytest.mark.parametrize("text", ['a\n1\n""\n3\n""\n', 'a\n1\n\n3\n""\n\n\n'])
def test_a_file_of_one_column_keeps_its_missing_values(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    np.testing.assert_array_equal(read_table(tmp_path / "t.csv").a, [1, np.nan, 3, np.nan])


def test_empty_rows_below_the_table_are_named(tmp_path):
    schema = DataManager(pd.DataFrame(ROWS, columns=HEADER))._schema
    with pytest.warns(DataWarning, match="lines 10, 11 hold no value"):
        assert schema.read(saved(tmp_path, [HEADER, *ROWS, EMPTY, EMPTY], "csv")).rows == 8


def test_a_merged_cell_stands_in_all_its_rows(tmp_path):
    book = workbook([["Shops in 2020"], HEADER, *ROWS])
    for merged in ("A1:C1", "A3:A6", "A7:A10"):
        book.active.merge_cells(merged)
    assert read_table(saved(tmp_path, book)).shop.tolist() == ["shop 0"] * 4 + ["shop 1"] * 4


def test_the_sheet_is_named_or_visible(tmp_path):
    book = workbook([HEADER, *ROWS[:3]])
    for name, rows in (("old", ROWS), ("few", ROWS[:2])):
        sheet = book.create_sheet(name)
        for row in (HEADER, *rows):
            sheet.append(row)
    book["old"].sheet_state = "hidden"
    path = saved(tmp_path, book)
    with pytest.warns(DataWarning, match="The largest, 'Sheet', was read. --sheet"):
        assert len(read_table(path)) == 3
    assert [len(read_table(path, sheet=sheet)) for sheet in ("old", "few", 0)] == [8, 2, 3]
    with pytest.raises(ValueError, match="no sheet 'olde'. Did you mean 'old'"):
        read_table(path, sheet="olde")


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_have_no_decimal_mark(tmp_path, decimal):
    rows = [[n + 0.125, f"{n},5", f"{n}.250", n + 0.125 if n % 2 else "<0,5"] for n in range(1, 9)]
    frame = read_table(saved(tmp_path, [list("abcd"), *rows]), decimal=decimal)
    assert DataManager(frame)._schema.read(frame).to_frame().iloc[:2].to_numpy().tolist() == [
        [1.125, 1.5, 1250, 1.125],
        [2.125, 2.5, 2250, 0.25],
    ]


def test_durations_past_a_day(tmp_path):
    rows = [[datetime.timedelta(hours=hours), hours] for hours in (3, 31, 50, 0, 24)]
    path = saved(tmp_path, [["took", "hours"], *rows])
    read = DataManager(path)._schema.read(path).to_frame()
    assert read.took.tolist() == (3600 * read.hours).tolist()


@pytest.mark.parametrize("names", [["1", "2", "3"], ["Fiat 128", "Honda", "Volvo"]])
@pytest.mark.parametrize("header", [["mass"], ["length", "mass"]])
def test_rs_header_is_one_cell_short(tmp_path, names, header):
    lines = [header, *([name, *[f"{n}.5"] * len(header)] for n, name in enumerate(names))]
    (tmp_path / "t.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    frame = read_table(tmp_path / "t.tsv")
    assert (list(frame), frame.mass.tolist()) == (["Unnamed: 0", *header], [0.5, 1.5, 2.5])


def test_a_far_stray_cell_is_named(tmp_path):
    book = workbook([HEADER, *ROWS])
    book.active["XFD60000"].number_format = "0%"
    assert len(read_table(saved(tmp_path, book))) == 8
    book.active["XFD60000"] = "x"
    with pytest.raises(ValueError, match="28 filled cells.* column XFD and row 60,000"):
        read_table(saved(tmp_path, book))


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv.gz", "t.parquet"])
def test_damage_is_named(tmp_path, name):
    path = tmp_path / name
    write_table(pd.DataFrame({"x": np.random.default_rng(0).random(300)}), path)
    whole = path.read_bytes()
    hole = len(whole) - 40 if name == "t.parquet" else len(whole) // 2
    for damaged in (whole[: len(whole) // 2], whole[:hole] + b"\xff" * 32 + whole[hole + 32 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{name}: the .* is damaged"):
            read_table(path)


def test_a_file_that_is_cut_in_a_row_is_refused(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b,c\n1,2,3\n4,5,6\n7,8"))
    with pytest.raises(ValueError, match="cut short: its last line, 4, has 2 of 3 cells"):
        read_table(tmp_path / "t.csv.gz")


@pytest.mark.parametrize("dtype", [pd.ArrowDtype(pa.large_string()), "string", "category"])
def test_text_of_any_dtype_is_written_as_text(tmp_path, dtype):
    with pytest.warns(DataWarning, match="formulas"):
        write_table(
            pd.DataFrame({"id": ["=1+1", None]}, dtype=dtype).assign(n=1), tmp_path / "t.csv"
        )
    assert (tmp_path / "t.csv").read_text() == "id,n\n'=1+1,1\n,1\n"


@pytest.mark.parametrize("dtype", ["int64", "UInt64", object])
def test_long_ids_keep_their_digits_in_a_workbook(tmp_path, dtype):
    write_table(pd.DataFrame({"id": [2**62 + 1, 7]}, dtype=dtype), tmp_path / "t.xlsx")
    column = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [cell.value for cell in column] == ["id", str(2**62 + 1), 7]
