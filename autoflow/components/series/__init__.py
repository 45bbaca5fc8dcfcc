"""The steps and learners that read the past of a time series."""
