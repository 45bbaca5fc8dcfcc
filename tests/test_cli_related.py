import io

import pandas as pd
import pytest
from test_cli import run
from test_related import make_shop

from autoflow.cli.related import read_flags

pytestmark = pytest.mark.usefixtures("few_rounds")


def test_related_tables_from_fit_to_sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main, tables = make_shop(60)
    main.to_csv("main.csv", index=False)
    tables["orders"].rename(columns={"customer": "buyer"}).to_parquet("orders.parquet")
    fit = "main.csv --target y --time-column as_of --related orders=orders.parquet"
    assert "needs its key" in run(f"fit {fit}", code=1).stderr
    fit += ",on=customer:buyer,time=at"
    (tmp_path / "space.yaml").write_text(run(f"space {fit} --space seed").stdout)
    assert "orders->num" in (tmp_path / "space.yaml").read_text()
    run(f"fit {fit} --space space.yaml --cv 2 --gap 0 --max-trials 1 --n-jobs 1")
    rows = "model.autoflow main.csv --related orders=orders.parquet"
    run(f"refit {rows} --output model.autoflow")
    assert pd.read_csv(io.StringIO(run(f"predict {rows}").stdout)).y.corr(main.y) > 0.3
    assert "related table 'orders'" in run("predict model.autoflow main.csv", code=1).stderr
    assert "is an input" in run(f"predict {rows} --output orders.parquet", code=1).stderr
    run("export model.autoflow --output features.sql")
    assert '"orders"."buyer"' in (tmp_path / "features.sql").read_text()


def test_the_flag_takes_composite_keys_and_commas_in_a_path():
    (flag,) = read_flags(["sales=a,b.csv,on=store,day:date,to=shops"])
    assert (str(flag.path), flag.on) == ("a,b.csv", {"store": "store", "day": "date"})
    assert (flag.time, flag.to) == (None, "shops")
    for text in ("orders.csv", "orders=o.csv,on=id,tme=at", "orders=o.csv,on="):
        with pytest.raises(ValueError, match="--related takes NAME=FILE"):
            read_flags([text])
