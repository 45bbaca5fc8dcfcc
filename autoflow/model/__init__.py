"""The final model: assembled from trials, run on new rows, and drawn."""
