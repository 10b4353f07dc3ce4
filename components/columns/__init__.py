"""Data in memory: Arrow columns and their cells, sparse entries, and adapters for users' containers."""
