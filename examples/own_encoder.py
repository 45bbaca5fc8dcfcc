"""A rule-based encoder of one's own: for three columns, and then for all categories."""

from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from autoflow import AutoFlowClassifier, read_table, register


class RuleEncoder(TransformerMixin, BaseEstimator):
    """Says whether a cell is empty, how long it is, and which of a few words it holds."""

    def __init__(self, words=("Mr.", "Mrs.", "Miss.", "Master.", "female"), length=True):
        self.words = words
        self.length = length

    def fit(self, X, y=None):
        texts = X.fillna("").astype(str)
        self.rules_ = [
            (column, word)
            for column in X
            for word in self.words
            if texts[column].str.contains(word, regex=False).any()
        ]
        return self

    def transform(self, X):
        texts = X.fillna("").astype(str)
        made = {f"{column} is empty": texts[column] == "" for column in X}
        for column, word in self.rules_:
            made[f"{column} has {word}"] = texts[column].str.contains(word, regex=False)
        if self.length:
            made |= {f"{column} length": texts[column].str.len() for column in X}
        return pd.DataFrame(made).astype(float)


register("rules", RuleEncoder, {"length": {"_type": "choice", "_value": [True, False]}})

passengers = read_table(Path(__file__).parent / "data" / "titanic.csv")
ignored = {"ignore": ["boat", "body"]}
SPACES = {
    "built-in encoders": ("seed", ignored),
    # A group of their own gives single columns an edge of their own.
    "rules for three columns": (
        {"_extends": "seed", "mine->num": "rules"},
        {**ignored, "mine": ["name", "ticket", "cabin"]},
    ),
    # An edge from `cat` replaces the preset's.
    "rules for all categories": ({"_extends": "seed", "cat->num": "rules"}, ignored),
}

for title, (space, descriptions) in SPACES.items():
    model = AutoFlowClassifier(space, metric="roc_auc", max_trials=6, time_limit=None, verbose=0)
    model.fit(passengers, "survived", column_descriptions=descriptions)
    print(f"\n{title}: cross-validated ROC AUC {model.best_score_:.3f}")
    print(model.best_workflow_.encoded(passengers.head(3), "name").to_string())
