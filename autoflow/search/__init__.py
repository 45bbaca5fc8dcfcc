"""Folds, scheduling, optuna, workers and the store."""
