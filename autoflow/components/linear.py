"""The linear learner."""

from __future__ import annotations

import numpy as np

from autoflow.components.component import DENSE, LEARNER, component, loguniform
from autoflow.components.learner import Effort, Learner, Range, Rows, from_scores, relative_weights


@component("linear", LEARNER, family=DENSE, space={"C": loguniform(0.003, 300.0)})
class Linear(Learner):
    """Logistic or ridge regression. A larger `C` is a weaker penalty. Has `coef_`, `intercept_`."""

    C: float = 0.5
    max_iter: int = 150

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        self.n_classes_, self.range_ = train.target.n_classes, Range.of(train.X)
        logistic = LogisticRegression(C=self.C, max_iter=self.max_iter)
        model = logistic if self.n_classes_ else Ridge(alpha=1 / self.C)
        model.fit(self.range_(train.X), train.target.values, relative_weights(train.target))
        self.coef_, self.intercept_ = np.atleast_2d(model.coef_), model.intercept_

    def infer(self, X: np.ndarray) -> np.ndarray:
        return from_scores(self.range_(X) @ self.coef_.T + self.intercept_, self.n_classes_)
