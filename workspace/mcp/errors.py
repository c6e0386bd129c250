"""Describes the errors that the SDK passes on from a server or its transport."""

from __future__ import annotations

import json

from paneldeck.panels.base.text import one_line

_ERROR_DATA_CHARS = 1_000


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def reason_of(error: BaseException) -> str:
    """Describe an error in a few words, to go inside a sentence."""
    error = _innermost(error)
    if isinstance(error, ModuleNotFoundError):
        return "install paneldeck with its `mcp` extra"
    fallback = "no answer in time" if isinstance(error, TimeoutError) else type(error).__name__
    reason = one_line(str(error) or fallback, 200).rstrip(".")
    data = getattr(getattr(error, "error", None), "data", None)  # of a server's own error
    return f"{reason} ({one_line(json.dumps(data, default=str), _ERROR_DATA_CHARS)})" if data else reason


def wants_login(error: BaseException) -> bool:
    return type(_innermost(error)).__name__ == "AuthorizationRequiredError"
