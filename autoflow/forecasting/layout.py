"""What each column of a long table is to a forecast, and how its cells are read."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timezone
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from autoflow.forecasting.frequency import Frequency
from autoflow.manager.cells import as_texts, to_numbers, warn_of_odd_cells
from autoflow.manager.codebook import factorize
from autoflow.manager.date_formats import UNAMBIGUOUS_FORMATS
from autoflow.manager.dates import DateStyle
from autoflow.manager.frames import find_label
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profiling import profile_column
from autoflow.manager.styles import find_style
from autoflow.records import record

STATIC, KNOWN, PAST = "static", "known", "past"
_RESULT = re.compile(r"prediction|q0\.\d+")
_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]* ?(Z|[-+]\d\d(:?\d\d)?)")


@record("covariate")
@dataclass(frozen=True)
class Covariate:
    label: Hashable
    # STATIC, KNOWN or PAST.
    role: str
    # How its cells become numbers, or None for a category.
    style: Any
    # Whether it had missing values at fit, so that the future may have some too.
    has_missing: bool = False


@record("series columns")
@dataclass(frozen=True)
class Columns:
    target: Hashable
    time: Hashable
    # The columns that tell the series apart. With none, the table is one series.
    keys: tuple[Hashable, ...]
    covariates: tuple[Covariate, ...]
    target_style: Any
    time_style: Any

    def of_role(self, role: str) -> list[Covariate]:
        return [covariate for covariate in self.covariates if covariate.role == role]


@record("series layout")
@dataclass(frozen=True)
class Layout:
    """All that is fixed at fit about how a table becomes series."""

    columns: Columns
    frequency: Frequency
    # pandas' name for the frequency, or the step of whole-number times.
    alias: str | int
    seasons: tuple[int, ...]
    horizon: int
    context_length: int
    # The zone whose clock the calendar is read from, if the times had one.
    zone: str | None = None

    def check_saved(self) -> None:
        sizes = (*self.seasons, self.horizon, self.context_length)
        if not all(isinstance(size, int) and 0 < size < 10**7 for size in sizes):
            raise ValueError("a forecast's seasons, horizon and context are counts of periods.")


def as_labels(frame: pd.DataFrame, names: Any, role: str) -> tuple[Hashable, ...]:
    """Return the labels of an argument that is None, a column's name, or a list of names."""
    if names is None:
        return ()
    is_list = pd.api.types.is_list_like(names) and not (
        isinstance(names, tuple) and names in list(frame)
    )
    return tuple(dict.fromkeys(find_label(frame, n, role) for n in (names if is_list else [names])))


def name_columns(
    frame: pd.DataFrame, y: Any, time_column: Any, series: Any, known: Any, frequency: Any
) -> tuple[Columns, tuple[Hashable, ...]]:
    """Return the columns that `fit` names, with no covariates yet, and the known ones' labels."""
    if not isinstance(y, Hashable):
        raise ValueError(
            "y is the name of the one column to forecast. To forecast several, stack them with "
            "pandas.melt, and add the column of their names to `series`."
        )
    target, time = find_label(frame, y, "the target"), find_label(frame, time_column, "time_column")
    keys, known = as_labels(frame, series, "series"), as_labels(frame, known, "known")
    named = [target, time, *keys, *known]
    if twice := [label for label in named if named.count(label) > 1]:
        raise ValueError(
            f"Column {twice[0]!r} is named twice among y, time_column, series and known. "
            "Give it one role."
        )
    if taken := [label for label in (time, *keys) if _RESULT.fullmatch(str(label))]:
        raise ValueError(f"A forecast has its own column {taken[0]!r}. Rename the history's.")
    target_style = _style_of(frame[target])
    if not isinstance(target_style, NumberStyle):
        raise ValueError(f"The target {target!r} must hold numbers to be forecast.")
    time_style = _time_style_of(frame[time], may_spell_dates=not isinstance(frequency, Integral))
    if not isinstance(time_style, DateStyle | NumberStyle):
        raise ValueError(
            f"time_column {time!r} must hold dates or whole numbers, but its values, such as "
            f"{frame[time].iloc[0]!r}, cannot be read so. Convert it with pandas.to_datetime."
        )
    return Columns(target, time, keys, (), target_style, time_style), known


def find_covariates(
    frame: pd.DataFrame, columns: Columns, known: tuple[Hashable, ...], series: np.ndarray
) -> tuple[Covariate, ...]:
    """Give each other column its role. `series` holds each row's code."""
    covariates = []
    for label, cells in frame.items():
        if label in (columns.target, columns.time, *columns.keys):
            continue
        style = _style_of(cells)
        values = factorize(cells)[0] if style is None else to_numbers(cells, style)[0]
        is_present = values >= 0 if style is None else ~np.isnan(values)
        values, owners = values[is_present], series[is_present]
        has_missing = not is_present.all()
        # A mark that is mostly blank tells of events. As a constant it would give later ones away.
        is_mark = has_missing and 2 * len(owners) < np.bincount(series)[pd.unique(owners)].sum()
        if label in known:
            role = KNOWN
        else:
            role = PAST if is_mark or not is_static(values, owners) else STATIC
        is_constant = not len(values) or (np.ptp(values) == 0 and not has_missing)
        # A second time, a row's id or a remark tells nothing about later periods.
        is_label = isinstance(style, DateStyle) or (
            style is None and values.max(initial=0) > len(frame) / 2
        )
        is_useless = is_constant or (role == PAST and (is_label or _numbers_the_rows(values)))
        if role == KNOWN or not is_useless:
            covariates.append(Covariate(label, role, style, has_missing))
    return tuple(covariates)


