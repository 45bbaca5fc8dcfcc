"""From the arguments of `fit` or `refit` to a fitted model."""
