"""A provider's errors, with one class for each thing that can be done about them."""

from __future__ import annotations

import re

from paneldeck.panels.base.errors import Problem

ABOUT_TOOLS = r"tools[.\[]|tool names|schema|grammar|function.?declarations|mcp__|too many (tools|functions)|'tools'"


class ProviderError(Problem):
    """The request failed, and sending it again would not help."""


class Retryable(ProviderError):
    """The request failed, but sending it again may help."""

    least_retries = 0  # however few the user allows

    def __init__(self, message: str, wait: float | None = None, rate_limit: bool = False) -> None:
        super().__init__(message)
        self.wait = wait  # in seconds, if known
        self.rate_limit = rate_limit
        self.unreported = False  # the model had begun its reply, which may be charged for, and no usage came


class InDoubt(Retryable):
    """The reply may be whole. Only another try can show that."""

    least_retries = 1


class Overflow(ProviderError):
    """The request has too many tokens for the model's window."""

    def __init__(self, message: str, limit: int | None, used: int | None) -> None:
        super().__init__(message)
        self.limit = limit  # the window, if the error states it
        self.used = used  # the request's tokens, if the error states them


class TooManyBytes(ProviderError):
    """The request has too many bytes for the server or a proxy. This says nothing about the window."""


class OverAllowance(ProviderError):
    """The request is `excess` tokens over all that the account may use in a minute, so waiting would not help."""

    def __init__(self, message: str, excess: int) -> None:
        super().__init__(message)
        self.excess = excess


class BadKey(ProviderError):
    """The credentials could not be obtained, or the server refused them."""


class NoQuota(ProviderError):
    """The account's credit or daily quota is used up."""


class Unreachable(ProviderError):
    """No connection could be made, and none has been made before."""


class Unavailable(ProviderError):
    """The model could not be loaded, so the session goes on without one."""


class StaleReasoning(ProviderError):
    """The server no longer accepts the signed reasoning of earlier replies."""


class Blocked(ProviderError):
    """The provider's policy forbids something in the conversation. The request must not be sent again."""


class NeedsResponses(ProviderError):
    """The server takes this request only in the Responses format."""


class Rejected(ProviderError):
    """The server objects to something in the request. `detail` is all that it said."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(message)
        self.detail = detail


class Reported(Exception):
    """An error that arrived inside a stream, and that `classify_error` has not yet classified."""


def matches(pattern: str, text: str) -> bool:
    """Tell whether the pattern occurs in the text, in any letter case."""
    return re.search(pattern, text, re.IGNORECASE) is not None
