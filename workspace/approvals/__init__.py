"""Decides which actions may run without asking, and asks the user about the rest. This is not a sandbox."""
