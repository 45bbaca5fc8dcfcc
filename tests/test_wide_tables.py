"""A table of thousands of columns costs about what the same cells cost in a long table."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest

from autoflow import DataManager, read_table
from autoflow.diagnostics.columns import labels_of
from autoflow.diagnostics.drift.summary import summarise
from autoflow.diagnostics.explanations.effects import effects
from autoflow.diagnostics.leakage.strength import column_strengths
from autoflow.diagnostics.leakage.suspects import suspects
from autoflow.manager.target import read_target
from autoflow.search.execution.choosing import may_run_in_thread

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2_000)).round(2)).add_prefix("x")


def test_no_pattern_is_compiled_for_each_column(tmp_path, monkeypatch):
    WIDE.iloc[:, :300].to_csv(tmp_path / "t.csv", index=False)
    calls, match = [], pc.match_substring_regex
    monkeypatch.setattr(pc, "match_substring_regex", lambda *a: calls.append(a) or match(*a))
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), WIDE.iloc[:, :300])
    assert 0 < len(calls) < 30


def test_the_strongest_columns_are_found_with_few_predictions():
    rows = []

    def predict(table):
        rows.append(table.rows)
        return table.matrix()[:, [7, 1_234]] @ [[3.0], [1.0]]

    found = effects(predict, DataManager(WIDE)._schema.read(WIDE), 0, most=5)
    assert [effect.profile.name for effect in found] == ["x7", "x1234"]
    assert sum(rows) < 16_000


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_column_has_the_same_strength_and_summary_among_many_as_alone(n_classes):
    X = WIDE.iloc[:, :800].mask(WIDE.iloc[:, :800] > 1.5).assign(kind=list("abc") * 10)
    y = pd.qcut(WIDE.x700, n_classes, labels=False) if n_classes else WIDE.x700
    target = read_target(y, "classification" if n_classes else "regression")

    def checked(frame):
        schema = DataManager(frame)._schema
        table = schema.read(frame)
        strengths = dict(zip(labels_of(table), column_strengths(table, target)))
        return strengths, summarise(schema, table, target).columns

    strengths, summaries = checked(X)
    for name in ("x3", "x700", "kind"):
        strength, summary = checked(X[[name]])
        assert strengths[name] == pytest.approx(strength[name])
        assert summaries[name] == summary[name]


def test_an_id_is_suspected_behind_hundreds_of_other_columns():
    random = np.random.default_rng(0)
    customers = np.arange(120) // 4
    X = pd.DataFrame(random.normal(size=(120, 600)).round(1)).add_prefix("x").assign(who=customers)
    target = read_target(pd.Series(random.normal(size=30)[customers]), "regression")
    found = suspects(DataManager(X)._schema.read(X), target, X, [])
    assert next(found).label == "who"


@pytest.mark.parametrize(("seconds", "runs_here"), [(3, True), (20, False)])
def test_a_search_of_seconds_does_not_wait_for_a_worker_on_a_long_table(seconds, runs_here):
    limits = SimpleNamespace(time=seconds)
    assert may_run_in_thread(limits, 150_000 * 9) == runs_here
