"""The learners, with a folder for each family."""
