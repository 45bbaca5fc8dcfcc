"""Forecasts a made-up series with a model that was just read, so that a fault shows at once."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.forecasting.evaluation import BAND
from autoflow.forecasting.history import read_history
from autoflow.forecasting.layout import Layout
from autoflow.forecasting.model import ForecastModel

_PERIODS = 4
# A Monday that is the first of its month, and one day of each other kind after it.
_FIRST_DAYS = pd.date_range("2024-01-01", periods=7)


def try_out(model: ForecastModel, layout: Layout) -> None:
    """Raise whatever predicting would."""
    learners = (member.folds[0].head.learner for member in model.ensemble.members)
    # Such a learner reads a pretrained model, which loading must not wait for.
    if any(learner.component.extra == "chronos" for learner in learners):
        return
    columns, frequency = layout.columns, layout.frequency
    first = _FIRST_DAYS[frequency.allows(_FIRST_DAYS)] if frequency.is_dated else pd.Index([0])
    frame = pd.DataFrame(index=range(_PERIODS))
    frame[columns.time] = frequency.shift(first[:1].repeat(_PERIODS), np.arange(_PERIODS))
    frame[columns.target] = np.arange(_PERIODS)
    for label in columns.keys:
        frame[label] = "not seen before"
    for covariate in columns.covariates:
        frame[covariate.label] = np.nan
    history = read_history(frame, layout)
    forecasts = model.forecast(history, history.panel.histories.stop, BAND, 1)
    if forecasts.quantiles.shape != (layout.horizon, len(BAND)):
        raise ValueError("a forecast has the wrong shape")
