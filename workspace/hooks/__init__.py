"""Runs the user's hooks, with the input and output conventions that scripts for Claude Code expect."""
