"""Several targets in one model: one table, one plan of folds, one pool of workers, one file."""
