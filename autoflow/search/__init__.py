"""Trials: how they are evaluated, which are tried, where they run and where they are kept."""
