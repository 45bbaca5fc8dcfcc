import csv
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import numbers, output_of, python, quick, run_onnx
from typer.testing import CliRunner

import autoflow
from autoflow.cli import app
from autoflow.cli.terminal import plain_messages
from autoflow.io.writing import write_table

QUICK = "--max-trials 1 --n-jobs 1"


def run(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, few_rounds, two_folds):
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


def test_every_argument_of_fit_has_a_flag(files, tmp_path):
    dated = files.assign(day=pd.date_range("2021-01-01", periods=90), w=1.0 + files.index % 2)
    dated.assign(shop=files.index % 9, zip=["3.1", "3.10"] * 45).to_csv("dated.csv", index=False)
    common = "fit dated.csv --target label --ignore key --space space.yaml --quiet"
    (tmp_path / "space.yaml").write_text("_extends: auto\nnum,extra->target: linear\n")
    flags = {
        "--cv 2": ("cv", 2),
        "--monotonic a=1,b=-1": ("monotonic_cst", {"a": 1, "b": -1}),
        "--metric f1": ("metric", "f1"),
        "--pos-label ja": ("pos_label", "ja"),
        "--costs 1,2.5": ("costs", {"false_positive": 1, "false_negative": 2.5}),
        "--seed 7": ("random_state", 7),
        "--time-limit none": ("time_limit", None),
        "--max-ensemble-size 1": ("max_ensemble_size", 1),
        "--max-predict-ms 9000": ("max_predict_ms", 9000),
        "--trial-time-limit 900": ("trial_time_limit", 900),
        "--memory-limit 9000": ("memory_limit", 9000),
        "--highr-nan-threshold 0.3": ("highR_nan_threshold", 0.3),
        "--highc-cat-threshold 0.2": ("highC_cat_threshold", 0.2),
    }
    columns = "--time-column day --gap 2D --weight w --describe cat=zip"
    assert run(f"{common} {columns} {' '.join(flags)} {QUICK}").stdout == ""
    model = autoflow.load("model.autoflow")
    assert all(model.get_params()[name] == value for name, value in flags.values())
    assert model.best_workflow_.task.time_column == "day" and model.gap_ == pd.Timedelta("2D")
    described = model.data_manager_.describe().set_index("column")
    assert (described.cardinality["zip"], described.why["w"]) == (2, "ignored")
    run(f"{common} --groups shop --start-from model.autoflow --output next.autoflow {QUICK}")
    assert "shop" not in autoflow.load("next.autoflow").data_manager_.column2feature_groups


def test_asking_a_saved_model(files, tmp_path):
    run(f"fit train.csv --target label --id key --space seed {QUICK}")
    model = autoflow.load("model.autoflow")
    said = run("evaluate model.autoflow train.csv --untrusted").stdout
    assert f"{model.evaluate(files)['roc_auc']:.5g}" in said and "No column drifted" in said
    files.assign(b=files.b * 100).to_csv("cents.csv", index=False)
    said = run("evaluate model.autoflow cents.csv").stdout
    assert said.split("training rows:")[1].split()[3] == "b"
    assert model.leaderboard_.learner[0] in run("leaderboard model.autoflow --top 1").stdout
    run("leaderboard model.autoflow --output board.parquet")
    assert pd.read_parquet("board.parquet").score.equals(model.leaderboard_.score)

    files[:3].to_csv("few.csv", index=False)
    run("explain model.autoflow few.csv --label ja --output why.csv")
    why = pd.read_csv("why.csv")
    assert list(why)[:4] == ["key", "a", "b", "c"]
    expected = model.predict_proba(files[:3])[:, 0]
    assert (why.a + why.b + why.c + why.baseline).tolist() == pytest.approx(expected, abs=1e-5)

    run("export model.autoflow --output model.onnx")
    assert run_onnx("model.onnx", files)[1].tolist() == model.predict(files).tolist()
    run("export model.autoflow --output best.py")
    assert (tmp_path / "best.py").read_text("utf-8") == model.best_workflow_.to_code()
    assert run("--version").stdout == f"autoflow {autoflow.__version__}\n"


def test_scoring_and_updating_a_model_of_numbered_classes(files, tmp_path):
    rows = files.assign(label=np.where(files.a + files.c > 0, 1, 2), shop=["07", "8", None] * 30)
    rows.to_csv("loans.csv", index=False)
    rows.assign(a=rows.a + 3).drop(columns="label").to_csv("later.csv", index=False)
    rows.assign(a=rows.a - 3).drop(columns="label").to_csv("lower.csv", index=False)
    (tmp_path / "space.yaml").write_text("num->target: linear\n")
    fit = f"fit loans.csv --target label --id key --ignore c,shop --space space.yaml {QUICK}"
    assert (
        "predicts 1 where its probability is above 0.2."
        in run(f"{fit} --pos-label 1 --costs 1,4").stdout
    )

    said = run("evaluate model.autoflow loans.csv --by shop --output shops.csv").stdout
    assert "(missing)" in said and "share_flagged" in said
    expected = autoflow.load("model.autoflow").evaluate(rows, by="shop")
    assert pd.read_csv("shops.csv").neg_cost.tolist() == pytest.approx(expected.neg_cost.tolist())
    said = run("drift model.autoflow lower.csv --output drift.csv").stdout
    assert "The mean score has drifted" in said and "The share flagged has drifted" in said
    assert pd.read_csv("drift.csv").query("drifted").column.tolist() == ["a"]
    run("explain model.autoflow later.csv --reasons 2 --background loans.csv --output why.csv")
    why = pd.read_csv("why.csv")
    assert list(why) == ["key", "reason_1", "reason_2", "prediction", "class"]
    assert (why.reason_1 == "a").all() and why.reason_2.isna().any()

    run("calibrate model.autoflow loans.csv --threshold 0.3 --output model.autoflow")
    assert "calibrated on recent rows" in autoflow.load("model.autoflow").draw().source
    run("refit model.autoflow loans.csv --output next.autoflow")
    refitted = autoflow.load("next.autoflow")
    assert refitted.classes_.tolist() == [1, 2] and refitted.threshold_ == 0.3
    assert ((refitted.predict(rows) == 1) == (refitted.predict_proba(rows)[:, 0] > 0.3)).all()


