"""What a forecaster's `fit` searched and chose. `refit` needs only this."""

from __future__ import annotations

from dataclasses import dataclass

from autoflow.forecasting.evaluation import Scores
from autoflow.forecasting.layout import Layout
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.records import record
from autoflow.search.trial import Trial


@record("forecast search")
@dataclass(frozen=True, eq=False)
class ForecastSearch:
    layout: Layout
    space: WorkflowSpace
    # They have no predictions and no models. A trial's number is its position.
    trials: tuple[Trial, ...]
    best: int
    # The members' weights by trial, the heaviest first.
    weights: dict[int, float]
    # How the blend did in the backtests.
    scores: Scores
    # The number of rows that members are trained on, if the series have as many.
    most_rows: int
    warnings: tuple[str, ...]
    # When the members were last trained, in ISO 8601.
    fitted_at: str
    # The tick of the frequency up to which most series were trained on.
    trained_until: int

    def check_saved(self) -> None:
        parts = ((self.layout, Layout), (self.space, WorkflowSpace), (self.scores, Scores))
        if not all(isinstance(part, kind) for part, kind in parts):
            raise ValueError("a forecast's search needs a layout, a space and its scores.")
        if not all(0 <= number < len(self.trials) for number in (self.best, *self.weights)):
            raise ValueError("a forecast's search names a trial that it does not have.")
