import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoflow import read_table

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
        ("a,b,c\nx,2,1\ny,4,1\nTotal,6,2\n", "looks like a total"),
        ("```csv\na,b,c\nx,2,1\ny,4,1\n```\n", "total or a note"),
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
