"""Forecasts of many series: a long table becomes rows of (series, origin, step), and back."""
