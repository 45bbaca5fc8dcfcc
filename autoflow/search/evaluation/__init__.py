"""From a workflow and a fold to predictions and scores. It knows nothing of what to try next."""