def is_static(values: np.ndarray, series: np.ndarray) -> bool:
    """Tell whether each series has only one of the values."""
    own = np.zeros(series.max(initial=0) + 1)
    own[series] = values
    return bool((own[series] == values).all())


def _numbers_the_rows(values: np.ndarray) -> bool:
    return bool(0 < np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all())


def read_numbers(cells: pd.Series, style: Any) -> np.ndarray:
    numbers, unreadable = to_numbers(cells, style)
    if unreadable:
        warn_of_odd_cells(cells.name, style, unreadable)
    return numbers


def read_times(cells: pd.Series, style: Any) -> tuple[np.ndarray, pd.Index]:
    """Return each row's position among the distinct times (-1 for none), and those times."""
    codes, distinct = pd.factorize(cells)
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    if distinct.dtype.kind == "M":
        if not isinstance(style, DateStyle):
            raise ValueError(f"time_column {cells.name!r} holds dates, but held numbers at fit.")
        return codes, pd.DatetimeIndex(distinct)
    if isinstance(style, DateStyle) and (zoned := _with_offsets(distinct)) is not None:
        return codes, zoned
    is_exact = distinct.dtype.kind in "iu" and not isinstance(style, DateStyle)
    numbers = distinct.to_numpy(np.int64) if is_exact else to_numbers(pd.Series(distinct), style)[0]
    if isinstance(style, DateStyle) and np.isnan(numbers).any():
        numbers = _in_their_own_format(distinct, numbers)
    codes = np.where(np.append(np.isnan(numbers), True)[codes], -1, codes)
    numbers = np.nan_to_num(numbers)
    if isinstance(style, DateStyle):
        moments = np.round(numbers * 1000).astype(np.int64).astype("datetime64[ms]")
        return codes, pd.DatetimeIndex(moments).as_unit("us")
    if (numbers % 1).any():
        raise ValueError(
            f"time_column {cells.name!r} holds fractions, such as {numbers[numbers % 1 > 0][0]}. "
            "Give dates, or number the periods with whole numbers."
        )
    return codes, pd.Index(numbers.astype(np.int64))


def _in_their_own_format(distinct: pd.Index, otherwise: np.ndarray) -> np.ndarray:
    """Read dates that a spreadsheet has saved in another format, if only one reads them all."""
    texts = as_texts(distinct.tolist())
    if texts.null_count:
        return otherwise
    style, doubt = find_style(texts, np.ones(len(texts), int), None, None)
    if not isinstance(style, DateStyle) or doubt:
        return otherwise
    seconds = style.parse(texts)
    return otherwise if np.isnan(seconds).any() else seconds


def _with_offsets(distinct: pd.Index) -> pd.DatetimeIndex | None:
    """Read times that state their offset from UTC, or return None if they do not.

    They are given the largest offset, under which no local midnight falls on the day before.
    """
    texts = [str(value).strip() for value in distinct]
    if not texts or not all(map(_WITH_OFFSET.fullmatch, texts)):
        return None
    offset = max(pd.Timestamp(text).utcoffset() for text in {t[-6:]: t for t in texts}.values())
    return pd.to_datetime(texts, format="ISO8601", utc=True).tz_convert(timezone(offset))


def _time_style_of(cells: pd.Series, may_spell_dates: bool) -> Any:
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return DateStyle(other_formats=UNAMBIGUOUS_FORMATS)
    distinct = cells.drop_duplicates().astype(object)
    style = _style_of(distinct)
    if may_spell_dates and isinstance(style, NumberStyle):
        numbers = pd.Series(to_numbers(distinct, style)[0]).dropna()
        return _spelled_in_digits(numbers, str(cells.name)) or style
    return style


def _spelled_in_digits(numbers: pd.Series, name: str) -> DateStyle | None:
    """Return the style of numbers such as 20241231 or 202412, whose next is not one more."""
    if numbers.empty:
        return None
    if numbers.between(19_000_101, 21_991_231).all():
        style = DateStyle("%Y%m%d", other_formats=UNAMBIGUOUS_FORMATS)
        return None if to_numbers(numbers, style)[1] else style
    years, parts = divmod(numbers, 100)
    if not (years.between(1900, 2199) & parts.between(1, 53)).all() or years.nunique() == 1:
        return None
    if parts.max() <= 12:
        return DateStyle("%Y%m", other_formats=UNAMBIGUOUS_FORMATS)
    raise ValueError(
        f"time_column {name!r} holds numbers such as {numbers.max():.0f}, which seem to spell a "
        "week. Write ISO weeks as 2024-W05, or give dates; or set frequency=1 if they count."
    )


def _style_of(cells: pd.Series) -> Any:
    if cells.dtype.kind in "biuf":
        return NumberStyle()
    return profile_column(cells, str(cells.name)).style


def column_of(frame: pd.DataFrame, label: Hashable, role: str) -> pd.Series:
    return frame[find_label(frame, label, role)]
