"""Measures related tables: test error, building the features, one row's latency, and scale.

    python benchmarks/related.py TABLES --featuretools VENV/bin/python
    python benchmarks/related.py TABLES --parts growth scale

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
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PARTS = ("accuracy", "features", "row", "growth", "scale")
HERE = Path(__file__).parent
# What both AutoFlow and Featuretools are asked for, when they build the same statistics.
PRIMITIVES = ["count", "sum", "mean", "min", "max", "std", "last", "time_since_last"]
STATISTICS = {*PRIMITIVES[:7], "since last"}
# The exit code of Featuretools' process when its time is up.
STOPPED = 3
WARM_UP_ROWS = 5
LARGE_TASK = {
    "target": "y",
    "task": "regression",
    "time": "as_of",
    "related": {"orders": {"on": "customer_id", "time": "ordered_at"}},
}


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
    return {
        "error": error,
        "over_best": error / reference.error[reference.task == name].min(),
        "fit_seconds": fit_seconds,
        "trials": len(model.leaderboard_),
        "features": model.features(test[:1], related=related).shape[1],
        **one_row(model, task, tables),
    }


def row(root: Path, name: str, seconds: float) -> dict[str, Any]:
    """One row's latency after a short fit."""
    from autoflow import AutoFlowClassifier, AutoFlowRegressor

    task, tables = read_task(root, name)
    estimator = AutoFlowClassifier if task["task"] == "binary" else AutoFlowRegressor
    model: Any = estimator(time_limit=seconds, metric=task["metric"], n_jobs=2, verbose=0)
    related = related_of(task, tables)
    model.fit(tables["train"], task["target"], time_column=task["time"], related=related)
    n_features = model.features(tables["test"][:1], related=related).shape[1]
    return {"features": n_features, **one_row(model, task, tables)}


