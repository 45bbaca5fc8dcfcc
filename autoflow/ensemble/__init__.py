"""Weights, calibration, thresholds and intervals, all from out-of-fold arrays."""
