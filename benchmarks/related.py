"""Measures related tables: test error, building the features, scale, and one row's latency.

    python benchmarks/related.py TABLES --featuretools VENV/bin/python
    python benchmarks/related.py TABLES --parts scale --child-rows 2500000 10000000

TABLES holds tasks.json, reference.tsv and a folder for each task. Each result is added to a file,
and a result that the file has is not measured again. Featuretools needs an environment of its own:
pip install featuretools "pandas<2.2" "numpy<2" "setuptools<80".
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PARTS = ("accuracy", "features", "scale")
HERE = Path(__file__).parent
# What both AutoFlow and Featuretools are asked for, when they build the same features.
PRIMITIVES = ["count", "sum", "mean", "min", "max", "std", "last", "time_since_last"]
SAME_FEATURES = [
    {"_name": "aggregate.summary", "statistics": PRIMITIVES[:6]},
    {"_name": "aggregate.last"},
]


def read_task(root: Path, name: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """The task, and its tables with their times as dates."""
    task = json.loads((root / "tasks.json").read_text())[name]
    times = {"train": task["time"], "test": task["time"]}
    times |= {table: link.get("time") for table, link in task["related"].items()}
    return task, {
        table: pd.read_csv(root / name / f"{table}.csv.gz", parse_dates=[time] if time else None)
        for table, time in times.items()
    }


def related_of(task: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    from autoflow import Related

    return {name: Related(tables[name], **link) for name, link in task["related"].items()}


def accuracy(root: Path, name: str, seconds: float) -> dict[str, Any]:
    """Reading the files counts against the time. The model then also times one row."""
    from sklearn.metrics import roc_auc_score, root_mean_squared_error

    from autoflow import AutoFlowClassifier, AutoFlowRegressor

    task, tables = read_task(root, name)
    is_binary, test = task["task"] == "binary", tables["test"]
    estimator = AutoFlowClassifier if is_binary else AutoFlowRegressor
    files = {table: root / name / f"{table}.csv.gz" for table in tables}
    model: Any = estimator(time_limit=seconds, metric=task["metric"], n_jobs=2, verbose=0)
    started = time.perf_counter()
    model.fit(
        files["train"], task["target"], time_column=task["time"], related=related_of(task, files)
    )
    fit_seconds = time.perf_counter() - started
    related, y = {table: tables[table] for table in task["related"]}, test[task["target"]]
    if is_binary:
        error = 1 - roc_auc_score(y, model.predict_proba(test, related=related)[:, 1])
    else:
        error = root_mean_squared_error(y, model.predict(test, related=related))
    reference = pd.read_csv(root / "reference.tsv", sep="\t")
    flat = estimator(time_limit=min(seconds, 10), n_jobs=2, verbose=0)
    flat.fit(tables["train"], task["target"])
    return {
        "error": error,
        "over_best": error / reference.error[reference.task == name].min(),
        "fit_seconds": fit_seconds,
        "trials": len(model.leaderboard_),
        "features": model.features(test[:1], related=related).shape[1],
        **one_row(model, flat, task, tables),
    }


def one_row(model: Any, flat: Any, task: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    """Median milliseconds: with the row's own child rows, with its features ready, and flat."""
    seconds: dict[str, list[float]] = {"row_ms": [], "ready_ms": [], "flat_ms": []}
    for position in np.linspace(0, len(tables["test"]) - 1, 40).astype(int):
        own = {None: tables["test"].iloc[[position]]}
        for name, link in task["related"].items():
            table = tables[name]
            own[name] = table[table[link["on"]].isin(own[link.get("to")][link["on"]])]
        row = own.pop(None)
        ready = row.join(model.features(row, related=own))
        calls = (model, row, {"related": own}), (model, ready, {}), (flat, row, {})
        for taken, (estimator, rows, options) in zip(seconds.values(), calls):
            started = time.perf_counter()
            estimator.predict(rows, **options)
            taken.append(time.perf_counter() - started)
    return {name: 1e3 * statistics.median(taken) for name, taken in seconds.items()}


def build_features(
    main: Any, task: dict[str, Any], related: dict[str, Any], edges: dict[str, Any]
) -> tuple[pd.DataFrame, float]:
    """All that `fit` does with the related tables, and its seconds."""
    from autoflow import DataManager
    from autoflow.manager.problem import FitArguments, Problem
    from autoflow.training.related_tables import add_related_features

    kind = "classification" if task["task"] == "binary" else "regression"
    given = FitArguments(main, task["target"], time_column=task["time"], related=related)
    problem = Problem.read(given, kind)
    manager = DataManager(problem.frame, None, problem.descriptions, task=kind)
    started = time.perf_counter()
    problem = add_related_features(problem, manager, related, {"_extends": "auto", **edges})[0]
    return problem.frame.iloc[:, len(main.columns) :], time.perf_counter() - started


