"""Leakage checks, drift, explanations and the report."""
