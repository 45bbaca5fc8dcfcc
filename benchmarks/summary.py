"""Turn a race's runs into a Markdown table and a plot of error over time."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import gmean


def write_summary(
    runs: pd.DataFrame, folder: Path, reference: Path | None, against: list[str] | None
) -> None:
    """Errors are divided by the lowest peer error of each table, in `reference` or in `runs`."""
    peers = (
        pd.read_csv(reference, sep="\t")
        if reference
        else runs[~runs.system.str.startswith("autoflow")]
    )
    if against:
        peers = peers.melt("task", against, value_name="error").rename(columns={"task": "table"})
    lowest = (peers if len(peers) else runs).groupby("table").error.min()
    runs = runs.assign(ratio=runs.error / runs.table.map(lowest)).dropna(subset="ratio")
    systems = runs.groupby(["system", "budget"]).agg(
        tables=("ratio", "size"),
        ratio=("ratio", gmean),
        under_1=("ratio", lambda ratios: (ratios < 1).sum()),
        worst=("ratio", "max"),
        fit_s=("fit_s", "median"),
        longest_fit_s=("fit_s", "max"),
        predict_us_per_row=("predict_us_per_row", "median"),
        one_row_ms=("one_row_ms", "median"),
        size_mb=("size_mb", "median"),
    )
    tables = runs.pivot(index="table", columns=["system", "budget"], values="ratio")
    tables.columns = [f"{system} {budget} s" for system, budget in tables.columns]
    text = "\n\n".join(_markdown(table.reset_index()) for table in (systems, tables))
    (folder / "summary.md").write_text(text + "\n")
    print(text)
    _plot(systems[systems.tables == systems.tables.max()]).savefig(folder / "error_over_time.png")


def _markdown(table: pd.DataFrame) -> str:
    cells = table.round(3).astype(object).fillna("").to_numpy()
    rows = [table.columns, ["---"] * table.shape[1], *cells]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def _plot(systems: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for system, points in systems.groupby("system"):
        axes.plot(points.fit_s, points.ratio, marker="o", label=system)
    axes.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", xlabel="median seconds to fit")
    axes.set(ylabel="test error / best peer's (geometric mean)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
