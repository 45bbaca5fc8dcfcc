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
    """Its trees give, for each member, what is added to the logarithm of its weight.

    They split on the table's columns, and never on a member's prediction: its last digit differs
    between machines, and a split would turn that into a jump.
    """

    columns: Selection
    # For each of those columns: the most that a value counts as. So unseen levels are all alike.
    most: np.ndarray
    trees: Trees

    def __call__(self, table: Table) -> np.ndarray:
        return self.trees(gate_features(table, self.columns, self.most))


def gate_features(table: Table, columns: Selection, most: np.ndarray) -> np.ndarray:
    values = table.select(columns).matrix()
    return np.where(values > most, most, values)
