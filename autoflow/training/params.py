"""An estimator's parameters and the rows given to it, as named values."""

from __future__ import annotations

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from autoflow.search.limits import Limits, positive


@dataclass(frozen=True)
class EstimatorParams:
    kind: str
    space: Any
    metric: Any
    pos_label: Any
    costs: Any
    monotonic: Any
    cv: Any
    limits: Limits
    most_members: float
    one_row_seconds: float
    seed: int
    store: str | os.PathLike[str] | None
    client: Any
    nan_threshold: float
    levels_threshold: float
    verbose: bool

    @classmethod
    def of(cls, estimator: Any, kind: str) -> EstimatorParams:
        e = estimator
        is_used_up_by_reading = hasattr(e.cv, "__next__") and not hasattr(e.cv, "split")
        return cls(
            kind=kind,
            space=e.DAG_workflow,
            metric=e.metric,
            pos_label=getattr(e, "pos_label", None),
            costs=getattr(e, "costs", None),
            monotonic=e.monotonic_cst,
            cv=list(e.cv) if is_used_up_by_reading else e.cv,
            limits=Limits.read(
                e.time_limit, e.max_trials, e.trial_time_limit, e.memory_limit, e.n_jobs
            ),
            most_members=positive("max_ensemble_size", e.max_ensemble_size, whole=True),
            one_row_seconds=positive("max_predict_ms", e.max_predict_ms) / 1e3,
            seed=_seed(e.random_state),
            store=e.store,
            client=e.client,
            nan_threshold=e.highR_nan_threshold,
            levels_threshold=e.highC_cat_threshold,
            verbose=bool(e.verbose),
        )


def _seed(random_state: Any) -> int:
    # Each fold adds its number to it, and libraries take 31 bits.
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % 2**30
    source = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(source).randint(2**30))
