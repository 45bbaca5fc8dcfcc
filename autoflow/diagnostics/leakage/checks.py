"""The checks for leaks that run before the search, and what they found."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import columns_of
from autoflow.diagnostics.leakage.repeats import Fold, find_repeats
from autoflow.diagnostics.leakage.target_leakage import find_target_leakage
from autoflow.diagnostics.structure.series import Series
from autoflow.exceptions import LeakWarning
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.records import record
from autoflow.task.target import Target


@record("leak checks")
@dataclass(frozen=True)
class LeakChecks:
    # A sentence for each check that ran, and for each that could not.
    checked: tuple[str, ...]
    alarms: tuple[str, ...]
    # Each column's label, and its held-out ROC AUC or R² alone. Release 0.2 did not keep them.
    strengths: tuple[tuple[Hashable, float], ...] | None = None


def check_leaks(
    schema: Schema,
    table: Table,
    target: Target,
    frame: pd.DataFrame,
    folds: Sequence[Fold],
    series: Series | None = None,
) -> LeakChecks:
    """Raise a LeakWarning for each alarm. `table` is `frame`, as `schema` reads it."""
    labels = [profile.label for profile, _, _ in columns_of(table)]
    if not labels or np.ptp(target.values) == 0:
        unknown = tuple((label, math.nan) for label in labels)
        return LeakChecks(
            ("Nothing could be checked: no column or no target varies.",), (), unknown
        )
    # An id need not be a feature for other columns to give its entity away.
    features = set(labels)
    unused = [label for label in schema.labels if label not in features]
    repeats = find_repeats(table, target, frame, unused, folds)
    # Within an entity, every column that describes it would seem to give the target away.
    validation = target.validation
    known = (validation.groups, validation.entities, repeats.groups)
    clusters = next((codes for codes in known if codes is not None), None)
    leakage = find_target_leakage(table, target, clusters, series)
    alarms = (*leakage.alarms, *repeats.alarms)
    for alarm in alarms:
        warnings.warn(alarm, LeakWarning, stacklevel=2)
    strengths = tuple(zip(labels, leakage.strengths))
    return LeakChecks((leakage.checked, repeats.checked), alarms, strengths)
