"""Tasks solved: real tasks with hidden tests, chained in one session, with the context policy on and off."""
