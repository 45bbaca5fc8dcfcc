"""Race AutoFlow and its peers on a folder of tables, one at a time on the same cores and budget.

    python benchmarks/race.py TABLES --output results

TABLES holds tasks.json and, for each table, NAME/train.csv.gz and NAME/test.csv.gz. In tasks.json a
table has its `target` and `task`, and may have a `metric` and a `time` column. A run that is
already in results/runs.tsv is not repeated, so a race can be stopped and continued.
"""

from __future__ import annotations

import argparse
import itertools
import json
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from contestant import SYSTEMS
from summary import write_summary

AUTOGLUON = ("autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3", "torch==2.13.0")
# System -> its environment and what that holds. The others run in the caller's environment.
ENVIRONMENTS = {
    "autogluon_best_v150": ("autogluon", AUTOGLUON),
    "autogluon_best": ("autogluon", AUTOGLUON),
    "autogluon_medium": ("autogluon", AUTOGLUON),
    "flaml": ("flaml", ("flaml[automl]==2.8.0",)),
    "pytabkit": ("pytabkit", ("pytabkit==1.8.0", "torch==2.13.0")),
}
USUAL_SYSTEMS = [system for system in SYSTEMS if not system.startswith("autoflow_")]


def python_for(system: str, environments: Path) -> str:
    if system not in ENVIRONMENTS:
        return sys.executable
    name, requirements = ENVIRONMENTS[system]
    folder = environments / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        (folder / "ready").touch()
    return str(python)


def run_watched(command: list[str | Path]) -> dict[str, float]:
    """A contestant's figures, with the peak of resident memory in all its processes."""
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=0.25)
    printed, errors = process.communicate()
    if process.poll():
        raise ChildProcessError(errors[-2000:])
    return json.loads(printed.splitlines()[-1]) | {"peak_gb": peak / 1e9}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--output", type=Path, default=Path("results"))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=USUAL_SYSTEMS)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--budgets", nargs="+", type=int, default=[60], metavar="SECONDS")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--environments", type=Path, default=Path(__file__).parent / ".envs")
    parser.add_argument("--reference", type=Path, help="a TSV of peers' errors to divide by")
    parser.add_argument("--against", nargs="+", help="its columns, if it has one for each peer")
    parser.add_argument("--models", type=Path, help="a folder to keep AutoFlow's models in")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.output.mkdir(parents=True, exist_ok=True)
    if options.models:
        options.models.mkdir(parents=True, exist_ok=True)
    path = options.output / "runs.tsv"
    runs = pd.read_csv(path, sep="\t").to_dict("records") if path.exists() else []
    done = {(run["system"], run["budget"], run["table"]) for run in runs}
    tables = options.only or list(json.loads((options.tables / "tasks.json").read_text()))
    for system, budget, table in itertools.product(options.systems, options.budgets, tables):
        if (system, budget, table) in done:
            continue
        command = [
            python_for(system, options.environments),
            Path(__file__).parent / "contestant.py",
        ]
        command += [system, options.tables / table, str(budget), str(options.cores)]
        command.append(options.models / f"{table}.autoflow" if options.models else "")
        try:
            figures = run_watched(command)
        except ChildProcessError as error:
            print(f"{system} failed on {table}:\n{error}", flush=True)
            continue
        runs.append({"table": table, "system": system, "budget": budget, **figures})
        pd.DataFrame(runs).to_csv(path, sep="\t", index=False, float_format="%.6g")
        print(system, budget, table, {k: round(v, 5) for k, v in figures.items()}, flush=True)
    write_summary(pd.DataFrame(runs), options.output, options.reference, options.against)


if __name__ == "__main__":
    main()
