"""Weights, calibration and thresholds, all from out-of-fold arrays."""
