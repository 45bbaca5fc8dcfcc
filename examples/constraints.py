"""A model of diabetes whose prediction never falls as weight or blood pressure rises."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from autoflow import AutoFlowRegressor

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

# Each test patient at 60 body mass indices, with all else equal.
bmi = np.linspace(16, 45, 60)
what_if = X_test.loc[X_test.index.repeat(len(bmi))].assign(bmi=np.tile(bmi, len(X_test)))

for name, signs in {"Free": None, "Constrained": {"bmi": 1, "bp": 1}}.items():
    model = AutoFlowRegressor(monotonic_cst=signs, time_limit=15, verbose=0).fit(X, y)
    changes = np.diff(model.predict(what_if).reshape(len(X_test), len(bmi)))
    falls = (changes < -1e-6).any(axis=1).sum()
    print(f"{name}: falls with weight for {falls} patients, R2 {model.score(X_test, y_test):.2f}")
