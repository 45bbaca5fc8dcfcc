"""Encoders of free text and of misspelt categories."""
