"""What a model keeps of its validation: a score for each situation, and out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.records import record


@record("situation")
class Situation(NamedTuple):
    """The ensemble's score on one kind of new row. Higher is better."""

    # Such as "rows like these", "new customer" or "later rows".
    name: str
    score: float
    # How far the score on as many other rows, or on another period, typically lies from it.
    std: float
    # The score of the best naive rule: a constant, or the entity's own mean or last value.
    baseline: float
    rows: int


@record("out of fold")
@dataclass(eq=False)
class OutOfFold:
    """Holds a prediction for each training row. They are not saved, since they tell of the rows."""

    predictions: np.ndarray | None = field(default=None, init=False)


def situations_frame(situations: Sequence[Situation], metric: str) -> pd.DataFrame:
    """Return a row for each situation. `attrs["metric"]` names the score."""
    frame = pd.DataFrame(situations).set_index("name").rename_axis("situation")
    frame.attrs["metric"] = metric
    return frame
