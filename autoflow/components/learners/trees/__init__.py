"""Gradient boosting and forests."""
