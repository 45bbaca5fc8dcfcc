"""What each of the user's columns adds: to the score, and to one row's prediction."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow import extras
from autoflow.components.step import sample_rows
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.task.metric import Metric

_MOST_ROWS = 2_000
_MOST_BACKGROUND_ROWS = 20
_ORDERS = 6


def permutation_importance(
    model: Model, table: Table, metric: Metric, repeats: int, seed: int, threads: int
) -> pd.DataFrame:
    rows, random = sample_rows(table.rows, _MOST_ROWS, seed), np.random.default_rng(seed)
    scales = 1 if model.blend.class_scales is None else model.blend.class_scales
    intact = metric.strictly(model.predict(table.take(rows), threads) * scales, rows)
    drops = []
    for at in range(len(table.columns)):
        sources = np.tile(rows[:, None], (repeats, len(table.columns)))
        sources[:, at] = np.concatenate([random.permutation(rows) for _ in range(repeats)])
        predicted = model.predict(_mixed(table, sources), threads) * scales
        drops.append([intact - metric(part, rows) for part in np.split(predicted, repeats)])
    each = pd.DataFrame(drops, index=_labels(table), dtype=float)
    found = pd.DataFrame({"importance": each.mean(axis=1), "std": each.std(axis=1, ddof=0)})
    return found.sort_values("importance", ascending=False, kind="stable")


def contributions(
    model: Model,
    row: pd.DataFrame,
    background: pd.DataFrame | None,
    output: int | None,
    seed: int,
    threads: int,
) -> pd.DataFrame:
    """`output` is a position in the classes; None takes the class that is predicted."""
    if not extras.is_installed("shap"):
        raise ImportError(f"explain {extras.install_hint('shap')}")
    import shap

    schema = model.schema
    own = schema.features(row)
    if background is None:
        # A row of gaps is read as each column's typical value.
        both = own.reindex([0, 1])
    else:
        others = schema.features(
            background.iloc[sample_rows(len(background), _MOST_BACKGROUND_ROWS, seed)]
        )
        both = pd.concat([own.astype(object), others.astype(object)]).infer_objects()
    table = schema.read(both)
    predicted = model.predict(table.take(np.arange(1)))
    output = int(model.blend.decide(predicted)[0]) if output is None else output
    # shap mixes the numbers of rows, so that it needs to know nothing of strings and dates.
    numbers = np.tile(np.arange(table.rows, dtype=float)[:, None], len(table.columns))
    state = np.random.get_state()
    try:
        explainer = shap.PermutationExplainer(
            lambda sources: model.predict(_mixed(table, sources.astype(int)), threads)[:, output],
            numbers[1:],
            seed=seed,
        )
        found = explainer(
            numbers[:1], max_evals=_ORDERS * (2 * len(table.columns) + 1), silent=True
        )
    finally:
        np.random.set_state(state)  # shap seeds NumPy's global generator
    labels = _labels(table)
    values = dict(zip(own.columns, own.astype(object).iloc[0]))
    result = pd.DataFrame(
        {
            "value": pd.Series([values[c] for c in labels], labels, object),
            "contribution": found.values[0],
        }
    )
    result = result.sort_values("contribution", key=abs, ascending=False, kind="stable")
    result.attrs = {
        "baseline": float(np.ravel(found.base_values)[0]),
        "prediction": float(predicted[0, output]),
    }
    if model.classes is not None:
        result.attrs["class"] = model.classes.tolist()[output]
    return result


def _mixed(table: Table, sources: np.ndarray) -> Table:
    """A table in which each cell comes from the row that `sources` names for it."""
    parts = np.split(
        sources, np.cumsum([len(block.columns) for block in table.blocks])[:-1], axis=1
    )
    blocks = (
        b._replace(values=np.take_along_axis(b.values, part, 0))
        for b, part in zip(table.blocks, parts)
    )
    return Table(tuple(blocks), len(sources))


def _labels(table: Table) -> pd.Index:
    return pd.Index(
        [c.profile.label for c in table.columns if c.profile], name="column", tupleize_cols=False
    )
