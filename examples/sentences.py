"""Free text: which part of SciPy does a function belong to, by the first line of its docstring?

The sentences are those of the installed SciPy. With the extra `text`, the search also tries a
pretrained sentence encoder, which it downloads once.
"""

import importlib
import inspect

import pandas as pd
from sklearn.model_selection import train_test_split

from autoflow import AutoFlowClassifier

PARTS = ["integrate", "interpolate", "linalg", "ndimage", "optimize", "signal", "stats"]

rows = [
    {"summary": " ".join(inspect.getdoc(function).split("\n\n")[0].split()), "part": part}
    for part in PARTS
    for _, function in inspect.getmembers(importlib.import_module(f"scipy.{part}"))
    if (inspect.isroutine(function) or inspect.isclass(function)) and function.__doc__
]
table = pd.DataFrame(rows).drop_duplicates("summary")
train, test = train_test_split(table, stratify=table["part"], random_state=0)

model = AutoFlowClassifier(time_limit=30).fit(train, "part")
print(model.leaderboard_.head().round(3).to_string())
print(f"Test accuracy: {model.score(test, test['part']):.2f}")
print(model.predict({"summary": "Design a lowpass filter with a steep cutoff."}))
