"""The record of a search on disk. It knows nothing of the policy."""