def test_fit_replaces_a_model_only_when_told_to(tmp_path):
    command, model = (
        f"fit train.csv --target label --space seed {QUICK}",
        tmp_path / "model.autoflow",
    )
    for telling in ("--force", "--output model.autoflow"):
        model.write_text("an earlier model")
        assert "--force" in run(command, 1).stderr and model.read_text() == "an earlier model"
        run(f"{command} --ignore key {telling}")
        assert autoflow.load(model).classes_.tolist() == ["ja", "nö"]


def test_flags_settle_how_a_file_is_read(files, tmp_path):
    model = quick({"num->target": "linear"}, True).fit(files[["a", "b"]], files.a + files.b)
    model.save("sum")
    (tmp_path / "new.txt").write_text('made:by:me\nb:a:note\n0,125:1,000:"six\n')
    with pd.ExcelWriter("new.xlsx") as book:
        files.to_excel(book, sheet_name="old")
        pd.DataFrame({"a": [1], "b": [0.125]}).to_excel(book, sheet_name="new")
    expected = model.predict({"a": 1, "b": 0.125})[0]
    text_flags = "new.txt --sep : --decimal , --header-line 2"
    for flags in (f"{text_flags} --no-quotes", "new.xlsx --sheet new"):
        _, predicted = run(f"predict sum {flags}").stdout.split()
        assert float(predicted) == pytest.approx(expected)
    assert "never closed" in run(f"predict sum {text_flags} --quotes", 1).stderr


def test_a_forecast_from_files(tmp_path):
    rows = pd.DataFrame({"shop": ["a"] * 32 + ["b"] * 32, "step": [*range(32)] * 2})
    rows["price"] = np.random.default_rng(0).random(64)
    rows[rows.step < 30].eval("units = 20 - 9 * price").to_csv("history.csv", index=False)
    rows[rows.step >= 30].to_csv("planned.csv", index=False)
    layout = "--time-column step --frequency 1 --horizon 2 --series shop --known price"
    run(f"fit history.csv --target units {layout} --time-limit none {QUICK}")
    asked = "--future planned.csv --quantiles 0.1,0.9 --output out.csv"
    run(f"predict model.autoflow history.csv {asked}")
    forecast = pd.read_csv("out.csv")
    assert forecast.step.tolist() == [30, 31] * 2 and (forecast["q0.1"] < forecast["q0.9"]).all()


def test_running_out_of_memory_is_one_line(monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr("autoflow.io.files.read_delimited", exhaust)
    (line,) = run("fit train.csv --target label", 1).stderr.splitlines()
    assert "memory ran out" in line


def test_a_model_that_holds_code_needs_trust(files):
    quick({"num->target": LogisticRegression()}).fit(files.drop(columns="key"), "label").save("own")
    fit = f"fit train.csv --target label --ignore key --space seed --start-from own {QUICK}"
    for command in ("predict own train.csv", "leaderboard own", fit):
        assert "--trusted" in run(command, 1).stderr
        run(f"{command} --trusted")


def test_text_stays_text_in_csv(tmp_path):
    formulas = ["+1-1", "-A1", "-2/3", "=A1", " @sum", "\t=1", "\uff1d1+1"]
    plain = ["-1.5", "+3", "-", "A+", "1e-3", "a\r=1"]
    with pytest.warns(UserWarning, match="8 cells"):
        write_table(pd.DataFrame({"=id": formulas + plain}), tmp_path / "out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=id", *(f"'{text}" for text in formulas), *plain]


def test_redirected_output_is_utf_8(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(data := io.BytesIO(), "ascii"))
    with plain_messages():
        write_table(pd.DataFrame({"größe": ["小"]}), None)
    sys.stdout.flush()
    assert data.getvalue().decode().split() == ["größe", "小"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit none.csv --target a", "no such file"),
        ("fit train.csv --target lable", "Did you mean 'label'"),
        ("fit excel.csv --target a", "--encoding"),
        ("fit train.csv --target label --task regression", "--task classification"),
        ("fit train.csv --target a --task regression --metric rmes", "Did you mean 'rmse'"),
        ("fit train.csv --target label --task classification --costs 5", "such as 1,5"),
        ("fit train.csv --target a --task regression --costs 1,5", "this is regression"),
        ("fit train.csv --target label --task classification --threshold 2", "from 0 to 1"),
        ("fit train.csv --target a --task regression --threshold 0.2", "two classes"),
        ("fit train.csv --target a --output train.csv", "is an input"),
        ("fit train.csv --target a --output none/model", "folder that exists"),
        ("fit train.csv --target label --task classification --pos-label x", "['ja', 'nö']"),
        ("fit train.csv --target a --task regression --monotonic b", "COLUMN=1"),
        ("fit train.csv --target a --describe b", "GROUP=COLUMN"),
        ("fit train.csv --target a --task regression --time-limit none", "--max-trials"),
        ("export train.csv --output a.txt", ".onnx, .py"),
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
import autoflow
from autoflow.cli import app
from autoflow.cli.terminal import plain_messages
app(["--help"], standalone_mode=False)
print({"lightgbm", "sklearn", "optuna", "pandas"} & set(sys.modules))
"""
    printed = output_of(python(code))
    assert "predict" in printed and printed.endswith("set()\n")
