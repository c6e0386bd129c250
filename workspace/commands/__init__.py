"""The slash commands, each defined once as a function, for the full screen and the plain REPL alike."""
