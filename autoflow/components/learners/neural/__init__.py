"""Neural networks, trained and run in NumPy.

They need no PyTorch, and in the second or so that a fold allows they are more accurate than
pytabkit's RealMLP. benchmarks/networks.py compares the two.
"""
