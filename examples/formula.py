"""A formula in front of a linear model, and the chosen workflow as plain Python."""

from pathlib import Path

import pandas as pd

from autoflow import AutoFlowClassifier, read_table

passengers = read_table(Path(__file__).parent / "data" / "titanic.csv")
table = passengers[["survived", "sex", "pclass", "age", "sibsp"]]

FORMULAS = ["sex + pclass + age", "sex * C(pclass) + center(age) + sex:center(age) + sibsp"]
space = {
    "nan->num": {"_name": "impute.fill_num", "_vanilla": True, "add_indicator": False},
    "cat,num->terms": [{"_name": "formula", "formula": formula} for formula in FORMULAS],
    "terms->target": {"_name": "linear", "C": 10.0},
}
model = AutoFlowClassifier(space, metric="roc_auc", max_trials=2, time_limit=None, verbose=0)
workflow = model.fit(table, "survived").best_workflow_

print(model.leaderboard_[["cat,num->terms", "score"]])
terms = workflow.trace(table)["cat,num->terms"]["terms"].columns
print(pd.Series(workflow.steps_["terms->target"].coef_[0], terms, name="log odds").round(2))
print(workflow.to_code())
