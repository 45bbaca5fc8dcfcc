"""The checks for leaks that run before the search, and what they found."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoflow.diagnostics.leakage.repeats import Sides, find_repeats
from autoflow.diagnostics.leakage.target_leakage import find_giveaways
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


def check_leaks(
    schema: Schema,
    table: Table,
    target: Target,
    frame: pd.DataFrame,
    groups: np.ndarray | None,
    cuts: Sequence[Sides],
) -> LeakChecks:
    """Raises a LeakWarning for each alarm. `table` is `frame`, as `schema` reads it."""
    if not table.columns or np.ptp(target.values) == 0:
        return LeakChecks(("Nothing could be checked: no column or no target varies.",), ())
    # An id need not be a feature for other columns to give its entity away.
    features = {profile.label for profile in schema.profiles}
    unused = [label for label in schema.labels if label not in features]
    repeats = find_repeats(table, target, frame, unused, cuts)
    # Within an entity, every column that describes it would seem to give the target away.
    checked, giveaways = find_giveaways(table, target, repeats.groups if groups is None else groups)
    alarms = (*giveaways, *repeats.alarms)
    for alarm in alarms:
        warnings.warn(alarm, LeakWarning, stacklevel=2)
    return LeakChecks((checked, repeats.checked), alarms)
