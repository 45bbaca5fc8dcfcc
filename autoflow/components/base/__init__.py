"""The base classes of steps and learners, and what several families share."""
