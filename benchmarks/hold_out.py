"""Split the training rows of a folder of tables again, so that a race reads none of its test rows.

python benchmarks/hold_out.py TABLES HELD
python benchmarks/race.py HELD --systems autoflow --budgets 60 300
"""

from __future__ import annotations

import argparse
import json
import shutil
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

HELD_SHARE = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("held", type=Path)
    options = parser.parse_args()
    for name in json.loads((options.tables / "tasks.json").read_text()):
        rows = pd.read_csv(options.tables / name / "train.csv.gz", dtype=str, na_filter=False)
        (options.held / name).mkdir(parents=True, exist_ok=True)
        parts = train_test_split(rows, test_size=HELD_SHARE, random_state=0)
        for file, part in zip(("train", "test"), parts):
            part.to_csv(options.held / name / f"{file}.csv.gz", index=False)
    shutil.copy(options.tables / "tasks.json", options.held)


if __name__ == "__main__":
    main()
