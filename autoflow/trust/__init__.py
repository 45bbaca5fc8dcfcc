"""When not to trust a model: leaks in its training table, and drift in the rows that come later."""
