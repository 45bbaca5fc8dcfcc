"""Converts what was learnt of the table: its columns, their styles and their categories."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoflow.manager.data_manager import DataManager
from autoflow.manager.dates import DateStyle, zone_name
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.manager.table import Column
from autoflow.migrations.format1.converting import as_record, convert, converter, same_fields
from autoflow.migrations.old_records import DigestCodebook

same_fields("autoflow.manager.data_manager.DataManager", DataManager)
same_fields("autoflow.manager.schema.Schema", Schema)
same_fields("autoflow.manager.numbers.NumberStyle", NumberStyle)
same_fields("autoflow.manager.profile.Profile", Profile)
same_fields("autoflow.manager.table.Column", Column)


@converter("autoflow.manager.dates.DateStyle")
def _date_style(old: Any) -> DateStyle:
    return as_record(old, DateStyle, zone=zone_name(convert(old.zone)))


@converter("autoflow.manager.codebook.Codebook")
def _codebook(old: Any) -> DigestCodebook:
    in_code_order = old.digests[np.argsort(old.codes)]
    return DigestCodebook([""] * len(old.codes), digests=in_code_order, padding=old.padding)
