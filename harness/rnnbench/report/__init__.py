"""Results into pages, and into text for a terminal."""
