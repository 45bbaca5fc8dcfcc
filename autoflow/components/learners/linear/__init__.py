"""The linear learner and its solver."""
