"""Runs the manual's code and the examples, with each search cut to one trial on two folds."""

import doctest
import importlib
import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import ROOT
from typer.testing import CliRunner

from autoflow.cli import app
from autoflow.components import catalogue
from autoflow.exceptions import LeakWarning
from autoflow.forecasting import backtests
from autoflow.search.limits import Limits

ONE_TRIAL, THREE_TRIALS = (Limits.read(None, trials, None, None, 1) for trials in (1, 3))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("autoflow", "hdl")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def a_clone_with_short_searches(tmp_path, monkeypatch, few_rounds, two_folds):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "_registered", {})
    monkeypatch.setattr(Limits, "read", lambda *_: ONE_TRIAL)
    monkeypatch.setattr(backtests, "_CHEAP_FOLDS", 1)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_manuals_code_runs(page):
    if page.name == "text.md":
        pytest.importorskip("tokenizers")
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


# The README's commands install the package, so they are not run here.
@pytest.mark.parametrize("page", [p for p in PAGES[1:] if blocks(p, "sh")], ids=lambda p: p.name)
def test_the_manuals_commands_run(page, monkeypatch):
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in filter(None, script.splitlines()):
        if line.startswith("cd "):
            monkeypatch.chdir(line.removeprefix("cd "))
            continue
        if not line.startswith("autoflow "):
            subprocess.run(line, shell=True, check=True)
            continue
        command, _, redirected = line.partition(" > ")
        result = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if redirected:
            Path(redirected).write_text(result.stdout)


@pytest.fixture
def run_example(capsys):
    """Run a script, and return its variables, with its output as `printed`."""

    def run(name):
        variables = runpy.run_path(f"examples/{name}.py", run_name="__main__")
        return SimpleNamespace(**variables, printed=capsys.readouterr().out)

    return run


def figures(example, pattern):
    """Return the numbers that the example printed wherever the pattern has a #."""
    found = re.findall(pattern.replace("#", r"(-?[\d.]*\d)"), example.printed)
    assert found, f"{pattern!r} is not in:\n{example.printed}"
    return np.array(found, float)


def test_every_example_has_a_test():
    tested = re.findall(r'run_example\("(\w+)"\)', Path(__file__).read_text(encoding="utf-8"))
    assert set(tested) == {path.stem for path in (ROOT / "examples").glob("*.py")}


def test_titanic_ends_in_complete_numbers_and_a_good_model(run_example):
    example = run_example("titanic")
    assert 0.82 < figures(example, "Test ROC AUC: #")[0] < 0.92
    encoded = example.tables["lowR_cat->num"]
    assert set(encoded.columns.get_level_values("group")) == {"num"}
    assert np.isfinite(encoded.to_numpy(float)).all()
    assert encoded["num", "pclass"].tolist() == example.test["pclass"].head(3).tolist()
    assert "lightgbm" in Path("output/workflow.svg").read_text(encoding="utf-8")


def test_own_encoder_gives_its_rules_to_the_learner(run_example):
    example = run_example("own_encoder")
    names = example.passengers["name"]
    encoded = example.model.best_workflow_.encoded(example.passengers, "name")
    assert (encoded["name has Miss."] == names.str.contains("Miss.", regex=False)).all()
    assert (encoded["name length"] == names.str.len()).all()
    assert (figures(example, "ROC AUC #") > 0.8).tolist() == [True] * 3


def test_formula_finds_who_survived_and_its_code_predicts_the_same(run_example):
    example = run_example("formula")
    workflow, table = example.workflow, example.table
    log_odds = pd.Series(workflow.steps_["terms->target"].coef_[0], example.terms)
    assert log_odds["sex[T.male]"] < -1 and log_odds["pclass"] < 0 and log_odds["age"] < 0
    written = {}
    exec(workflow.to_code(), written)
    pipeline = written["pipeline"].fit(table, table["survived"])
    assert pipeline.predict_proba(table) == pytest.approx(workflow.predict_proba(table), abs=1e-4)


