"""The one exception whose message is meant for users and models."""


class Problem(Exception):
    """Something could not be done. The message says what happened, to what, and what to do next."""
