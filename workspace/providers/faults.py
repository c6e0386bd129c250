"""Sorts a provider's errors by what to do about them. Their wording is unstable, so it is matched loosely."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, without_surrogates

_OVERFLOW = (
    r"(exceed|maximum|longer than|greater than|larger than|overflow|too (long|large)|beyond|reached).{0,60}"
    r"context[ _](length|window|size|limit)|context[ _](length|window|size|limit)[^.]{0,40}(exceed|of only|is only)"
    r"|(prompt|input) (is )?too long|maximum prompt length|input token count.{0,40}exceeds|too many (input )?tokens"
    r"|exceed_context_size|reduce the length of the messages|exceeded model token limit|prompt exceeds max length"
    r"|range of input length|prompt token count of|maximum allowed input length|max size: [\d,]+ tokens"
)
_LIMIT = (
    r"'n_ctx': (\d+)",
    r"n_ctx: (\d+)",
    r"tokens > (\d+) max",
    r"\d+ \+ \d+ > (\d+)",
    r"(?:(?:prompt|allowed input) length|context (?:size|window|length)|tokens allowed)"
    r"(?: is| of)?(?: only)? \(?(\d+)",
    r"with (\d+) maximum context length",
    r"(?:model token limit|max size): (\d+)",
    r"input length should be \[\d+, (\d+)",
    r"count of \d+ exceeds the limit of (\d+)",
)
_USED = (
    r"'n_prompt_tokens': (\d+)",
    r"(\d+) tokens > \d+",
    r"(\d+) \+ \d+ > \d+",
    r"(\d+) (?:in the messages|of text input|input tokens)",
    r"(?:resulted in|token count (?:of)?\(?|(?:request|input) \(|prompt contains|input length)\s*(\d+)",
)
_BAD_KEY = r"authentication_error|invalid[_ ]api[_ ]key|api[_ ]key[_ ](not valid|invalid|expired)|incorrect api key"
_NO_MONEY = (
    r"insufficient[_ ](quota|balance|credit|funds)|spend[_ ]limit|credit balance|billing_(error|hard)"
    r"|exceeded_current_quota"
)
_BYTES = r"request_too_large|(entity|payload|body) (is )?too (large|big)|exceeds? the maximum size"
_RATE = r"rate[_ ]?limit|too[_ ]many[_ ]requests|resource_exhausted|per min|'code': '?429"
_THROTTLED = r"throttl|please wait before|tokens per (min|day)"
_OUTPUT_CAP = r"max_(completion_|output_|new_)?tokens|maxOutputTokens|(completion|output) tokens"
_STALE = r"bound to a different conversation|invalid.{0,5}signature|invalid_encrypted_content|thought signature"
_LASTING = r"invalid_(request|prompt|arg)|permission|not_found|content_(filter|policy)|'code': '?4(?!08|09|29)\d\d\b"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}


class Fault(Problem):
    """The request failed, and sending it again would not help."""


class Retryable(Fault):
    least_retries = 0  # however few the user allows

    def __init__(self, message: str, wait: float | None = None, rate_limit: bool = False) -> None:
        super().__init__(message)
        self.wait, self.rate_limit = wait, rate_limit
        self.unreported = False  # the model had begun its reply, which may be charged for, and no usage came


class InDoubt(Retryable):
    """The reply may be whole. Only another try can show that."""

    least_retries = 1


class Overflow(Fault):
    """Too many tokens for the model's window."""

    def __init__(self, message: str, limit: int | None, used: int | None) -> None:
        super().__init__(message)
        self.limit, self.used = limit, used


class TooManyBytes(Fault):
    """Too large for the server or a proxy, which says nothing of the window."""


class OverAllowance(Fault):
    """Larger than all that the account may use in a minute, so waiting would not help."""

    def __init__(self, message: str, excess: int) -> None:
        super().__init__(message)
        self.excess = excess


class BadKey(Fault):
    pass


class NoQuota(Fault):
    pass


class Unreachable(Fault):
    pass


class Unavailable(Fault):
    """The model could not be had, so the session goes on without one."""


class StaleReasoning(Fault):
    pass


