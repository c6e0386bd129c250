"""Records what edits and commands change, and takes it back, with the conversation and the deck."""
