"""Runs folds in this process, in workers or on Dask. It does not know why."""