def test_dirty_strings_gains_by_reading_the_spelling(run_example, monkeypatch):
    monkeypatch.setattr(Limits, "read", lambda *_: THREE_TRIALS)
    scores = run_example("dirty_strings").model.leaderboard_.set_index("cat->num")["score"]
    assert scores["encode.min_hash"] > 0.7
    assert scores["encode.target"] == pytest.approx(0.5, abs=0.06)


def test_sentences_beats_the_commonest_class(run_example):
    example = run_example("sentences")
    commonest = example.test["part"].value_counts(normalize=True).max()
    assert figures(example, "Test accuracy: #")[0] > commonest + 0.25


def test_related_tables_improve_on_the_main_table_alone(run_example):
    alone, with_related = figures(run_example("related_tables"), "ROC AUC #")
    assert with_related > max(alone + 0.1, 0.7)


def test_forecast_beats_the_seasonal_naive_one_and_its_totals_add_up(run_example):
    example = run_example("forecast")
    errors = example.errors
    assert errors["model"]["rmsse"] < 0.9 * errors["seasonal_naive"]["rmsse"]
    forecast, totals = example.forecast, example.totals
    assert len(forecast) == len(example.planned)
    assert forecast["prediction"].between(forecast["q0.1"], forecast["q0.9"]).all()
    by_week = [table.groupby("week")["prediction"].sum().to_numpy() for table in (totals, forecast)]
    assert by_week[0] == pytest.approx(by_week[1])


def test_later_rows_beats_each_sectors_mean(run_example):
    example = run_example("later_rows")
    means = example.later["sector"].map(example.past.groupby("sector")["jobs"].mean())
    truth = example.later["jobs"]
    error = (example.model.predict(example.later) - truth).abs().mean()
    assert error < 0.7 * (means - truth).abs().mean()
    assert figures(example, "cover #%")[0] >= 70


def test_own_loss_is_exceeded_on_one_day_in_ten(run_example):
    example = run_example("own_loss")
    squared, pinball = figures(example, "exceeded on #% of days, pinball loss #")
    assert 5 <= pinball[0] <= 15 < squared[0]
    assert pinball[1] < 0.9 * squared[1]


def test_constraints_remove_the_falls_at_little_cost(run_example):
    free, constrained = figures(run_example("constraints"), "for # patients, R2 #")
    assert free[0] > 0 and constrained[0] == 0
    assert constrained[1] > max(free[1] - 0.05, 0.15)


def test_decisions_cost_less_at_the_threshold_from_the_costs(run_example):
    by_costs, at_half = figures(run_example("decisions"), "above #: finds #%.* cost of #")
    assert (by_costs[0], at_half[0]) == (0.09, 0.5)
    assert by_costs[1] > at_half[1]
    assert by_costs[2] < at_half[2]


def test_credit_finds_the_leak_saves_money_and_exports_its_decisions(run_example):
    with pytest.warns(LeakWarning, match="collection_fee"):
        example = run_example("credit")
    model, test = example.model, example.test
    is_bad = test["status"] == example.BAD
    assert figures(example, "ROC AUC #, which")[0] > 0.99
    assert 0.7 < roc_auc_score(is_bad, model.predict_proba(test)[:, 1]) < 0.95
    assert model.threshold_ == pytest.approx(1 / 6)
    assert -model.evaluate(test)["neg_cost"] < 0.8 * 5 * is_bad.mean()
    assert model.drift(example.in_cents).query("drifted").index.tolist() == ["amount"]
    assert set(example.labels) == set(test["status"])
    assert example.labels.tolist() == model.predict(test).tolist()


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


def test_the_reference_is_up_to_date():
    written = (ROOT / "docs" / "components.md").read_text(encoding="utf-8")
    assert runpy.run_path(ROOT / "docs" / "make.py")["reference"]() == written, "run docs/make.py"


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_architecture_shows_the_layers_that_are_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    enforced = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Layers")[2].partition("\n#")[0], re.M)
    shown = [
        {f"autoflow.{path}".replace("/", ".") for path in re.findall(r"`(\S+?)(?:/|\.py)`", row)}
        for row in rows
    ]
    assert shown[::-1] == [set(layer.split(" | ")) for layer in enforced]


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            linked = page.parent / path if path else page
            assert linked.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings
                ]
