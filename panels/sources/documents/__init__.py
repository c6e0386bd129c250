"""Turns files into text, with their outlines and syntax errors."""
