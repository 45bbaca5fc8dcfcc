"""Learners that work on distances between rows."""
