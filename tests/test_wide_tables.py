"""A table of thousands of columns costs about what the same cells cost in a long table."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from autoflow import DataManager, read_table
from autoflow.diagnostics.explanations.effects import effects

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
