"""Settings, where they and the state are kept, and what the user has allowed."""
