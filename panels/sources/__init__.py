"""The outside world as panels read it: disk, git, processes and file watching."""
