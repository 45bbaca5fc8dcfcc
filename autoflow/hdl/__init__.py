"""Presets, and binding the language to the catalogue and to a table."""
