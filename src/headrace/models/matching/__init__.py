"""Models that match queries with documents, and users with items."""
