import json
import pickle
import re
from copy import copy
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import onnx
import pandas as pd
import pytest
from golden import cases
from IPython.core.formatters import DisplayFormatter
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from support import numbers, quick
from typer.testing import CliRunner

from autoflow import load
from autoflow.cli import app
from autoflow.diagnostics.report import facts, plots
from autoflow.exceptions import LeakWarning

pytestmark = pytest.mark.usefixtures("few_rounds")

LINEAR = {"num->target": "linear"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.html = html
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def report_of(model, folder, *rows, **options):
    model.report(folder / "r.html", *rows, **options)
    return Page((folder / "r.html").read_text(encoding="utf-8"))


def section(page, name):
    html = re.search(f'<section id="{name}">(.*?)</section>', page.html, re.DOTALL)[1]
    return " ".join("".join(Page(html).texts).split())


def tables_in(page, name):
    """Each table of a section, as the texts of each line's other cells by its first cell."""
    html = re.search(f'<section id="{name}">(.*?)</section>', page.html, re.DOTALL)[1]
    found = []
    for table in re.findall("<table.*?</table>", html, re.DOTALL):
        lines = (re.findall("<t[dh][^>]*>(.*?)</t", line) for line in table.split("<tr")[1:])
        found.append({first: others for first, *others in lines})
    return found


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes most of a report's time, and other tests look at the plots."""
    empty = {section: [] for section in ("rates", "cutoff", "errors", "search")}
    monkeypatch.setattr(plots, "all_plots", lambda *_: empty)


def loans(rows=1200, seed=0, shift=0.0):
    """The bad outcome sorts first. `shift` makes it likelier in the north."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["debt", "income"])
    table["weight"], region = random.integers(1, 4, rows), random.choice(["north", "south"], rows)
    risk = expit(table.debt - 0.8 * table.income - 1.5 + shift * (region == "north"))
    return table.assign(region=region, status=np.where(random.random(rows) < risk, "bad", "good"))


TRAIN, TEST, WORSE = loans().drop(columns="region"), loans(seed=1), loans(seed=2, shift=1.5)


@pytest.fixture(scope="module")
def credit():
    costs = {"false_positive": 1, "false_negative": 4}
    model = quick(LINEAR, pos_label="bad", costs=costs, monotonic_cst={"debt": 1, "income": -1})
    return model.fit(TRAIN, "status", sample_weight="weight")


@pytest.mark.parametrize(
    ("labels", "plot"),
    [(["<script>", "$a$"], "ROC"), (["<script>", "$x^$", "c"], "Calibration"), (None, "Residuals")],
)
def test_the_report_is_self_contained_and_text_stays_text(table, tmp_path, labels, plot):
    X, y = table
    X = X[["size", "colour", "day"]].set_axis(["<script>", 'a"->b', "<i>"], axis=1).assign(same=1)
    X['a"->b'] = "<u>" + X['a"->b']
    if labels:
        y = y.rank(pct=True).map(lambda rank: labels[int(rank * len(labels) - 1e-9)])
    space = {"cat,date,num->target": "encode.datetime|encode.one_hot|linear"}
    model = quick(space, regression=labels is None).fit(X, y.rename("<s>"))
    page = report_of(model, tmp_path, X, y, by='a"->b')
    # The page uses none of these tags, so each could only have come from the table.
    assert not {"script", "link", "s", "u"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    text = " ".join(page.texts)
    shown = ["<script>", 'a"->b', "<u>red", "A model of <s>", plot, "Error over time", "<i>"]
    assert all(part in text for part in [*shown, "baseline", "'same' is set aside"])


def test_the_first_screen_has_scores_directions_and_what_was_checked(tmp_path, no_plots):
    X, y = numbers(400)
    X["b"] *= -1
    model = quick(LINEAR).fit(X, y.map({0: "fine", 1: "risky"}))
    model.threshold_ = 0.2
    page = report_of(model, tmp_path)
    scores, worries = section(page, "scores"), section(page, "worries")
    assert "ROC AUC" in scores and "new rows" not in scores.lower()
    assert re.search(r"predicts risky when .* threshold 0\.2, .* training was 0\.5", scores)
    flagged, (table,) = model.oof_predictions_[:, 1] > 0.2, tables_in(page, "scores")
    assert table["precision"] == [f"{metrics.precision_score(y, flagged):.3f}"]
    assert table["balanced accuracy"] == [f"{metrics.balanced_accuracy_score(y, flagged):.3f}"]
    assert table["F1"] == [f"{metrics.f1_score(y, flagged):.3f}"]
    assert re.search(
        "risky: a: higher values raise it b: higher values lower", section(page, "effects")
    )
    assert "one column" in worries and "Drift was not checked" in worries


def test_a_leak_drift_and_worse_scores_are_worries(tmp_path, no_plots):
    X, y = numbers()
    with pytest.warns(LeakWarning):
        model = quick(LINEAR).fit(X.assign(after=y), y)
    new, truth = numbers(seed=1)
    page = report_of(model, tmp_path, new.assign(after=0, a=-new.a, y=truth))
    worries = section(page, "worries")
    assert worries.count("looks like a copy of the target") == 1
    assert "Drift. Column 'after'" in worries and "Worse on new rows" in worries


def test_a_model_with_no_summary_says_what_a_refit_would_add(tmp_path, no_plots):
    X, y = numbers()
    model = copy(quick(LINEAR).fit(X, y))
    evidence = replace(model._record.evidence, scores={}, threshold=None)
    model._record = replace(model._record, summary=None, leaks=None, evidence=evidence)
    page = report_of(model, tmp_path, X[:9])
    assert "refit" in section(page, "effects") and "refit" in section(page, "worries")


def test_the_figures_follow_the_positive_class_weights_and_costs(credit, tmp_path, no_plots):
    page = report_of(credit, tmp_path, TEST, by="region")
    (scores,), cutoffs, deciles = (tables_in(page, name) for name in ("scores", "cutoff", "rates"))
    sources = [(TRAIN, credit.oof_predictions_[:, 0]), (TEST, credit.predict_proba(TEST)[:, 0])]
    for at, (rows, risk) in enumerate(sources):
        risk, is_bad = risk.repeat(rows.weight), (rows.status == "bad").repeat(rows.weight).values
        assert scores["Gini"][at] == f"{2 * metrics.roc_auc_score(is_bad, risk) - 1:.3f}"
        assert scores["KS"][at] == f"{stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic:.3f}"
        cost = np.where(risk > 0.2, ~is_bad, 4 * is_bad).mean()
        assert cutoffs[at]["0.2"][-1] == scores["cost per row ↓"][at] == f"{cost:.3f}"
        lift = is_bad[risk > np.quantile(risk, 0.9)].mean() / is_bad.mean()
        assert float(deciles[at]["1"][3]) == pytest.approx(lift, abs=0.05)
    north = credit.evaluate(TEST, by="region").loc["north"]
    shares = [
        f"{share:.1%}" for share in north[["predicted_rate", "observed_rate", "share_flagged"]]
    ]
    assert tables_in(page, "segments")[0]["north"][1:4] == shares
    assert "probability of 'bad' never falls as 'debt' rises" in section(page, "model")
    assert "probability of 'bad' never rises as 'income' rises" in section(page, "model")
    assert "raised no alarm" in section(page, "worries")


def test_rates_that_differ_raise_an_alarm_until_the_model_is_calibrated(credit, tmp_path, no_plots):
    worries = section(report_of(credit, tmp_path, WORSE, by="region"), "worries")
    observed = np.average(WORSE.status == "bad", weights=WORSE.weight)
    assert f"On the new rows, the rate of 'bad' was {observed:.1%} where" in worries
    assert "the rate for 'north'" in worries and "south" not in worries
    page = report_of(copy(credit).calibrate(loans(seed=3, shift=1.5)), tmp_path, WORSE)
    assert "Predicted and observed differ" not in section(page, "worries")
    assert "before calibration" in section(page, "rates")
    assert "Calibration rows" in section(page, "cutoff")


def test_segments_need_rows_but_no_target(credit, tmp_path, no_plots):
    rows = TEST.drop(columns="status").assign(region=TEST.region.where(TEST.debt < 1))
    (segments,) = tables_in(report_of(credit, tmp_path, rows, by="region"), "segments")
    flagged = credit.predict(rows[rows.region.isna()]) == "bad"
    assert segments["(missing)"][-1] == f"{flagged.mean():.1%}"
    with pytest.raises(ValueError, match="by without X"):
        credit.report(tmp_path / "r.html", by="region")


def test_the_identifier_names_one_model_everywhere(credit, tmp_path, no_plots):
    credit.save(tmp_path / "model")
    credit.to_onnx(tmp_path / "model.onnx")
    metadata = {
        entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props
    }
    again = clone(credit).fit(TRAIN, "status", sample_weight="weight")
    same = [load(tmp_path / "model"), pickle.loads(pickle.dumps(credit)), again]
    assert {json.loads(metadata["model_id"]), *(m.model_id_ for m in same)} == {credit.model_id_}
    heading = rf"<code>{credit.model_id_}</code> ·\s+trained on 20\d\d-\d\d-\d\d"
    assert re.search(heading, report_of(same[0], tmp_path).html)
    stricter = copy(credit)
    stricter.threshold_ = 0.1
    others = [credit, stricter, copy(credit).calibrate(WORSE), again.refit(TRAIN[1:])]
    assert len({model.model_id_ for model in others}) == 4


def test_the_steps_that_hold_training_rows_are_named(credit):
    def held(space):
        model = quick(space, cv=2).fit(TRAIN[:60].assign(gappy=[None, *range(59)]), "status")
        return facts.held_rows(model._record, model._fitted).set_index("step").holds.to_dict()

    assert facts.held_rows(credit._record, credit._fitted).empty
    named = held({"nan->num": "impute.knn", "num->target": "encode.similarity|kernel"})
    # No column of strings reaches the encoder, so it holds none.
    assert list(named) == ["fill from similar rows (impute.knn)", "kernel ridge (kernel)"]
    own = held({"nan->num": "impute.fill_num", "num->target": KNeighborsClassifier()})
    assert list(own) == ["KNeighborsClassifier"] and "unknown" in own["KNeighborsClassifier"]


@pytest.mark.filterwarnings("ignore:.*other library versions")
def test_a_model_of_the_last_release_gets_its_figures_from_new_rows(tmp_path, no_plots):
    files = cases.archive(cases.HERE / "format2" / "models.tar.xz")
    (tmp_path / "old").write_bytes(files["threshold.autoflow"])
    model = load(tmp_path / "old")
    page = report_of(model, tmp_path)
    assert "date of training was not saved" in page.html and "refit" in section(page, "rates")
    X, y, _ = cases.rows()
    page = report_of(model, tmp_path, X, model.classes_[(y > y.median()).astype(int)])
    assert len(tables_in(page, "rates")) == len(tables_in(page, "cutoff")) == 1
    model.save(tmp_path / "new")
    assert load(tmp_path / "new").model_id_ == model.model_id_


def test_the_command_takes_segments(credit, tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    credit.save("model")
    TEST.to_csv("test.csv", index=False)
    assert CliRunner().invoke(app, "report model test.csv --by region").exit_code == 0
    (segments,) = tables_in(Page((tmp_path / "report.html").read_text("utf-8")), "segments")
    assert segments["north"][0] == str((TEST.region == "north").sum())
    assert "Give one" in CliRunner().invoke(app, "report model --by region").output


@pytest.mark.filterwarnings("ignore:No column is left")
def test_a_model_with_no_column_predicts_the_base_rate_and_is_reported(tmp_path, no_plots):
    X, y = numbers(90)
    model = quick(LINEAR).fit(X * 0, y)
    assert model.predict_proba(X)[:, 1] == pytest.approx(y.mean(), abs=0.02)
    page = report_of(model, tmp_path, X, y)
    assert "No column moves" in section(page, "effects") and "Weak" in section(page, "worries")


def test_a_notebook_shows_the_picture_and_the_leaderboard(classifier):
    shown = DisplayFormatter().format
    assert {"svg", "table"} <= set(Page(shown(classifier)[0]["text/html"]).tags)
    assert "image/svg+xml" in shown(classifier.best_workflow_)[0]
    assert "AutoFlowClassifier" in shown(quick())[0]["text/html"]
