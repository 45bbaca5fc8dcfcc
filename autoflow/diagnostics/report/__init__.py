"""What a search found, for people: pictures, the worth of each edge and the HTML page."""
