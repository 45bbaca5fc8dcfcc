"""Reads table files into DataFrames, and writes DataFrames to files."""
