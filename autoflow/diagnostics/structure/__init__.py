"""Finds how the rows of a table depend on each other: ids, entities, and overlapping outcomes."""
