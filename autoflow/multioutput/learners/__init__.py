"""Forms of the built-in learners that fit all targets at once, under the same parameters."""
