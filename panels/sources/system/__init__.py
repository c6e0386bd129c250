"""Starts programs, waits for them, and cancels waits."""
