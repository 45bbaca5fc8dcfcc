"""What is predicted and how it is judged. Nothing here knows of components or the search."""