class Rejected(Fault):
    """The server objects to something in the request. `detail` is all that it said."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(message)
        self.detail = detail


class Reported(Exception):
    """An error that arrived inside a stream, and is not yet sorted."""


def says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def _ungrouped(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3})", "", text)


def _number(patterns: tuple[str, ...], text: str) -> int | None:
    found = (re.search(pattern, _ungrouped(text), re.IGNORECASE) for pattern in patterns)
    return next((int(match[1]) for match in found if match and len(match[1]) < 12), None)


def output_cap_in(detail: str, sent: int) -> int | None:
    """The most output that a refusal of `sent` says is allowed."""
    numbers = map(int, re.findall(r"(?<![\w.-])(?<!code': )(?<!status': )\d{3,9}(?![\w-])", _ungrouped(detail)))
    return max((n for n in numbers if 512 <= n < sent), default=None) if says(_OUTPUT_CAP, detail) else None


def words_of(body: object) -> str:
    if isinstance(body, list) and body:
        return words_of(body[0])
    if isinstance(body, dict):
        words = words_of(body.get("error") or body.get("message") or body.get("detail") or str(body))
        cause = metadata.get("raw") if isinstance(metadata := body.get("metadata"), dict) else None
        return f"{words}: {words_of(cause)}" if cause else words
    text = str(body or "no reason given")[:20_000]
    inner = re.search(r'<title>([^<]+)</title>|"message": ?"((?:\\.|[^"\\])+)"', text)
    return one_line(without_surrogates(inner[1] or inner[2] if inner else text), 300).rstrip(".")


def _wait(headers: Mapping[str, str], detail: str) -> float | None:
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    amount = r"(\d{1,9}(?:\.\d+)?) ?(ms|[smh])"
    told = re.search(rf"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:{amount} ?)+)", detail, re.IGNORECASE)
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(amount, told[1].lower())) if told else None


def _over_the_rate(detail: str, words: str, wait: float | None, server: str) -> Fault:
    allowed, wanted = _number((r"limit:? (\d+)",), detail), _number((r"requested:? ~?(\d+)",), detail)
    if allowed and wanted and wanted > allowed:
        advice = f"Use a higher tier, or keep requests smaller with --budget {allowed}."
        return OverAllowance(f"The request is over your allowance at {server}: {words}. {advice}", wanted - allowed)
    if "PerDay" in detail or (wait is None and says(r"per.day|daily", detail)):  # Gemini gives a short wait even so
        return NoQuota(f"{server} says that today's quota is used up: {words}.")
    return Retryable(f"{server} is limiting the rate: {words}.", wait, rate_limit=True)


def fault_of(status: int, body: object, headers: Mapping[str, str], server: str, key_name: str) -> Fault:
    """`status` is 200 for an error that arrived inside a stream."""
    detail, words = str(body)[:20_000], words_of(body)
    if request := headers.get("request-id") or headers.get("x-request-id") or headers.get("x-amzn-requestid"):
        words += f" (request {one_line(request, 80)})"
    if status == 401 or says(_BAD_KEY, detail):
        return BadKey(f"{server} refused the key: {words}. Check {key_name}.")
    if status == 402 and says(r"fewer max_tokens", detail):  # OpenRouter sets the whole cap against the credit
        return Rejected(f"{server} says that the credit is low: {words}.", detail)
    if status == 402 or says(_NO_MONEY, detail):
        return NoQuota(f"{server} says that the account has no quota left: {words}.")
    if status == 403:
        return BadKey(f"{server} denied access: {words}. Check your right to this model from here, and {key_name}.")
    if status == 407:
        return Fault(f"The proxy on the way to {server} wants a password. Put the right one in the proxy's address.")
    if status == 429 or (status in (200, 413) and says(_RATE, detail)) or says(_THROTTLED, detail):
        return _over_the_rate(detail, words, _wait(headers, detail), server)
    limit = _number(_LIMIT, detail)
    if says(_OVERFLOW, detail) and (limit or not says(r"max_\w*tokens\W* (must|should|is too)", detail)):
        return Overflow(f"{server} says that the request is too large: {words}.", limit, _number(_USED, detail))
    if status == 413 or says(_BYTES, detail):
        return TooManyBytes(f"{server}, or a proxy before it, takes no request of this many bytes: {words}.")
    if says(_STALE, detail):
        return StaleReasoning(f"{server} no longer accepts the earlier reasoning: {words}.")
    if says(r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) tool call", detail):
        return Retryable(f"{server} could not read the model's tool call: {words}.", 0)
    unsupported = status == 500 and says(r"not supported|must alternate|unexpected role", detail)
    if (status in (408, 409) or status >= 500 or (status == 200 and not says(_LASTING, detail))) and not unsupported:
        return Retryable(f"{server} is busy or failing: {words}.", _wait(headers, detail))
    if status == 404 and not says(r"image input|multimodal", detail):
        return Fault(f"{server} answered 404: {words}. Check the model's name and the base URL.")
    return Rejected(f"{server} refused the request: {words}.", detail)
