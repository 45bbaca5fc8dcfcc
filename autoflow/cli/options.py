"""The arguments and flags that several commands share, and how their text is read."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_type_hints

import typer

from autoflow.cli.related import read_flags, related_argument
from autoflow.cli.terminal import check_output, plain_messages

if TYPE_CHECKING:
    import pandas as pd

    from autoflow.io.files import TableFile


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


Train = Annotated[Path, typer.Argument(metavar="TRAIN", help="A CSV, TSV, Parquet or xlsx file.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `autoflow fit` saved.")]
Trusted = Annotated[
    bool,
    typer.Option(
        "--trusted/--untrusted", help="Whether a saved model may run its code and download models."
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Say nothing but warnings and errors.")]
TableOutput = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="CSV, TSV, Parquet or xlsx. By default, CSV is printed."),
]

LabelledTable = Annotated[
    Path, typer.Argument(metavar="TABLE", help="New rows, with their target.")
]
RenamedTarget = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="By default the target's column at fit.")
]
RenamedWeight = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="By default the weights' column at fit.")
]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="P", help="Predict the positive class above this probability."),
]

Target = Annotated[
    list[str], typer.Option(metavar="COLUMN", help="The column to predict, or several: A,B.")
]
TaskOption = Annotated[Task | None, typer.Option(help="By default inferred from the target.")]
Ids = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="COLUMN", help="Names the rows; copied to predictions."),
]
Ignored = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Is no feature. Repeat it, or list with commas."),
]
Described = Annotated[
    list[str] | None,
    typer.Option(
        "--describe", metavar="GROUP=C,D", help="Put columns in a group, such as cat=zip,version."
    ),
]
Space = Annotated[
    str,
    typer.Option(metavar="FILE", help="A JSON or YAML file, or auto, portable or seed."),
]
NanThreshold = Annotated[
    float, typer.Option(metavar="RATIO", help="More missing values put a column in highR_nan.")
]
CatThreshold = Annotated[
    float, typer.Option(metavar="RATIO", help="More levels per row put a column in highC_cat.")
]

Sep = Annotated[
    str | None, typer.Option(help="The file's separator, such as ';' or tab. By default found.")
]
Decimal = Annotated[
    str | None, typer.Option(help="The file's decimal mark, '.' or ','. By default found.")
]
Encoding = Annotated[
    str, typer.Option(help="The file's encoding, such as cp1252 or utf-16.", show_default="utf-8")
]
HeaderLine = Annotated[
    int | None,
    typer.Option(metavar="N", help="The header's line, from 1; 0 if none. By default found."),
]
Quotes = Annotated[
    bool | None,
    typer.Option("--quotes/--no-quotes", help='Whether " encloses a cell, or is plain text.'),
]
Sheet = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The workbook's sheet. By default the largest visible one."),
]

RelatedTables = Annotated[
    list[str] | None,
    typer.Option(
        "--related",
        metavar="NAME=FILE",
        help="A related table; repeat it. To fit, add ,on=KEY and maybe ,time=COLUMN,to=PARENT.",
    ),
]


class FileFlags(NamedTuple):
    """The flags of every command that reads a table."""

    sep: Sep = None
    decimal: Decimal = None
    encoding: Encoding = "utf-8-sig"
    header_line: HeaderLine = None
    quotes: Quotes = None
    sheet: Sheet = None
    related: RelatedTables = None

    def file(self, path: Path) -> TableFile:
        from autoflow.io.files import Dialect, TableFile

        dialect = {name: value for name, value in self._asdict().items() if name != "related"}
        return TableFile(path, Dialect(**dialect))

    def related_tables(self, needs_keys: bool = False) -> dict[str, Any] | None:
        """Their files share the main file's encoding and decimal mark. The rest is found."""
        file = FileFlags(decimal=self.decimal, encoding=self.encoding).file
        return related_argument(read_flags(self.related), file, needs_keys)

    def rows_for(self, model: Any, path: Path) -> pd.DataFrame:
        """Read a file as the model read its training table, and add the related features."""
        first = model.for_target(model.target_names_[0])
        frame = first._fitted.model.schema.frame(self.file(path))
        return first._with_features(frame, self.related_tables())


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `FileFlags`, and pass them on as `flags`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        flags = FileFlags(*map(given.pop, FileFlags._fields))
        if flags.related and given.get("output"):
            with plain_messages():
                check_output(given["output"], [flag.path for flag in read_flags(flags.related)])
        command(**given, flags=flags)

    own, shared = (inspect.signature(each).parameters for each in (command, FileFlags))
    parameters = [p for name, p in {**own, **shared}.items() if name != "flags"]
    types = get_type_hints(command, include_extras=True)
    types |= get_type_hints(FileFlags, include_extras=True)
    run.__annotations__ = {p.name: types[p.name] for p in parameters}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [p.replace(annotation=types[p.name]) for p in parameters]
    )
    return run


def listed_by_place(
    ids: list[str] | None, ignored: list[str] | None, described: list[str] | None
) -> dict[str, list[str]]:
    """Collect the flags' texts by role or group. Each holds a name, or several with commas."""
    places = {"id": list(ids or []), "ignore": list(ignored or [])}
    for text in described or []:
        group, _, columns = text.partition("=")
        if not group or not columns:
            raise ValueError(f"--describe takes GROUP=COLUMN, such as cat=zip; not {text!r}.")
        places.setdefault(group, []).append(columns)
    return places


def split_names(texts: list[str], columns: Any) -> list[str]:
    """Split the texts at commas, unless a whole text is one of `columns`."""
    return [name for text in texts for name in ([text] if text in columns else text.split(","))]


def directions(texts: list[str] | None, columns: Any) -> dict[str, Any] | None:
    """Read flags such as duration=1,income=-1 or grade=A<B<C into the argument `monotonic_cst`."""
    found: dict[str, Any] = {}
    for text in texts or []:
        # A comma separates pairs, unless it is part of a column's name.
        for pair in [text] if text.rpartition("=")[0] in columns else text.split(","):
            column, _, direction = pair.rpartition("=")
            if column and "<" in direction:
                found[column.strip()] = [level.strip() for level in direction.split("<")]
            elif column and direction.strip() in ("1", "+1", "-1", "0"):
                found[column.strip()] = int(direction)
            else:
                raise ValueError(
                    "--monotonic takes COLUMN=1 (never falls), COLUMN=-1 (never rises), or "
                    f"categories in rising order, as 'COLUMN=A<B<C'; not {pair!r}."
                )
    return found or None


def costs_of(text: str | None) -> dict[str, float] | None:
    """Read the flag `--costs`, such as 1,5, into the argument `costs`."""
    if text is None:
        return None
    try:
        false_positive, false_negative = map(float, text.split(","))
    except ValueError:
        raise ValueError(
            "--costs takes what a false positive and a false negative cost, such as 1,5; "
            f"not {text!r}."
        ) from None
    return {"false_positive": false_positive, "false_negative": false_negative}


def check_threshold(threshold: float, n_classes: int) -> None:
    """Refuse a `--threshold` that could not be set, before any work is done."""
    if n_classes != 2:
        raise ValueError("--threshold needs a target of two classes.")
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold is a probability from 0 to 1, not {threshold}.")


def seconds_or_none(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise ValueError(f"--time-limit takes seconds, or none; not {text!r}.") from None
