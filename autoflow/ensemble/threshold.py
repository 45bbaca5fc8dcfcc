"""Where to draw the line between classes, when the metric counts labels."""

from __future__ import annotations

import numpy as np

from autoflow.ensemble.objective import Measure
from autoflow.task.target import Target


def tune_class_scales(probabilities: np.ndarray, target: Target, measure: Measure) -> np.ndarray:
    """A row's label is the class whose probability, times its scale, is highest."""
    if target.n_classes == 2:
        cuts = np.quantile(probabilities[:, 1], np.linspace(0.02, 0.98, 13))
        rare = np.quantile(
            probabilities[:, 1], 1 - np.clip(target.values.mean() * np.geomspace(0.4, 4, 7), 0, 1)
        )
        cuts = np.unique(np.clip([*cuts, *rare, *np.linspace(0.1, 0.9, 17)], 1e-6, 1 - 1e-6))
        options = np.column_stack([cuts, 1 - cuts])
    else:
        shares = np.bincount(target.values, minlength=target.n_classes) + 1.0
        options = shares ** -np.linspace(-0.25, 1.25, 7)[:, None]
    scores = np.nan_to_num([measure(probabilities * scales) for scales in options], nan=-1e300)
    # A peak that its neighbours do not share is noise.
    smooth = np.convolve(np.pad(scores, 1, mode="edge"), [0.2, 0.6, 0.2], "valid")
    best = int(smooth.argmax())
    return options[best] if smooth[best] > measure(probabilities) else np.ones(target.n_classes)
