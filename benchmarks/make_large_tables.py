"""Write made-up tables of 50 mixed columns and up to a million rows, for race.py.

python benchmarks/make_large_tables.py FOLDER
"""

from __future__ import annotations

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

SIZES = (100_000, 300_000, 1_000_000)
TEST_ROWS = 50_000
LEVELS = (2, 3, 4, 5, 8, 12, 20, 30, 50, 100, 300, 1_000, 5_000, 20_000)


def table(rows: int) -> pd.DataFrame:
    """30 real columns (5 with NaN), 5 of counts, 14 of strings and a date; a binary target."""
    random = np.random.default_rng(0)
    real, counts = random.normal(size=(30, rows)).round(3), random.poisson(4, (5, rows))
    hours = random.integers(0, 24 * 730, rows)
    score = real[0] * real[1] + np.sin(2 * real[2]) + 0.15 * real[3:12].sum(axis=0)
    score += 0.3 * (counts[0] % 3) + 0.4 * np.sin(hours * np.pi / 12)
    real[:10:2][random.random((5, rows)) < 0.1] = np.nan
    columns = {f"real_{at}": values for at, values in enumerate(real)}
    columns |= {f"count_{at}": values for at, values in enumerate(counts)}
    for levels in LEVELS:
        codes = (levels * random.random(rows) ** 2).astype(int)
        score += random.normal(0, 0.25, levels)[codes]
        columns[f"of_{levels}"] = np.array([f"v{n}" for n in range(levels)], object)[codes]
    columns["when"] = np.datetime64("2024-01-01T00:00:00") + hours * 3600
    columns["target"] = (score + random.logistic(size=rows) > np.median(score)).astype(int)
    return pd.DataFrame(columns)


def write(rows: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb", compresslevel=1) as file:
        csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), file)


if __name__ == "__main__":
    folder, whole = Path(sys.argv[1]), table(max(SIZES) + TEST_ROWS)
    for size in SIZES:
        write(whole[:size], folder / f"rows_{size}" / "train.csv.gz")
        write(whole[-TEST_ROWS:], folder / f"rows_{size}" / "test.csv.gz")
    tasks = {f"rows_{size}": {"target": "target", "task": "binary"} for size in SIZES}
    (folder / "tasks.json").write_text(json.dumps(tasks))
