"""Records what the agent and its commands change in the project, so that undo can take it back."""
