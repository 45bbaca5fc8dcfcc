"""Titanic, through the seven steps from a raw table to a model. Pictures go to ./output."""

from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from autoflow import AutoFlowClassifier, read_table

# Nodes are groups of columns. Where an edge has a list, the search chooses.
SPACE = {
    "highR_nan->nan": ["operate.drop", "operate.keep_going"],
    "nan->cat_nan,num_nan": "operate.split.cat_num",
    "cat_nan->cat": "impute.fill_cat",
    "num_nan->num": "impute.fill_num",
    "cat->highC_cat,lowR_cat": "operate.split.cat",
    "highC_cat->num": "encode.label",
    "lowR_cat->num": "encode.one_hot",
    "num->target": ["lightgbm", "random_forest"],
}
# Each step, and the last edge that belongs to it.
STEPS = {
    "1. Sort the columns into groups": "data",
    "2. Drop or keep the columns that are mostly missing": "highR_nan->nan",
    "3. Split the columns with missing values into categories and numbers": "nan->cat_nan,num_nan",
    "4. Fill the missing values": "num_nan->num",
    "5. Split the categories by how many levels they have": "cat->highC_cat,lowR_cat",
    "6. Encode the categories": "lowR_cat->num",
}

pd.set_option("display.width", 120, "display.max_columns", 12, "display.max_colwidth", 18)
passengers = read_table(Path(__file__).parent / "data" / "titanic.csv")
train, test = train_test_split(passengers, stratify=passengers["survived"], random_state=0)

model = AutoFlowClassifier(SPACE, metric="roc_auc", max_trials=16, time_limit=None)
model.fit(train, "survived", column_descriptions={"ignore": ["boat", "body"]})

print(model.data_manager_.describe().drop(columns="why").round(2).to_string(index=False))
tables = model.best_workflow_.trace(test.head(3))
for title, edge in STEPS.items():
    print(f"\n{title}\n{tables[edge]}")

print("\n7. Estimate")
print(model.leaderboard_[["learner", "highR_nan->nan", "score", "weight"]].head().round(3))
print(f"\nTest ROC AUC: {roc_auc_score(test['survived'], model.predict_proba(test)[:, 1]):.3f}")

output = Path("output")
output.mkdir(exist_ok=True)
model.workflow_space_.draw().save(output / "space.svg")
model.best_workflow_.draw().save(output / "workflow.svg")
model.report(output / "report.html")
print(f"Wrote space.svg, workflow.svg and report.html to {output.resolve()}")
