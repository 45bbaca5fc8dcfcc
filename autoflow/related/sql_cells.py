"""DuckDB expressions that read one cell as AutoFlow's reader does."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from autoflow.io.numbers import MISSING_MARKS, RESPELLINGS
from autoflow.manager.codebook import Codebook
from autoflow.manager.dates import ISO, DateStyle
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.table import LARGEST
from autoflow.related import keys
from autoflow.related.times import TimeColumn

# DuckDB's cast does not read this form of ISO 8601.
_ISO_MONTH = "%Y-%m"


def identifier(name: Hashable) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def cell(table: str, label: Hashable) -> str:
    return f"{identifier(table)}.{identifier(label)}"


def text(column: str) -> str:
    """Trimmed, and NULL for the marks of a missing value."""
    return f"if({_trimmed(column)} IN ({_listed(MISSING_MARKS)}), NULL, {_trimmed(column)})"


def is_level(column: str, codebook: Codebook, level: str | None) -> str:
    code = codebook.codes[level or ""]
    spellings = (spelling for spelling, own in codebook.codes.items() if own == code)
    return f"{_trimmed(column)} IN ({_listed(spellings)})"


def key(column: str, kind: str) -> str:
    if kind == keys.DATE:
        return f"epoch_ms({column}::TIMESTAMPTZ)"
    return f"regexp_replace({text(column)}, {literal(keys.WHOLE_NUMBER[kind])}, '\\1\\2')"


def number(column: str, profile: Profile) -> str:
    """A column that held numbers at fit must cast to them. Text is cleaned as it was then."""
    style, value = profile.style, f"{column}::DOUBLE"
    if not isinstance(style, NumberStyle):
        value = f"epoch({column}::VARCHAR::INTERVAL)"
    elif profile.holds_strings:
        value = f"{column}::VARCHAR"
        if style.unit:
            value = f"replace({value}, {literal(style.unit)}, '')"
        separators = "[,'\\s\\pZ\u2019]" if style.decimal == "." else "[.'\\s\\pZ\u2019]"
        value = f"regexp_replace({value}, {literal(separators)}, '', 'g')"
        for pattern, plain in RESPELLINGS.items():
            value = f"regexp_replace({value}, {literal(pattern)}, {literal(plain)})"
        value = f"TRY_CAST(replace({value}, ',', '.') AS DOUBLE)"
    for code in profile.missing_codes:
        value = f"nullif({value}, {float(code)!r})"
    return f"if(isfinite({value}), greatest(least({value}, {LARGEST}), -{LARGEST}), NULL)"


def time(table: str, column: TimeColumn) -> str:
    """Seconds since 1970 for dates, in whole milliseconds as the reader keeps them."""
    value, style = cell(table, column.label), column.style
    if not isinstance(style, DateStyle):
        return number(value, column.profile)
    kind = "TIMESTAMPTZ" if column.has_zone else "TIMESTAMP"
    moment = f"{value}::{kind}"
    if column.profile.holds_strings or "%" in style.format:
        readings = [
            f"TRY_CAST({_trimmed(value)} AS {kind})"
            if format == ISO
            else f"try_strptime({_trimmed(value)}, {literal(format)})"
            for format in dict.fromkeys([style.format, ISO, *style.other_formats, _ISO_MONTH])
            if format == ISO or "%" in format
        ]
        # The last cast fails on a text that DuckDB cannot read, whose row would else be lost.
        moment = f"coalesce({', '.join(readings)}, {text(value)}::{kind})"
    return f"(floor(epoch_us({moment}) / 1000) / 1000)"


def _trimmed(column: str) -> str:
    return f"trim({column}::VARCHAR, e' \\t\\r\\n\u00a0')"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, sorted(texts)))
