"""Decides what leaves the context and when, and lays out the request.

It is pure: it reads no file and no clock, and imports only `panels/base`.
"""

from paneldeck.workspace.engine.planning import plan

__all__ = ["plan"]
