"""Searches the project's files."""
