"""Compares new rows with a summary of the training table."""
