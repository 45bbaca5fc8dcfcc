"""Fits and runs one chosen workflow; traces it; writes it as code."""
