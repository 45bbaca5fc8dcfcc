"""Checks for columns and rows that would make validation scores too good."""
