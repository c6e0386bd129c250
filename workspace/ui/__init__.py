"""The full screen and the plain REPL: the only users of prompt-toolkit and Pygments."""
