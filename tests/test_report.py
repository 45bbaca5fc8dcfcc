import re
from copy import copy
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from IPython.core.formatters import DisplayFormatter
from support import numbers, quick

from autoflow.exceptions import LeakWarning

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


def report_of(model, folder, *rows):
    model.report(folder / "r.html", *rows)
    return Page((folder / "r.html").read_text(encoding="utf-8"))


def section(page, name):
    html = re.search(f'<section id="{name}">(.*?)</section>', page.html, re.DOTALL)[1]
    return " ".join("".join(Page(html).texts).split())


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
    page = report_of(model, tmp_path, X, y)
    # The page uses none of these tags, so each could only have come from the table.
    assert not {"script", "link", "s", "u"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    text = " ".join(page.texts)
    shown = ["<script>", 'a"->b', "<u>red", "A model of <s>", plot, "Error over time", "<i>"]
    assert all(part in text for part in [*shown, "baseline", "'same' is set aside"])


def test_the_first_screen_has_scores_directions_and_what_was_checked(tmp_path):
    X, y = numbers(400)
    X["b"] *= -1
    model = quick(LINEAR).fit(X, y.map({0: "fine", 1: "risky"}))
    model.threshold_ = 0.2
    page = report_of(model, tmp_path)
    scores, worries = section(page, "scores"), section(page, "worries")
    assert "ROC AUC" in scores and "new rows" not in scores.lower()
    assert re.search(r"predicts risky when .* threshold 0\.2\. .* counted at 0\.5", scores)
    assert re.search(
        "risky: a: higher values raise it b: higher values lower", section(page, "effects")
    )
    assert "one column" in worries and "Drift was not checked" in worries


def test_a_leak_drift_and_worse_scores_are_worries(tmp_path):
    X, y = numbers()
    with pytest.warns(LeakWarning):
        model = quick(LINEAR).fit(X.assign(after=y), y)
    new, truth = numbers(seed=1)
    page = report_of(model, tmp_path, new.assign(after=0, a=-new.a, y=truth))
    worries = section(page, "worries")
    assert worries.count("looks like a copy of the target") == 1
    assert "Drift. Column 'after'" in worries and "Worse on new rows" in worries


def test_a_model_with_no_summary_says_what_a_refit_would_add(tmp_path):
    X, y = numbers()
    model = copy(quick(LINEAR).fit(X, y))
    evidence = replace(model._record.evidence, scores={}, threshold=None)
    model._record = replace(model._record, summary=None, leaks=None, evidence=evidence)
    page = report_of(model, tmp_path, X[:9])
    assert "refit" in section(page, "effects") and "refit" in section(page, "worries")


def test_a_notebook_shows_the_picture_and_the_leaderboard(classifier):
    shown = DisplayFormatter().format
    assert {"svg", "table"} <= set(Page(shown(classifier)[0]["text/html"]).tags)
    assert "image/svg+xml" in shown(classifier.best_workflow_)[0]
    assert "AutoFlowClassifier" in shown(quick())[0]["text/html"]
