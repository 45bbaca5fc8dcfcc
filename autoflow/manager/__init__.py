"""Reads a user's table and target once: schema, kinds and groups."""
