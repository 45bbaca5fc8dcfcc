"""A table of predictions, and the files that it is written to."""

from __future__ import annotations

import io
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from autoflow.manager.frames import locate
from autoflow.manager.table import unique_names
from hdl.writing import replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
# What a spreadsheet would run. A sign in front of a plain word or number is left alone.
_FORMULA = re.compile(r"\s*([=@].|[-+].*[(|!+*=])", re.DOTALL)


def prediction_table(
    model: Any, frame: pd.DataFrame, proba: bool, coverage: float | None
) -> pd.DataFrame:
    """The id columns, then the prediction under the target's name."""
    record, is_classifier = model._searched, hasattr(model, "predict_proba")
    if proba and not is_classifier:
        raise ValueError(
            "--proba is for classification, and this model predicts numbers. Try --interval 0.9."
        )
    if coverage is not None and is_classifier:
        raise ValueError(
            "--interval is for regression, and this model predicts classes. Try --proba."
        )
    name = str(record.target_name)
    found = zip(record.id_columns, locate(frame, record.id_columns))
    columns = [(str(label), frame.iloc[:, at].to_numpy()) for label, at in found if at is not None]
    if proba:
        probabilities = model.predict_proba(frame)
        columns.append((name, model._labels(probabilities)))
        columns += zip([f"{name}_{label}" for label in model.classes_], probabilities.T)
    else:
        columns.append((name, model.predict(frame)))
    if coverage is not None:
        columns += zip(
            [f"{name}_lower", f"{name}_upper"], model.predict_interval(frame, coverage).T
        )
    return pd.DataFrame(
        dict(zip(unique_names(name for name, _ in columns), (values for _, values in columns)))
    )


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    if path is None:
        _inert(table).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    name = path.name.lower()
    with replacing(path) as file:
        if name.endswith(".parquet"):
            table.to_parquet(file, index=False)
        elif name.endswith(".xlsx"):
            file.write(_workbook(table))
        else:
            options = {
                "sep": "\t" if ".tsv" in name else ",",
                "compression": "gzip" if name.endswith(".gz") else None,
            }
            _inert(table).to_csv(file, index=False, **options)


def _workbook(table: pd.DataFrame) -> bytes:
    data = io.BytesIO()
    with pd.ExcelWriter(data, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                cell.data_type = "s" if cell.data_type in "fe" else cell.data_type
    return data.getvalue()


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    marked = []

    def mark(value: Any) -> Any:
        if isinstance(value, str) and _FORMULA.match(value):
            marked.append(value)
            return "'" + value
        return value

    table = table.apply(
        lambda column: column.map(mark) if column.dtype.kind == "O" else column
    ).rename(columns=mark)
    if marked:
        warnings.warn(
            f"{len(marked):,} cells, such as {marked[0]!r}, would run as formulas in a "
            "spreadsheet, and "
            "got a ' in front. A .parquet or .xlsx output keeps them as they are.",
            stacklevel=2,
        )
    return table
