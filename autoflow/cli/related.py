"""Reads the flag `--related NAME=FILE,on=KEY,time=COLUMN,to=PARENT`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# A comma may also be part of a file's name, or stand between the columns of a key.
_BEFORE_OPTION = re.compile(r",\s*(?=(?:on|time|to)=)")


class RelatedFlag(NamedTuple):
    name: str
    path: Path
    # From the parent's columns to the table's own.
    on: dict[str, str]
    time: str | None
    to: str | None


def read_flags(texts: Sequence[str] | None) -> list[RelatedFlag]:
    flags = list(map(_read_flag, texts or []))
    names = [flag.name for flag in flags]
    for name in filter(lambda name: names.count(name) > 1, names):
        raise ValueError(f"--related names {name!r} twice. Give each table its own name.")
    return flags


def related_argument(
    flags: Sequence[RelatedFlag], file: Callable[[Path], Any], needs_keys: bool
) -> dict[str, Any] | None:
    """The argument `related` of the estimators. Only a fit `needs_keys`."""
    from autoflow.related.links import Related

    related = {}
    for name, path, on, time, to in flags:
        if needs_keys and not on:
            raise ValueError(f"--related {name} needs its key, as in {name}={path},on=customer_id.")
        related[name] = Related(file(path), on, time, to) if on else file(path)
    return related or None


def _read_flag(text: str) -> RelatedFlag:
    (name, _, path), *pairs = (part.partition("=") for part in _BEFORE_OPTION.split(text))
    options = {option: value for option, _, value in pairs}
    keys = [key for option, _, value in pairs if option == "on" for key in value.split(",")]
    if not name or not path or not all(options.values()) or any("=" in key for key in keys):
        raise ValueError(
            "--related takes NAME=FILE, and at fit also on=KEY, time=COLUMN and to=PARENT, as in "
            f"orders=orders.csv,on=customer_id,time=ordered_at; not {text!r}."
        )
    on = {key.partition(":")[0]: key.rpartition(":")[2] for key in keys}
    return RelatedFlag(name, Path(path), on, options.get("time"), options.get("to"))
