"""Users' transformers and learners get the input, and the share of the cores, that suits them."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skrub
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from support import WORDS, quick

from autoflow.components.base.user_estimators import prepared


@pytest.mark.parametrize(
    "step",
    [
        TfidfVectorizer(),
        make_pipeline(CountVectorizer(), TruncatedSVD(7)),
        make_union(HashingVectorizer(n_features=64), CountVectorizer()),
        skrub.MinHashEncoder(n_components=60),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_that_wants_one_column_gets_each(step):
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: list(map(" ".join, random.choice(WORDS, (300, 3)))) for name in "ab"})
    y = X.a.str.contains("green") * 1.0 + X.b.str.contains("short")
    X.loc[[0, 299], "a"] = None
    model = quick({"text->num": step, "num->target": "extra_trees"}, regression=True, cv=2)
    model.fit(X[:250], y[:250], column_descriptions={"text": ["a", "b"]})
    assert model.score(X[250:], y[250:]) > 0.7


def test_a_learner_keeps_to_its_share_of_the_cores():
    assert prepared(lightgbm.LGBMClassifier(), 0, 2).n_jobs == 2
    assert prepared(RandomForestClassifier(n_jobs=-1), 0, 2).n_jobs == 2
    assert prepared(BaggingClassifier(lightgbm.LGBMClassifier()), 0, 2).estimator.n_jobs == 2
    assert prepared(LogisticRegression(), 0, 2).get_params().get("n_jobs") is None
    catboost = pytest.importorskip("catboost")
    assert prepared(catboost.CatBoostRegressor(), 0, 2).get_params()["thread_count"] == 2
