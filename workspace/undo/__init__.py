"""Records what edits and commands change, and undoes it, with the conversation and the deck."""