def features(root: Path, name: str, python: str | None, cap: float) -> dict[str, Any]:
    """Both start from DataFrames. Past `cap` Featuretools is stopped, and the ratio is a bound."""
    task, tables = read_task(root, name)
    related = related_of(task, tables)
    edges = {
        f"{table}->num": {"_chain": SAME_FEATURES}
        for table in task["related"]
        if not _is_lookup(table, task, tables) or task["related"][table].get("to")
    }
    # The first call pays for imports, which Featuretools' time leaves out too.
    build_features(tables["train"], task, related, edges)
    same, same_seconds = build_features(tables["train"], task, related, edges)
    every, all_seconds = build_features(tables["train"], task, related, {})
    result = {"same_features": same.shape[1], "same_seconds": same_seconds}
    result |= {"all_features": every.shape[1], "all_seconds": all_seconds}
    if python is None:
        return result
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "features.csv"
        command = [python, __file__, str(root), "--only", name, "--as-featuretools", str(output)]
        try:
            printed = subprocess.run(
                command, timeout=cap, check=True, stdout=subprocess.PIPE
            ).stdout
        except subprocess.TimeoutExpired:
            return result | {"featuretools_seconds": cap, "stopped": True}
        except subprocess.CalledProcessError:
            return result | {"featuretools_failed": True}
        theirs = pd.read_csv(output)
    result |= {"featuretools_seconds": float(printed), "featuretools_features": theirs.shape[1]}
    return result | _agreement(same, theirs)


def _agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, int]:
    """Featuretools is the oracle for the features that both name, such as SUM(orders.amount)."""
    compared = differing = 0
    for name, values in theirs.items():
        function, _, column = str(name).removesuffix(")").partition("(")
        own = f"{function.lower()} of {column}"
        if function in ("COUNT", "SUM", "MEAN", "MIN", "MAX", "STD") and own in ours:
            expected = values.fillna(0) if function in ("COUNT", "SUM") else values
            compared += 1
            differing += not np.allclose(ours[own], expected, atol=1e-6, equal_nan=True)
    return {"compared": compared, "differing": differing}


def _is_lookup(name: str, task: dict[str, Any], tables: dict[str, pd.DataFrame]) -> bool:
    link = task["related"][name]
    return not link.get("time") and tables[name][link["on"]].is_unique


def run_featuretools(root: Path, name: str, output: Path) -> None:
    """Runs in Featuretools' environment: depth 2, without the rows at the cut-off."""
    import featuretools as ft

    task, tables = read_task(root, name)
    main, found, started = tables["train"], [], time.perf_counter()
    for table, link in task["related"].items():
        if link.get("to") or _is_lookup(table, task, tables):
            continue
        key, entities = link["on"], ft.EntitySet()
        entities.add_dataframe(main[[key]].dropna().drop_duplicates(), "keys", index=key)
        rows = tables[table][tables[table][key].isin(main[key])].copy()
        below = {n: own for n, own in task["related"].items() if own.get("to") == table}
        index = next((own["on"] for own in below.values() if rows[own["on"]].is_unique), None)
        entities.add_dataframe(
            rows, table, index or "row", make_index=not index, time_index=link.get("time")
        )
        entities.add_relationship("keys", key, table, key)
        for other, own in below.items():
            if _is_lookup(other, task, tables):
                entities.add_dataframe(tables[other].copy(), other, index=own["on"])
                entities.add_relationship(other, own["on"], table, own["on"])
            else:
                entities.add_dataframe(tables[other].copy(), other, "row", make_index=True)
                entities.add_relationship(table, own["on"], other, own["on"])
        wanted = main[[key]].assign(time=main[task["time"]] if task["time"] else pd.Timestamp.now())
        matrix = ft.dfs(
            entityset=entities,
            target_dataframe_name="keys",
            cutoff_time=wanted.dropna().drop_duplicates(),
            agg_primitives=PRIMITIVES if link.get("time") else PRIMITIVES[:6],
            trans_primitives=[],
            max_depth=2,
            include_cutoff_time=False,
            cutoff_time_in_index=True,
        )[0]
        found.append(matrix.reindex(pd.MultiIndex.from_frame(wanted)).reset_index(drop=True))
    print(time.perf_counter() - started)
    pd.concat(found, axis=1).to_csv(output, index=False)


