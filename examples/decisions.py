"""Refer a tumour or not, where missing a malignant one costs as much as ten needless referrals."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import make_scorer
from sklearn.model_selection import train_test_split

from autoflow import AutoFlowClassifier

X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
X = X[["mean radius", "mean texture", "mean smoothness"]]
X, X_test, y, y_test = train_test_split(X, is_benign == 0, test_size=0.4, random_state=0)


def cost(malignant, referred):
    return np.mean(10 * (malignant & ~referred) + 1 * (~malignant & referred))


model = AutoFlowClassifier(metric=make_scorer(cost, greater_is_better=False), time_limit=20)
model.fit(X, y)
print(f"Cross-validated cost of the best workflow: {-model.best_score_:.2f}")

for threshold in (model.threshold_, 0.5):
    model.threshold_ = threshold
    print(f"Refer above {threshold:.2f}: cost {cost(y_test, model.predict(X_test)):.2f} a patient")
