"""What the model can do: typed functions, given a narrow context and never the session."""
