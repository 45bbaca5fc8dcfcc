"""Neural networks, trained and run in NumPy."""
