"""The running application: the session, its agent loop, and everything that a person touches."""
