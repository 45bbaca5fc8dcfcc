"""Refer a tumour or not, where missing a malignant one costs as much as ten needless referrals."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from autoflow import AutoFlowClassifier

X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
X = X[["mean radius", "mean texture", "mean smoothness"]]
X, X_test, y, y_test = train_test_split(X, is_benign == 0, test_size=0.4, random_state=0)

model = AutoFlowClassifier(costs={"false_positive": 1, "false_negative": 10}, time_limit=20)
model.fit(X, y)

for threshold in (model.threshold_, 0.5):
    model.threshold_ = threshold
    scores = model.evaluate(X_test, y_test)
    print(
        f"Refer above {threshold:.2f}: finds {scores['recall']:.0%} of the malignant tumours, "
        f"at a cost of {-scores['neg_cost']:.2f} a patient"
    )
