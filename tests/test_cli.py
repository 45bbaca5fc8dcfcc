import io

import openpyxl
import pandas as pd
import pytest
from support import numbers, output_of, python
from typer.testing import CliRunner

from autoflow.cli import app

QUICK = "--max-trials 1 --n-jobs 1"


def run(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = numbers(90)
    rows = X.assign(
        key=["=1+1", *(f"{n:04}" for n in range(89, 0, -1))], label=y.map({0: "nö", 1: "ja"})
    )
    rows.to_csv("train.csv", index=False)
    rows.to_csv("excel.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    return rows


def test_from_file_to_report(files, tmp_path):
    (tmp_path / "space.yaml").write_text(
        run("space train.csv --target label --id key --space seed").stdout
    )
    fitted = run(
        "fit train.csv --target label --id key --ignore b,c --space space.yaml "
        f"--metric roc_auc {QUICK}"
    )
    assert "Inferred classification" in fitted.stderr and "roc_auc out of fold" in fitted.stdout
    printed = run("predict model.autoflow excel.csv --proba --encoding cp1252").stdout
    predicted = pd.read_csv(io.StringIO(printed), dtype={"key": str})
    assert list(predicted) == ["key", "label", "label_ja", "label_nö"]
    assert predicted.key.tolist() == ["'=1+1", *files.key[1:]]
    assert (predicted.label == files.label).mean() > 0.8
    run("predict model.autoflow train.csv --output out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    for command in (
        "draw --output a.svg",
        "draw --space --output b.png",
        "draw --ensemble --output c.dot",
        "report --output d.html",
    ):
        run(f"{command} model.autoflow")
        assert (tmp_path / command.split()[-1]).stat().st_size > 200


def test_regression_with_intervals():
    run(f"fit train.csv --target a --ignore key {QUICK}")
    run("predict model.autoflow train.csv --interval 0.8 --output out.parquet")
    predicted = pd.read_parquet("out.parquet")
    assert (predicted.a_lower < predicted.a).all() and (predicted.a < predicted.a_upper).all()
    assert (
        "--proba is for classification" in run("predict model.autoflow train.csv --proba", 1).stderr
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit none.csv --target a", "no such file"),
        ("fit train.csv --target lable", "Did you mean 'label'"),
        ("fit excel.csv --target a", "--encoding"),
        ("fit train.csv --target label --task regression", "--task classification"),
        ("fit train.csv --target a --task regression --metric rmse", "neg_root_mean_squared_error"),
        ("fit train.csv --target a --output train.csv", "is an input"),
        ("fit train.csv --target a --output none/model", "folder that exists"),
        ("predict train.csv train.csv", "no AutoFlow model"),
        ("draw train.csv --output a.jpg", "must end in"),
    ],
)
def test_a_mistake_is_one_line(command, message):
    (line,) = run(command, 1).stderr.splitlines()
    assert message in line


def test_help_imports_no_learner():
    code = """
import sys
from autoflow.cli import app
app(["--help"], standalone_mode=False)
print({"lightgbm", "sklearn", "optuna", "pandas"} & set(sys.modules))
"""
    printed = output_of(python(code))
    assert "predict" in printed and printed.endswith("set()\n")
