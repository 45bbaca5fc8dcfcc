"""The encoders of dirty strings side by side, on passengers' names alone.

No name occurs often enough to learn from, but its spelling holds a title and a family.
"""

from pathlib import Path

from autoflow import AutoFlowClassifier, read_table

passengers = read_table(Path(__file__).parent / "data" / "titanic.csv")
ENCODERS = ["label", "target", "min_hash", "gap", "similarity", "string", "tfidf"]

# `_vanilla` keeps each component at its defaults, so there is one trial for each encoder.
space = {
    "cat->num": [{"_name": f"encode.{name}", "_vanilla": True} for name in ENCODERS],
    "num->target": {"_name": "lightgbm", "_vanilla": True},
}
model = AutoFlowClassifier(space, metric="roc_auc", max_trials=len(ENCODERS), time_limit=None, cv=5)
model.fit(passengers[["name"]], passengers["survived"], column_descriptions={"cat": ["name"]})
print(model.leaderboard_[["cat->num", "score", "fit_time"]].round(3).to_string(index=False))
