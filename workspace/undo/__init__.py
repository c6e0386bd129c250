"""Takes back turns: the files and git refs that they changed, with the conversation and the deck."""