def write_large_tables(folder: Path, child_rows: int) -> None:
    """A customer for each 100 orders. The target depends on recent orders of one aisle."""
    random, n_customers = np.random.default_rng(0), child_rows // 100
    start, year = np.datetime64("2024-01-01", "s"), 365 * 86_400
    customer = random.integers(0, n_customers, child_rows)
    moment, aisle = random.integers(0, year, child_rows), random.integers(0, 12, child_rows)
    amount = random.lognormal(3, 1, child_rows).round(2)
    cutoff = random.integers(year // 2, year, n_customers)
    age = cutoff[customer] - moment
    spent = np.bincount(customer, amount * ((age > 0) & (age <= 90 * 86_400) & (aisle == 0)))
    orders = {
        "customer_id": customer,
        "ordered_at": start + moment,
        "amount": amount,
        "quantity": random.integers(1, 20, child_rows),
        "aisle": pd.Categorical.from_codes(aisle, [f"aisle {at}" for at in range(12)]).astype(str),
    }
    pd.DataFrame(orders).to_parquet(folder / "orders.parquet")
    customers = {"customer_id": np.arange(n_customers), "as_of": start + cutoff}
    customers["y"] = np.log1p(spent) + random.normal(0, 1, n_customers)
    pd.DataFrame(customers).to_parquet(folder / "customers.parquet")


def run_large_fit(folder: Path, seconds: float) -> None:
    """Runs in a process of its own, whose memory is watched."""
    from autoflow import AutoFlowRegressor, Related
    from autoflow.training import fitting

    result, add = {}, fitting.add_related_features

    def timed(*arguments: Any) -> Any:
        before = time.perf_counter(), time.process_time()
        added = add(*arguments)
        result["feature_seconds"] = time.perf_counter() - before[0]
        result["feature_cpu_seconds"] = time.process_time() - before[1]
        return added

    fitting.add_related_features = timed  # type: ignore[assignment]
    related = {"orders": Related(folder / "orders.parquet", on="customer_id", time="ordered_at")}
    model, started = AutoFlowRegressor(time_limit=seconds, n_jobs=2, verbose=0), time.perf_counter()
    model.fit(folder / "customers.parquet", "y", time_column="as_of", related=related)
    result |= {"fit_seconds": time.perf_counter() - started, "trials": len(model.leaderboard_)}
    # The noise in the target has a standard deviation of 1.
    print(json.dumps(result | {"rmse": -model.best_score_}))


def scale(child_rows: int, seconds: float) -> dict[str, Any]:
    import psutil

    with tempfile.TemporaryDirectory() as folder:
        write_large_tables(Path(folder), child_rows)
        command = [sys.executable, __file__, folder, "--as-large-fit", str(seconds)]
        process, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.05)
        return json.loads(process.stdout.read()) | {"peak_gb": peak / 1e9}


def measurements(options: argparse.Namespace) -> Iterator[tuple[str, str, Callable[..., Any], Any]]:
    root = options.tables
    for name in options.only or json.loads((root / "tasks.json").read_text()):
        yield "accuracy", name, accuracy, (root, name, options.seconds)
        yield "features", name, features, (root, name, options.featuretools, options.cap)
    for rows in options.child_rows:
        yield "scale", str(rows), scale, (rows, options.scale_seconds)


def summarise(results: list[dict[str, Any]]) -> None:
    for part in PARTS:
        table = pd.DataFrame([result for result in results if result["part"] == part])
        if table.empty:
            continue
        if "featuretools_seconds" in table:
            table["times_faster"] = table.featuretools_seconds / table.same_seconds
            table["with_all_features"] = table.featuretools_seconds / table.all_seconds
        print(f"\n{part}\n{table.drop(columns='part').round(4).to_string(index=False)}")
        for ratio in table.columns.intersection(["over_best", "times_faster", "with_all_features"]):
            print(f"geometric mean of {ratio}: {np.exp(np.log(table[ratio]).mean()):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--featuretools", metavar="PYTHON")
    parser.add_argument("--cap", type=float, default=120, help="Featuretools' seconds for a task")
    parser.add_argument("--child-rows", nargs="+", type=int, default=[2_500_000, 10_000_000])
    parser.add_argument("--scale-seconds", type=float, default=120)
    parser.add_argument("--results", type=Path, default=HERE / "results" / "related.jsonl")
    parser.add_argument("--as-featuretools", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--as-large-fit", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    warnings.simplefilter("ignore")
    if options.as_featuretools:
        return run_featuretools(options.tables, options.only[0], options.as_featuretools)
    if options.as_large_fit:
        return run_large_fit(options.tables, options.as_large_fit)
    lines = options.results.read_text().splitlines() if options.results.exists() else []
    results = list(map(json.loads, lines))
    for part, name, measure, arguments in measurements(options):
        is_done = any((result["part"], result["name"]) == (part, name) for result in results)
        if part in options.parts and not is_done:
            results.append({"part": part, "name": name, **measure(*arguments)})
            with options.results.open("a") as file:
                print(json.dumps(results[-1]), file=file)
            print(results[-1], flush=True)
    return summarise(results)


if __name__ == "__main__":
    main()
