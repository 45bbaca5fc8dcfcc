from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from support import mixed_table, quick

from autoflow import extras


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    ("labels", "plot"),
    [(["<script>", "$a$"], "ROC"), (["<script>", "$x^$", "c"], "Calibration"), (None, "Residuals")],
)
def test_the_report_is_self_contained_and_text_stays_text(table, tmp_path, labels, plot):
    X, y = table
    X = X.rename(columns={"size": "<script>", "colour": 'a"->b'}).assign(same=1)
    y = (
        y
        if labels is None
        else y.rank(pct=True).map(lambda rank: labels[int(rank * len(labels) - 1e-9)])
    )
    quick("seed", regression=labels is None, max_trials=3).fit(X, y.rename("<b>")).report(
        tmp_path / "r.html"
    )
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not {"script", "link", "b<"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert page.tags.count("svg") >= 5
    text = " ".join(page.texts)
    assert all(
        part in text
        for part in [
            "<script>",
            'a"->b',
            "A model of <b>",
            plot,
            "naive baseline",
            "'same' is set aside",
        ]
    )


def test_a_notebook_shows_the_picture_and_the_leaderboard(classifier):
    shown = DisplayFormatter().format
    assert {"svg", "table"} <= set(Page(shown(classifier)[0]["text/html"]).tags)
    assert "image/svg+xml" in shown(classifier.best_workflow_)[0]
    assert "AutoFlowClassifier" in shown(quick())[0]["text/html"]


def test_edge_worth_finds_the_edge_that_matters(table):
    X, y = table
    space = {
        "cat->num": ["encode.one_hot", "operate.drop"],
        "num->target": {"_name": "linear", "_vanilla": True},
    }
    model = quick(space, regression=True, max_trials=2, cv=5).fit(X[["size", "colour"]], y)
    (row,) = model.edge_worth().itertuples()
    assert (row.edge, row.alternative, row.method, row.verdict) == (
        "cat->num",
        "operate.drop",
        "one edge changed",
        "clear",
    )
    assert row.worth == pytest.approx(np.ptp(model.leaderboard_.score))


def test_an_edge_gets_no_credit_for_a_change_of_learner(table):
    X, y = table
    space = {
        "num->num": [
            {"_name": "scale.standard", "_for": ["linear"]},
            {"_name": "scale.robust", "_for": ["linear"]},
            {"_name": "operate.keep_going", "_for": ["knn"]},
        ],
        "num->target": ["linear", "knn"],
    }
    model = quick(space, regression=True, max_trials=2).fit(X[["size", "code"]], y)
    worth = model.edge_worth().set_index("edge")
    assert worth.verdict["num->num"] == "unknown"
    assert worth.alternative["num->target"] == "knn"


def test_permutation_importance_is_in_the_users_columns(classifier):
    X, y = mixed_table(seed=1)
    found = classifier.permutation_importance(X, np.where(y > 0, "yes", "no"), n_repeats=3)
    assert list(found.index[:2]) == ["size", "colour"]
    assert set(found.index) == set(X.columns)
    assert found["std"]["size"] > 0


def test_contributions_add_up(regressor, classifier, table, monkeypatch):
    X = table[0]
    row = X.iloc[[X["size"].argmax()]]
    for background in (None, X[:5]):
        found = regressor.explain(row, background=background)
        assert found.index[0] == "size"
        assert found.attrs["baseline"] + found.contribution.sum() == pytest.approx(
            regressor.predict(row)[0]
        )
    assert classifier.explain(row.iloc[0], label="no").contribution["size"] < 0
    monkeypatch.setattr(extras, "is_installed", lambda _: False)
    with pytest.raises(ImportError, match=r"\[shap\]"):
        regressor.explain(row)
