"""The SQLite journal: an append-only table of changes for each session, and the ways to read it back."""
