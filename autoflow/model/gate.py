"""Lets the members' weights vary from row to row, since each is best on some kinds of row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from autoflow.components.learners.trees.tree_arrays import Trees
from autoflow.manager.table import Selection, Table
from autoflow.records import record


@record("gate")
@dataclass(frozen=True, eq=False)
class Gate:
    """Maps a table to (n_rows, n_members) shifts, which are added to the log of each weight.

    Its trees split on the table's columns, and never on a member's prediction: the last digit of
    that differs between machines, and a split would turn the difference into a jump.
    """

    columns: Selection
    # (n_columns,): values are capped at this, which gives all unseen levels the same code.
    most: np.ndarray
    trees: Trees

    def __call__(self, table: Table) -> np.ndarray:
        return self.trees(gate_features(table, self.columns, self.most))


def gate_features(table: Table, columns: Selection, most: np.ndarray) -> np.ndarray:
    values = table.select(columns).matrix()
    return np.where(values > most, most, values)
