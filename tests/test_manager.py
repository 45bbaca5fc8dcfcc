import warnings

import numpy as np
import pandas as pd
import pytest
from support import quick

from autoflow import DataManager
from autoflow.exceptions import DataWarning
from autoflow.manager.target import check_learnable, read_target


def described(values, **options):
    return DataManager(pd.DataFrame({"x": values}), **options).describe().iloc[0]


@pytest.mark.parametrize(
    ("values", "group", "after_splits"),
    [
        ([1, 2, None, None, None], "highR_nan", "num_nan"),
        ([1, 2, 3, None, None], "nan", "num_nan"),
        ([1, 2, 3, 4, 5], "num", ""),
        ([1, 2, 3, 4, "a"], "cat", "highC_cat"),
        ([1, 2, 3, "a", None], "nan", "cat_nan > highC_cat"),
        (list("abcdd"), "cat", "highC_cat"),
        (list("adddd"), "cat", "lowR_cat"),
        (pd.Categorical([1, 2, 2, 2]), "cat", "lowR_cat"),
        (["00501", "00544", "00501", "00501"], "cat", "lowR_cat"),
        (["2020-01-31", None, "2021-02-01"], "date", ""),
        ([f"this is sentence number {n} here" for n in range(5)], "text", ""),
    ],
)
def test_groups(values, group, after_splits):
    assert tuple(described(values)[["group", "after_splits"]]) == (group, after_splits)


@pytest.mark.parametrize(
    ("space", "group"),
    [
        ("portable", "highC_cat"),
        ({"_extends": "portable", "cat->highC_cat,lowR_cat": "operate.split.cat"}, "lowR_cat"),
    ],
)
def test_a_columns_group_is_that_of_the_picture(space, group):
    X = pd.DataFrame({"x": [f"shop {n % 40}" for n in range(120)]})
    assert described(X.x).after_splits == "highC_cat"
    model = quick(space, cv=2).fit(X, np.arange(120) % 2)
    assert model.data_manager_.describe().after_splits[0] == group
    assert {"highC_cat", "lowR_cat"} & set(model.workflow_space_.graph) == {group}


def test_thresholds_move_columns():
    assert described([1, 2, 3, None, None], highR_nan_threshold=0.3).group == "highR_nan"
    assert described(list("abcdd"), highC_cat_threshold=0.9).after_splits == "lowR_cat"


@pytest.mark.parametrize("gap", [" ", "?"])
def test_numbers_saved_as_text(gap):
    row = described(["29.85", gap, "108.15"])
    assert (row.kind, row.group) == ("num", "nan")
    assert "saved as text" in row.why


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ([7] * 100, "constant"),
        ([None] * 100, "all missing"),
        (range(100), "row id"),
        ([f"u{n}x" for n in range(100)], "row id"),
    ],
)
def test_useless_columns_are_set_aside(values, why):
    manager = DataManager(pd.DataFrame({"x": values}))
    assert manager.column2feature_groups == {}
    assert why in manager.describe().why[0]


def test_descriptions():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (20, 6)), columns=list("abcdef"))
    manager = DataManager(
        X,
        column_descriptions={"target": "a", "id": "b", "ignore": ["c"], "cat": ["d"], "mine": "e"},
    )
    assert manager.column2feature_groups == {"d": "cat", "e": "mine", "f": "num"}
    with pytest.raises(ValueError, match="no column 'aa'.*Did you mean 'a'"):
        DataManager(X, column_descriptions={"id": "aa"})


def test_limits():
    with pytest.raises(ValueError, match="limit is 20,000"):
        DataManager(np.zeros((2, 20_001)))
    with pytest.raises(ValueError, match="'x' has a cell of 100,001"):
        DataManager({"x": ["a", "b" * 100_001]})


@pytest.mark.parametrize("other", ["Paid up", "paid up.", "paid up ", "paid\xa0up", "\uff50aid up"])
def test_a_class_that_is_spelled_two_ways_is_named(other):
    target = read_target(pd.Series(["paid up", other, "lost"] * 2), "classification")
    with pytest.warns(DataWarning, match="'paid up'.* differ only in spelling"):
        check_learnable(target)
    assert target.n_classes == 3


def test_letters_and_grades_are_classes_of_their_own():
    with warnings.catch_warnings(action="error"):
        check_learnable(read_target(pd.Series(["a", "A", "A+", "A-"] * 2), "classification"))
