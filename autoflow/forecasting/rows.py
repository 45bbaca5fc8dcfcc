"""Turns series into the rows of a regression, each of which is a series, an origin and a step."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoflow.components.series.pasts import Pasts, SeriesProfile
from autoflow.forecasting.frequency import wall_clock
from autoflow.forecasting.history import History
from autoflow.forecasting.layout import KNOWN, PAST, STATIC, read_numbers
from autoflow.manager import table as tables
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profiling import profile_column
from autoflow.manager.schema import Schema
from autoflow.manager.table import Block, Column, Table
from autoflow.related.ranges import Ranges

# The groups that a forecast's space starts from, beside KNOWN, PAST and STATIC.
HISTORY, DATE, CATEGORIES = "history", "date", "cat"


@dataclass(frozen=True, eq=False)
class ForecastRows:
    history: History
    pasts: Pasts
    # Each row's series.
    series: np.ndarray

    @classmethod
    def at(
        cls,
        history: History,
        stops: np.ndarray,
        steps: np.ndarray,
        is_backtest: np.ndarray | None = None,
    ) -> ForecastRows:
        """Each row has the slot that follows its origin, in `stops`, and its step."""
        distinct, origin = np.unique(stops, return_inverse=True)
        starts = history.panel.histories.start
        series = starts.searchsorted(distinct, side="left") - 1
        is_backtest = np.zeros(len(stops), bool) if is_backtest is None else is_backtest
        pasts = Pasts(history.panel, Ranges(starts[series], distinct), origin, steps, is_backtest)
        return cls(history, pasts, series[origin])

    @classmethod
    def ahead(cls, history: History, stops: np.ndarray) -> ForecastRows:
        """Return every step after each of these origins."""
        steps = np.arange(1, history.layout.horizon + 1)
        return cls.at(history, np.repeat(stops, len(steps)), np.tile(steps, len(stops)))

    def __len__(self) -> int:
        return len(self.series)

    def take(self, rows: np.ndarray) -> ForecastRows:
        return ForecastRows(self.history, self.pasts.take(rows), self.series[rows])

    @property
    def actual(self) -> np.ndarray:
        return self.history.panel.values[self.pasts.target_slots]

    def frame(self) -> pd.DataFrame:
        """Return the columns that need no past: the time, keys, constants and categories."""
        history, columns, slots = self.history, self.history.layout.columns, self.pasts.target_slots
        frame = pd.DataFrame(index=range(len(self)))
        if history.layout.frequency.is_dated:
            times = pd.DatetimeIndex(history.times(self.series, slots))
            zone = history.layout.zone if times.tz else None
            frame[columns.time] = wall_clock(times.tz_convert(zone) if zone else times)
        for label in columns.keys:
            frame[label] = history.series[label].array.take(self.series)
        for covariate in columns.covariates:
            if covariate.role == STATIC:
                cells = history.series[covariate.label]
                values = (
                    cells.array if covariate.style is None else read_numbers(cells, covariate.style)
                )
                frame[covariate.label] = values.take(self.series)
            elif covariate.style is None:
                codes, levels = history.categories[covariate.label]
                read_at = slots if covariate.role == KNOWN else slots - self.pasts.step
                frame[covariate.label] = np.array([*levels, None], object)[codes[read_at]]
        return frame

    def learn_schema(self, frame: pd.DataFrame, groups: Collection[str]) -> Schema:
        """Return the schema of these rows. It has only the covariates that are in `groups`."""
        columns = self.history.layout.columns
        numbers = [covariate for covariate in columns.covariates if covariate.style is not None]
        places = {columns.time: (DATE, "date")} | {c.label: (STATIC, "num") for c in numbers}
        profiles = []
        for label, cells in frame.items():
            group, kind = places.get(label, (CATEGORIES, "cat"))
            profile = profile_column(cells, str(label), kind)
            if group in groups and (
                profile.cardinality > 1 or (profile.cardinality and profile.missing)
            ):
                profiles.append(replace(profile, group=group))
        schema = Schema.learn(frame, profiles, list(frame.columns))
        in_time = [(columns.target, HISTORY)]
        in_time += [(c.label, c.role) for c in numbers if c.role in {KNOWN, PAST} & set(groups)]
        # A past may always lack values, so each counts as having a missing one.
        pasts = [
            SeriesProfile(
                label,
                str(label),
                "num",
                len(self),
                1,
                len(self),
                "a series",
                NumberStyle(),
                group=group,
            )
            for label, group in in_time
        ]
        return replace(schema, profiles=(*schema.profiles, *pasts))

    def relearn_schema(self, frame: pd.DataFrame, old: Schema) -> Schema:
        """Return the same columns and groups, with the categories of these rows."""
        return replace(_without_pasts(old).relearn(frame), profiles=old.profiles)

    def table(self, schema: Schema, frame: pd.DataFrame | None = None) -> Table:
        """Return the rows as workflows take them, with their blocks in the order of the groups."""
        blocks: list[Block] = []
        if (plain := _without_pasts(schema)).profiles:
            blocks += plain.read(self.frame() if frame is None else frame).blocks
        for profiles in schema.groups.values():
            if isinstance(profiles[0], SeriesProfile):
                named = tuple(Column(p.name, f"table:{p.name}", (p.name,), p) for p in profiles)
                blocks.append(Block(tables.PAST, named, self.pasts))
        blocks.sort(key=lambda block: getattr(block.columns[0].profile, "group", ""))
        return Table(tuple(blocks), len(self))


def _without_pasts(schema: Schema) -> Schema:
    return replace(
        schema, profiles=tuple(p for p in schema.profiles if not isinstance(p, SeriesProfile))
    )
