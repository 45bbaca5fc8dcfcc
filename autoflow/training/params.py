"""An estimator's parameters, checked and converted for one call of `fit` or `refit`."""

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
    # `max_ensemble_size`, and `max_predict_ms` in seconds. Infinity stands for no limit.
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
        cv_is_iterator = hasattr(estimator.cv, "__next__") and not hasattr(estimator.cv, "split")
        return cls(
            kind=kind,
            space=estimator.DAG_workflow,
            metric=estimator.metric,
            pos_label=getattr(estimator, "pos_label", None),
            costs=getattr(estimator, "costs", None),
            monotonic=estimator.monotonic_cst,
            cv=list(estimator.cv) if cv_is_iterator else estimator.cv,
            limits=Limits.read(
                estimator.time_limit,
                estimator.max_trials,
                estimator.trial_time_limit,
                estimator.memory_limit,
                estimator.n_jobs,
            ),
            most_members=positive("max_ensemble_size", estimator.max_ensemble_size, whole=True),
            one_row_seconds=positive("max_predict_ms", estimator.max_predict_ms) / 1e3,
            seed=_seed(estimator.random_state),
            store=estimator.store,
            client=estimator.client,
            nan_threshold=estimator.highR_nan_threshold,
            levels_threshold=estimator.highC_cat_threshold,
            verbose=bool(estimator.verbose),
        )


def _seed(random_state: Any) -> int:
    # Each fold adds its number to it, and libraries take 31 bits.
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % 2**30
    source = np.random.RandomState() if random_state is None else random_state
    return int(check_random_state(source).randint(2**30))