def one_row(model: Any, task: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    """Median milliseconds: with the row's own child rows, with its features ready, and flat."""
    flat = type(model)(time_limit=min(model.time_limit, 10), n_jobs=2, verbose=0)
    flat.fit(tables["train"], task["target"])
    seconds: dict[str, list[float]] = {"row_ms": [], "ready_ms": [], "flat_ms": []}
    for position in np.linspace(0, len(tables["test"]) - 1, 40).astype(int):
        own = {None: tables["test"].iloc[[position]]}
        for name, link in task["related"].items():
            table = tables[name]
            own[name] = table[table[link["on"]].isin(own[link.get("to")][link["on"]])]
        main = own.pop(None)
        ready = main.join(model.features(main, related=own))
        calls = (model, main, {"related": own}), (model, ready, {}), (flat, main, {})
        for taken, (estimator, rows, options) in zip(seconds.values(), calls):
            started = time.perf_counter()
            estimator.predict(rows, **options)
            taken.append(time.perf_counter() - started)
    medians = {name: 1e3 * statistics.median(taken) for name, taken in seconds.items()}
    return medians | {"extra_ms": medians["row_ms"] - medians["flat_ms"]}


def build_features(
    task: dict[str, Any], tables: dict[str, Any], edges: dict[str, Any]
) -> tuple[pd.DataFrame, float]:
    """All that `fit` does with the related tables, and its seconds."""
    from autoflow import DataManager
    from autoflow.manager.problem import FitArguments, Problem
    from autoflow.training.related_tables import add_related_features

    kind = "classification" if task["task"] == "binary" else "regression"
    related = related_of(task, tables)
    given = FitArguments(tables["train"], task["target"], time_column=task["time"], related=related)
    problem = Problem.read(given, kind)
    manager = DataManager(problem.frame, None, problem.descriptions, task=kind)
    started = time.perf_counter()
    added = add_related_features(problem, manager, related, {"_extends": "auto", **edges})[0]
    return added.frame.iloc[:, problem.frame.shape[1] :], time.perf_counter() - started


def build_same_statistics(
    task: dict[str, Any], tables: dict[str, Any]
) -> tuple[pd.DataFrame, float]:
    """The work that Featuretools is timed on: link, infer types, list the features, compute."""
    from autoflow.components.aggregators import Last, Summary, proposals
    from autoflow.related.description import describe_child
    from autoflow.related.feature_set import RelatedFeatures
    from autoflow.related.features import name_of
    from autoflow.related.linking import link_tables

    children = _children_of_main(task, tables)
    related = {
        name: table
        for name, table in related_of(task, tables).items()
        if name in children or table.to
    }
    started = time.perf_counter()
    linked, readers = link_tables(tables["train"], related, task["time"])
    wanted = {
        name_of(feature): feature
        for child in (describe_child(name, linked, readers) for name in children)
        for step in (Summary(), Last())
        for feature in proposals(step, child, _is_like_a_primitive)
    }
    built = RelatedFeatures.of(linked, readers, wanted).from_tables(linked)
    return built, time.perf_counter() - started


def _is_like_a_primitive(feature: Any) -> bool:
    """Featuretools is not asked to count the rows of each category."""
    return feature.statistic in STATISTICS and not getattr(feature.value, "category", None)


def features(root: Path, name: str, python: str | None, cap: float) -> dict[str, Any]:
    """Both start from DataFrames, on one core, after a small call that pays for imports.

    AutoFlow is timed twice: on Featuretools' statistics, and on all its default features.
    """
    task, tables = read_task(root, name)
    build_same_statistics(task, tables | {"train": tables["train"][-WARM_UP_ROWS:]})
    same, same_seconds = build_same_statistics(task, tables)
    every, all_seconds = build_features(task, tables, {})
    result = {"same_features": same.shape[1], "same_seconds": same_seconds}
    result |= {"all_features": every.shape[1], "all_seconds": all_seconds}
    if python is None:
        return result
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "features.csv"
        command = [python, __file__, str(root), "--only", name, "--cap", str(cap)]
        ended = subprocess.run(
            [*command, "--as-featuretools", str(output)], check=False, stdout=subprocess.PIPE
        )
        if ended.returncode == STOPPED:
            return result | {"featuretools_seconds": cap, "stopped": True}
        if ended.returncode:
            return result | {"featuretools_failed": True}
        theirs = pd.read_csv(output)
    result |= {"featuretools_seconds": float(ended.stdout), "stopped": False}
    return result | {"featuretools_features": theirs.shape[1]} | _agreement(same, theirs)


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


def _children_of_main(task: dict[str, Any], tables: dict[str, pd.DataFrame]) -> list[str]:
    linked = (name for name, link in task["related"].items() if not link.get("to"))
    return [name for name in linked if not _is_lookup(name, task, tables)]


def run_featuretools(root: Path, name: str, output: Path, cap: float) -> None:
    """Runs in Featuretools' environment. The cap counts only the work that is timed."""
    task, tables = read_task(root, name)
    _featuretools_matrix(task, tables, tables["train"][-WARM_UP_ROWS:])
    timer = threading.Timer(cap, os._exit, [STOPPED])
    timer.daemon, started = True, time.perf_counter()
    timer.start()
    matrix = _featuretools_matrix(task, tables, tables["train"])
    timer.cancel()
    print(time.perf_counter() - started)
    matrix.to_csv(output, index=False)


def _featuretools_matrix(
    task: dict[str, Any], tables: dict[str, pd.DataFrame], main: pd.DataFrame
) -> pd.DataFrame:
    """To depth 2, without the rows at the cut-off."""
    import featuretools as ft

    found = []
    for table in _children_of_main(task, tables):
        link = task["related"][table]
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
    return pd.concat(found, axis=1)


def large_tables(child_rows: int) -> dict[str, pd.DataFrame]:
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
    customers = {"customer_id": np.arange(n_customers), "as_of": start + cutoff}
    customers["y"] = np.log1p(spent) + random.normal(0, 1, n_customers)
    return {"train": pd.DataFrame(customers), "orders": pd.DataFrame(orders)}


def growth(child_rows: int) -> dict[str, Any]:
    """The same features at every size. By default, more main rows would get fewer features."""
    windows = {"windows": ["7D", "30D", "90D"]}
    chain = [
        "aggregate.summary",
        {"_name": "aggregate.windows", **windows},
        {"_name": "aggregate.shares", **windows},
        "aggregate.last",
    ]
    edges = {"orders->num": {"_chain": chain}}
    build_features(LARGE_TASK, large_tables(10_000), edges)
    built, seconds = build_features(LARGE_TASK, large_tables(child_rows), edges)
    return {
        "features": built.shape[1],
        "seconds": seconds,
        "seconds_per_million_rows": 1e6 * seconds / child_rows,
    }


def run_large_fit(folder: Path, seconds: float) -> None:
    """Runs in a process of its own, whose memory is watched."""
    from autoflow import AutoFlowRegressor
    from autoflow.training import fitting

    result, add = {}, fitting.add_related_features

    def timed(*arguments: Any) -> Any:
        before = time.perf_counter(), time.process_time()
        added = add(*arguments)
        result["feature_seconds"] = time.perf_counter() - before[0]
        result["feature_cpu_seconds"] = time.process_time() - before[1]
        return added

    fitting.add_related_features = timed  # type: ignore[assignment]
    related = related_of(LARGE_TASK, {"orders": folder / "orders.parquet"})
    model = AutoFlowRegressor(time_limit=seconds, metric="rmse", n_jobs=2, verbose=0)
    started = time.perf_counter()
    model.fit(folder / "train.parquet", "y", time_column="as_of", related=related)
    result |= {"fit_seconds": time.perf_counter() - started, "trials": len(model.leaderboard_)}
    # The noise in the target has a standard deviation of 1.
    print(json.dumps(result | {"rmse": -model.best_score_}))


def scale(child_rows: int, seconds: float) -> dict[str, Any]:
    import psutil

    with tempfile.TemporaryDirectory() as folder:
        for name, table in large_tables(child_rows).items():
            table.to_parquet(Path(folder) / f"{name}.parquet")
        command = [sys.executable, __file__, folder, "--as-large-fit", str(seconds)]
        process, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.05)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return json.loads(process.stdout.read()) | {"peak_gb": peak / 1e9}


