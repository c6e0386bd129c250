"""Decides what may be done unasked, and asks about the rest. This is no sandbox."""
