"""What the model sees: the panel protocol, one module per kind of panel, and token counting."""
