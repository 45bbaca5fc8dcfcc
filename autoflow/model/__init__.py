"""The final model: run on new rows, exported and drawn. It knows nothing of the search."""
