import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoflow import DataManager, HDL_Constructor, read_table
from autoflow.exceptions import DataWarning

CLEAN = pd.DataFrame(
    {
        "zip": ["00501", "10001", "02134"],
        "price": [1.5, 20.25, 3.0],
        "größe": ["a b", "c;d", "e,f"],
        "n": [1, 2, 3],
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    assert found.to_numpy(object).tolist() == expected.to_numpy(object).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\n\n") + ",,,\n",
        "Sales of 2020\n\n" + CSV,
        "Sales of 2020,,,\n,,,\n" + CSV,
        CLEAN.to_csv(index=False, sep="\t"),
        CLEAN.to_csv(index=False, sep=";", decimal=","),
        "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert_same(read_table(tmp_path / "t.csv"), CLEAN)


def test_other_formats(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    for name in ("t.csv.gz", "t.parquet", "t.xlsx"):
        assert_same(read_table(tmp_path / name), CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(CSV.encode(encoding))
    with pytest.raises(ValueError, match="--encoding"):
        read_table(tmp_path / "t.csv")
    assert_same(read_table(tmp_path / "t.csv", encoding=encoding), CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;x\n2.500;y\n", "--decimal"),
        ("a,a\n1,2\n3,4\n", r"more than once: \['a'\]"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "do not line up"),
        ("", "no table"),
    ],
)
def test_doubt_is_named(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t.csv")


words = st.text('ab é,;"\t\n|', max_size=6).map(lambda text: f"x{text}y")
rows = st.lists(
    st.tuples(st.integers(-999, 999), st.integers(-9999, 9999).map(lambda n: n / 4), words),
    min_size=3,
    max_size=8,
)


@given(
    rows,
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_dialect_gives_the_table_back(tmp_path_factory, cells, marks, line_end, encoding):
    frame, path = (
        pd.DataFrame(cells, columns=["n", "x", "word"]),
        tmp_path_factory.getbasetemp() / "t.csv",
    )
    frame.to_csv(
        path,
        index=False,
        sep=marks[0],
        decimal=marks[1],
        lineterminator=line_end,
        encoding=encoding,
    )
    assert_same(read_table(path), frame)


@given(st.binary(max_size=60) | st.text('a1,;."\n\r\t ', max_size=40).map(str.encode))
def test_any_bytes_are_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "junk.csv"
    path.write_bytes(data)
    try:
        assert read_table(path).columns.is_unique
    except ValueError as error:
        assert "junk.csv" in str(error)


def saved(folder, text, name="t.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def test_digit_groups_of_india(tmp_path):
    path = saved(tmp_path, 'age,price\n3,"80,000"\n1,"4,25,000"\n2,"12,50,000"\n')
    assert read_table(path).price.tolist() == [80_000, 425_000, 1_250_000]


@pytest.mark.parametrize("third", ['that is all"', "that is all"])
def test_a_stray_quotation_mark_swallows_no_rows(tmp_path, third):
    notes = ['"Keep going, he said', "see you", third, "fine"]
    path = saved(tmp_path, "n\tnote\n" + "".join(f"{n}\t{t}\n" for n, t in enumerate(notes)))
    with pytest.warns(DataWarning, match="read as text.*--no-quotes"):
        assert read_table(path).note.tolist() == notes
    assert read_table(path, quotes=False).note.tolist() == notes


def test_a_stray_quotation_mark_in_csv_is_named(tmp_path):
    with pytest.warns(DataWarning, match="joins 3 lines.*--no-quotes"):
        read_table(saved(tmp_path, 'n,note\n1,"big\n2,b\n3,5"\n4,d\n'))
    with pytest.raises(ValueError, match="never closed.*--no-quotes"):
        read_table(saved(tmp_path, 'n,note\n1,a\n2,"b\n3,c\n'))


@pytest.mark.parametrize("row", ["{0}.5,4{0},{1}", "k{1},b,{0}", "red{1},tall,x{0}"])
def test_a_file_without_a_header(tmp_path, row):
    path = saved(tmp_path, "".join(row.format(n, n % 2) + "\n" for n in range(2, 9)))
    with pytest.warns(DataWarning, match="looks like data.*--header-line"):
        read_table(path)
    frame = read_table(path, header_line=0)
    assert (list(frame), len(frame)) == ([0, 1, 2], 7)
    assert len(read_table(path, header_line=1)) == 6


def test_codes_above_the_header(tmp_path):
    rows = "".join(f"{n},{n * 70},{20 + n % 9}\n" for n in range(9))
    path = saved(tmp_path, "Loans\n\n,X1,X2\nID,limit,age\n" + rows)
    with pytest.raises(ValueError, match="line 3 and line 4 look like a header.*--header-line"):
        read_table(path)
    frame = read_table(path, header_line=4)
    assert frame.limit.tolist() == list(range(0, 630, 70))
    assert_same(DataManager(frame)._schema.read(path).to_frame(), frame)


def test_a_later_file_is_read_by_the_schema(tmp_path):
    train = "kids;version;price;weight\nnone;3.1;1,5;2,5 kg\n3+;3.10;20,25;1,250 kg\n"
    schema = DataManager(saved(tmp_path, train), None, {"cat": "version"})._schema
    later = saved(tmp_path, "kids;version;price;weight\nnone;3.10;1,250;1,500 kg\n")
    assert schema.read(later).to_frame().iloc[0].to_dict() == {
        "kids": "none",
        "version": "3.10",
        "price": 1.25,
        "weight": 1.5,
    }
    english = saved(tmp_path, 'kids,version,price,weight\n3+,3.1,1.250,"1,500 kg"\n')
    assert schema.read(english).to_frame().iloc[0][["price", "weight"]].tolist() == [1.25, 1500]


def test_other_rows_may_put_the_decimal_mark_in_doubt_but_not_change_it(tmp_path):
    schema = DataManager({"x": [1.5, 2.5]})._schema
    assert schema.read(saved(tmp_path, "x,y\n1.250,a\n")).to_frame().x.tolist() == [1.25]
    with pytest.raises(ValueError, match="'1.250' could have.*--decimal"):
        schema.read(saved(tmp_path, 'x,y\n1.250,a\n"2,5",b\n'))
    assert schema.read(saved(tmp_path, "x;y\n1,250;a\n2,5;b\n")).to_frame().x[0] == 1.25


def test_a_long_cell_matters_only_in_a_feature(tmp_path):
    path = saved(tmp_path, f'x,notes\n1,"{"a, b " * 40_000}"\n2,short\n')
    assert DataManager(path, None, {"ignore": "notes"}).column2feature_groups == {"x": "num"}
    with pytest.raises(ValueError, match="'notes' has a cell of 199,999"):
        DataManager(path)


def test_a_wide_parquet_file_is_refused_unread(tmp_path, monkeypatch):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr("autoflow.io.limits.MAX_COLUMNS", 3)
    monkeypatch.delattr("pyarrow.parquet.read_table")
    with pytest.raises(ValueError, match="has 4 columns; the limit is 3"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("name", ["space.yaml", "space.json", "picture.dot"])
def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch, name):
    def full_disk(_):
        raise OSError("No space left on device")

    space = HDL_Constructor("seed").build(DataManager(CLEAN, "n"))
    path = saved(tmp_path, "old", name)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        (space.draw() if name.endswith(".dot") else space).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
