"""Values of other libraries that are saved as data: labels, times, scorers and splitters."""

from __future__ import annotations

import datetime as dt
import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from autoflow.saving.document import RAW_DTYPE

_METRIC_ENDINGS = ("_score", "_error", "_loss", "_deviance", "_corrcoef")


class Kind(NamedTuple):
    """One tag of the format. `parts` takes a value apart, or gives None if it cannot."""

    types: Any
    meaning: str
    parts: Callable[[Any], tuple[Any, ...] | None]
    build: Callable[..., Any]


def tag_and_parts(value: Any) -> tuple[str, tuple[Any, ...]] | None:
    """Return the tag of a value's kind and its parts, or None if no kind covers it."""
    for tag, kind in KINDS.items():
        if isinstance(value, kind.types) and (parts := kind.parts(value)) is not None:
            return tag, parts
    return None


def _scalar_parts(value: np.generic) -> tuple[Any, ...] | None:
    if value.dtype.kind == "U":
        return "str", value.item()
    if not RAW_DTYPE.fullmatch(value.dtype.str):
        return None
    return value.dtype.str, (value.astype(np.int64) if value.dtype.kind in "Mm" else value).item()


def _scalar(dtype: str, value: Any) -> Any:
    if dtype != "str" and not RAW_DTYPE.fullmatch(dtype):
        raise ValueError(f"{dtype!r} is no type of number")
    return np.array(value, dtype).reshape(())[()]


def _zone_parts(zone: dt.tzinfo) -> tuple[Any, ...] | None:
    # zoneinfo calls a zone's name its key, and pytz its zone.
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return (name,)
    offset = zone.utcoffset(None)
    return None if offset is None else (offset.total_seconds(),)


def _zone(name: str | float) -> dt.tzinfo:
    return ZoneInfo(name) if isinstance(name, str) else dt.timezone(dt.timedelta(seconds=name))


def _timestamp(instant: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    naive = pd.Timestamp(instant)
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(zone)


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]) == 624:
        raise ValueError("the position is outside the state")
    random = np.random.RandomState()
    random.set_state(state)
    return random


def _metric_named(name: str) -> Any:
    from sklearn import metrics

    is_metric = name in metrics.__all__ and name.endswith(_METRIC_ENDINGS)
    return getattr(metrics, name) if is_metric else None


def _scorer_parts(scorer: Any) -> tuple[Any, ...] | None:
    if not type(scorer).__module__.startswith("sklearn.metrics"):
        return None
    # scikit-learn has no public way to take a scorer apart. One that this misses is pickled.
    held = getattr(scorer, "__dict__", {})
    name = getattr(held.get("_score_func"), "__name__", "")
    try:
        parts = name, held["_sign"] > 0, held["_response_method"], held["_kwargs"]
    except KeyError:
        return None
    is_plain = _metric_named(name) is held["_score_func"] and "_metadata_request" not in held
    return parts if is_plain else None


def _scorer(name: str, greater_is_better: bool, method: Any, options: Mapping[str, Any]) -> Any:
    from sklearn.metrics import make_scorer

    if (metric := _metric_named(name)) is None:
        raise ValueError(f"scikit-learn has no metric {name!r}")
    return make_scorer(
        metric, response_method=method, greater_is_better=greater_is_better, **options
    )


def _splitter_named(name: str) -> Any:
    from sklearn import model_selection

    found = vars(model_selection).get(name)
    return found if isinstance(found, type) and hasattr(found, "get_n_splits") else None


def _splitter_parts(splitter: Any) -> tuple[Any, ...] | None:
    kind = type(splitter)
    if not kind.__module__.startswith("sklearn.") or _splitter_named(kind.__name__) is not kind:
        return None
    # A repeated splitter keeps the inner one's parameters apart.
    held = getattr(splitter, "cvargs", {}) | vars(splitter)
    return kind.__name__, {name: held[name] for name in inspect.signature(kind).parameters}


def _splitter(name: str, parameters: Mapping[str, Any]) -> Any:
    if (kind := _splitter_named(name)) is None:
        raise ValueError(f"scikit-learn has no splitter {name!r}")
    return kind(**parameters)


def _exactly(kind: type, parts: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], Any]:
    """Cover only this very type, since a user's subclass would not come back as it was."""
    return lambda value: parts(value) if type(value) is kind else None


# The first kind that covers a value takes it.
KINDS: dict[str, Kind] = {
    "scalar": Kind(np.generic, "NumPy's dtype, or `str`; the value", _scalar_parts, _scalar),
    "complex": Kind(complex, "real part; imaginary part", lambda v: (v.real, v.imag), complex),
    "decimal": Kind(Decimal, "its digits", lambda v: (str(v),), lambda text: Decimal(str(text))),
    "range": Kind(range, "start; stop; step", lambda v: (v.start, v.stop, v.step), range),
    "path": Kind(PurePath, "its text", lambda v: (str(v),), Path),
    "NA": Kind(type(pd.NA), "none", lambda _: (), lambda: pd.NA),
    "NaT": Kind(type(pd.NaT), "none", lambda _: (), lambda: pd.NaT),
    "zone": Kind(dt.tzinfo, "the IANA name, or seconds east of UTC", _zone_parts, _zone),
    "timestamp": Kind(
        pd.Timestamp,
        "the instant as a scalar; zone or null",
        lambda v: (v.to_datetime64(), v.tz),
        _timestamp,
    ),
    "duration": Kind(pd.Timedelta, "a scalar", lambda v: (v.to_timedelta64(),), pd.Timedelta),
    "period": Kind(
        pd.Period,
        "ordinal; frequency",
        lambda v: (v.ordinal, v.freqstr),
        lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    ),
    "interval": Kind(
        pd.Interval,
        "left; right; the closed side",
        lambda v: (v.left, v.right, v.closed),
        pd.Interval,
    ),
    "datetime": Kind(
        dt.datetime,
        "wall-clock time in ISO 8601; zone or null; fold",
        _exactly(dt.datetime, lambda v: (v.replace(tzinfo=None).isoformat(), v.tzinfo, v.fold)),
        lambda text, zone, fold: dt.datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    "date": Kind(
        dt.date, "ISO 8601", _exactly(dt.date, lambda v: (v.isoformat(),)), dt.date.fromisoformat
    ),
    "time": Kind(
        dt.time, "ISO 8601", _exactly(dt.time, lambda v: (v.isoformat(),)), dt.time.fromisoformat
    ),
    "timedelta": Kind(
        dt.timedelta,
        "days; seconds; microseconds",
        _exactly(dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds)),
        dt.timedelta,
    ),
    "random state": Kind(
        np.random.RandomState,
        "what NumPy's `RandomState.get_state()` gives",
        lambda v: (state,) if isinstance(state := v.get_state(), tuple) else None,
        _random_state,
    ),
    "scorer": Kind(
        object,
        "a function's name in `sklearn.metrics`; greater_is_better; response_method; its options",
        _scorer_parts,
        _scorer,
    ),
    "splitter": Kind(
        object,
        "a class's name in `sklearn.model_selection`; its parameters",
        _splitter_parts,
        _splitter,
    ),
}