def measurements(options: argparse.Namespace) -> Iterator[tuple[str, str, Callable[..., Any], Any]]:
    root = options.tables
    for name in options.only or json.loads((root / "tasks.json").read_text()):
        yield "accuracy", name, accuracy, (root, name, options.seconds)
        yield "features", name, features, (root, name, options.featuretools, options.cap)
        yield "row", name, row, (root, name, options.row_seconds)
    rows = options.child_rows
    for some in (rows // 4, rows // 2, rows):
        yield "growth", str(some), growth, (some,)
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
        is_bound = "stopped" in table and table.stopped.eq(True).any()
        for ratio in table.columns.intersection(["over_best", "times_faster", "with_all_features"]):
            mean = np.exp(np.log(table[ratio]).mean())
            print(f"geometric mean of {ratio}: {'at least ' if is_bound else ''}{mean:.3f}")
        if is_bound:
            print("Where Featuretools was stopped, its seconds and both ratios are lower bounds.")
        if "featuretools_features" in table:
            for own in ("same_features", "all_features"):
                shares = (table[own] / table.featuretools_features).dropna()
                print(f"{own} are {shares.min():.2f} to {shares.max():.2f} times Featuretools'.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--featuretools", metavar="PYTHON")
    parser.add_argument("--cap", type=float, default=120, help="Featuretools' seconds for a task")
    parser.add_argument("--row-seconds", type=float, default=10, help="a fit's in the part row")
    parser.add_argument("--child-rows", type=int, default=10_000_000)
    parser.add_argument("--scale-seconds", type=float, default=120)
    parser.add_argument("--results", type=Path, default=HERE / "results" / "related.jsonl")
    parser.add_argument("--as-featuretools", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--as-large-fit", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    warnings.simplefilter("ignore")
    if options.as_featuretools:
        return run_featuretools(
            options.tables, options.only[0], options.as_featuretools, options.cap
        )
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
