"""Sorts a provider's errors by what to do about them. Their wording is unstable, so it is matched loosely."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Mapping

from paneldeck.panels.base.text import one_line, without_surrogates
from paneldeck.workspace.providers import images
from paneldeck.workspace.providers.faults import (
    BadKey,
    Blocked,
    NeedsResponses,
    NoQuota,
    OverAllowance,
    Overflow,
    ProviderError,
    Rejected,
    Retryable,
    StaleReasoning,
    TooManyBytes,
    matches,
)

_OVERFLOW = (
    r"(exceed|maximum|longer than|greater than|larger than|overflow|too (long|large)|beyond|reached).{0,60}"
    r"context[ _](length|window|size|limit)|context[ _](length|window|size|limit)[^.]{0,40}(exceed|of only|is only)"
    r"|(prompt|input) (is )?too long|maximum prompt length|input token count.{0,40}exceeds|too many (input )?tokens"
    r"|exceed_context_size|reduce the length of the messages|exceeded model token limit|prompt exceeds max length"
    r"|range of input length|prompt token count of|maximum allowed input length|max size: [\d,]+ tokens"
)
_WINDOW_SIZE = (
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
_PROMPT_SIZE = (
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
_TOO_MANY_BYTES = r"request_too_large|(entity|payload|body) (is )?too (large|big)|exceeds? the maximum size"
_RATE_LIMIT = r"rate[_ ]?limit|too[_ ]many[_ ]requests|resource_exhausted|per min|'code': '?429"
_THROTTLED = r"throttl|please wait before|tokens per (min|day)"
_OUTPUT_CAP = r"max_(completion_|output_|new_)?tokens|maxOutputTokens|(completion|output) tokens"
_STALE_REASONING = (
    r"bound to a different conversation|invalid.{0,5}signature|invalid_encrypted_content"
    r"|(?<!missing a )(?<!missing )thought[ _]?signature(?!s)|invalid .data. in .redacted_thinking"
    r"|encrypted.content.{0,100}(not be (verified|decrypted)|not match)|(not|failed to) decrypt.{0,30}encrypted.content"
    r"|thinking. blocks.{0,60}cannot be modified|item.{0,12}rs_\w+.{0,30}(not found|without its required)"
    r"|thinking\.(signature|thinking)\b|thinking.? block must contain|signature.{0,30}thinking.? block"
)
_GRAMMAR = r"(parse|parsing|compile|initiali[sz]e) grammar|schema conversion failed"  # a local engine's, from the tools
_NEEDS_RESPONSES = (
    r"(use|only (supported|available) (in|on|via|through)|requires) (the )?\W?(/?v1/responses|responses api)"
)
# These three are matched against an error's codes, each whole.
_IMAGE_CODE = r"(\w+_)?image(_\w+)?"
_POLICY_CODE = (
    r"\w+_policy(_violation)?|content_filter|ResponsibleAIPolicyViolation|moderation_blocked|data_inspection_failed"
)
_FINAL_CODE = r"data_residency_mismatch"  # final, whatever the conversation holds
# A policy block whose code says nothing, or is also used for a malformed request, as `invalid_prompt` is.
_POLICY_WORDS = (
    r"violat\w+ our usage polic|(input|prompt|content) was flagged|content (management|filtering) policy"
    r"|our safety system|ContentPolicyViolation|prohibited_content|content exists risk"
    r"|violates usage guidelines|safety_check_type|request blocked: prompt injection|(in|out)put new_sensitive"
)
_PERMANENT = r"invalid_(request|prompt|arg)|permission|not_found|content_(filter|policy)|'code': '?4(?!08|09|29)\d\d\b"
_UNSUPPORTED = rf"not supported|must alternate|unexpected role|{images.NONE_TAKEN}"  # sent as 500 by local engines
_NOT_FOUND_ADVICE = "Check the model's name and the base URL. For Chat Completions, that usually ends in /v1."
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}
_MAX_DETAIL_CHARS = 20_000  # how much of an error is searched
_MAX_DIGITS = 11  # a longer number is not a count of tokens
_MIN_OUTPUT_CAP = 512  # a smaller number in an error is not the cap


def _without_digit_commas(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3})", "", text)


def _first_number(patterns: tuple[str, ...], text: str) -> int | None:
    """Return the number captured by the first pattern that finds a plausible one."""
    found = (re.search(pattern, _without_digit_commas(text), re.IGNORECASE) for pattern in patterns)
    return next((int(match[1]) for match in found if match and len(match[1]) <= _MAX_DIGITS), None)


def output_cap_in(detail: str, sent: int) -> int | None:
    """Return the output cap that an error states after rejecting the cap `sent`, or None if it states none."""
    if not matches(_OUTPUT_CAP, detail):
        return None
    found = re.findall(r"(?<![\w.-])(?<!code': )(?<!status': )\d{3,9}(?![\w-])", _without_digit_commas(detail))
    return max((number for number in map(int, found) if _MIN_OUTPUT_CAP <= number < sent), default=None)


def error_message(body: object) -> str:
    """Extract a one-line message from an error's body, which may be JSON, HTML or text."""
    if isinstance(body, list) and body:
        return error_message(body[0])
    if isinstance(body, dict):
        words = error_message(body.get("error") or body.get("message") or body.get("detail") or str(body))
        metadata = body.get("metadata")
        cause = metadata.get("raw") if isinstance(metadata, dict) else None
        return f"{words}: {error_message(cause)}" if cause else words
    text = str(body or "no reason given")[:_MAX_DETAIL_CHARS]
    inner = re.search(r'<title>([^<]+)</title>|"message": ?"((?:\\.|[^"\\])+)"', text)
    if inner:
        text = inner[1] or inner[2]
    return one_line(without_surrogates(text), 300).rstrip(".")


def _retry_delay(headers: Mapping[str, str], detail: str) -> float | None:
    """Return the seconds that the server asks to wait, from its headers or else from the error's text."""
    from email.utils import parsedate_to_datetime

    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    amount = r"(\d{1,9}(?:\.\d+)?) ?(ms|[smh])"
    delay = re.search(rf"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:{amount} ?)+)", detail, re.IGNORECASE)
    if not delay:
        return None
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(amount, delay[1].lower()))


def _rate_limit_error(detail: str, words: str, wait: float | None, server: str) -> ProviderError:
    """Classify a rate limit by whether waiting would help."""
    allowed = _first_number((r"limit:? (\d+)",), detail)
    wanted = _first_number((r"requested:? ~?(\d+)",), detail)
    if allowed and wanted and wanted > allowed:
        advice = f"Use a higher tier, or keep requests smaller with --budget {allowed}."
        return OverAllowance(f"The request is over your allowance at {server}: {words}. {advice}", wanted - allowed)
    if "PerDay" in detail or (wait is None and matches(r"per.day|daily", detail)):  # Gemini names a short wait even so
        return NoQuota(f"{server} says that today's quota is used up: {words}.")
    return Retryable(f"{server} is limiting the rate: {words}.", wait, rate_limit=True)


def classify_error(
    status: int, body: object, headers: Mapping[str, str], server: str, key_advice: str
) -> ProviderError:
    """Classify a server's error, and return the exception for it. `status` is 200 for an error inside a stream."""
    detail = str(body)[:_MAX_DETAIL_CHARS]
    words = error_message(body)
    if request := headers.get("request-id") or headers.get("x-request-id") or headers.get("x-amzn-requestid"):
        words += f" (request {one_line(request, 80)})"
    error = (
        _final_error(detail, words, server)
        or _access_error(status, detail, words, server, key_advice)
        or _limit_error(status, detail, words, server, headers)
        or _other_error(status, detail, words, server, headers)
    )
    if isinstance(error, Retryable) and status != 200 and headers.get("x-should-retry") == "false":
        return ProviderError(f"{error} It says not to try again.")
    return error


def _final_error(detail: str, words: str, server: str) -> ProviderError | None:
    """Return the exception for an error that is final under any status, or None for any other."""
    codes = re.findall(r"""['"](?:code|error_type)['"]: ?['"](\w+)""", detail)

    def has_code(pattern: str) -> bool:
        return any(re.fullmatch(pattern, code, re.IGNORECASE) for code in codes)

    is_policy = has_code(_POLICY_CODE) or matches(_POLICY_WORDS, words)
    is_about_an_image = has_code(_IMAGE_CODE) or (is_policy and matches("input image", words))
    if is_about_an_image or matches(_GRAMMAR, words):
        return Rejected(f"{server} refused the request: {words}.", detail)
    if is_policy:
        explanation = re.search(r"""'detailed_explanation': (['"])(.+?)(?<!\\)\1""", detail)
        grounds = f" Its reason: {one_line(explanation[2], 500)}" if explanation else ""
        return Blocked(f"{server} blocked the request under its policy: {words}.{grounds}")
    if has_code(_FINAL_CODE):
        return ProviderError(f"{server} does not serve this request: {words}. Check the base URL and its region.")
    return None


def _access_error(status: int, detail: str, words: str, server: str, key_advice: str) -> ProviderError | None:
    """Return the exception for an error about credentials or credit, or None for any other."""
    if status == 401 or matches(_BAD_KEY, detail):
        return BadKey(f"{server} refused the key: {words}. Check {key_advice}.")
    if status == 402 and matches(r"fewer max_tokens", detail):  # OpenRouter sets the whole cap against the credit
        return Rejected(f"{server} says that the credit is low: {words}.", detail)
    if status == 402 or matches(_NO_MONEY, detail):
        return NoQuota(f"{server} says that the account has no quota left: {words}.")
    if status == 403:
        return BadKey(
            f"{server} denied access: {words}. Check that you may use this model from here, and check {key_advice}."
        )
    if status == 407:
        return ProviderError(
            f"The proxy on the way to {server} wants a password. Put the right one in the proxy's address."
        )
    return None


def _limit_error(status: int, detail: str, words: str, server: str, headers: Mapping[str, str]) -> ProviderError | None:
    """Return the exception for an error about the rate or size of requests, or None for any other."""
    if status == 429 or (status in (200, 413) and matches(_RATE_LIMIT, detail)) or matches(_THROTTLED, detail):
        return _rate_limit_error(detail, words, _retry_delay(headers, detail), server)
    limit = _first_number(_WINDOW_SIZE, detail)
    if matches(_OVERFLOW, detail) and (limit or not matches(r"max_\w*tokens\W* (must|should|is too)", detail)):
        return Overflow(
            f"{server} says that the request is too large: {words}.", limit, _first_number(_PROMPT_SIZE, detail)
        )
    if status == 413 or matches(_TOO_MANY_BYTES, detail):
        return TooManyBytes(f"{server}, or a proxy before it, does not accept a request of this many bytes: {words}.")
    return None


def _other_error(status: int, detail: str, words: str, server: str, headers: Mapping[str, str]) -> ProviderError:
    if matches(_STALE_REASONING, detail):
        return StaleReasoning(f"{server} no longer accepts the earlier reasoning: {words}.")
    if matches(_NEEDS_RESPONSES, words):
        advice = "Name the model as openai:NAME, with this server as --base-url."
        return NeedsResponses(f"{server} takes this request only as Responses: {words}. {advice}")
    if matches(r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) tool call", detail):
        return Retryable(f"{server} could not read the model's tool call: {words}.", 0)
    unsupported = status == 500 and matches(_UNSUPPORTED, detail)
    temporary = status in (408, 409) or status >= 500 or (status == 200 and not matches(_PERMANENT, detail))
    if temporary and not unsupported:
        return Retryable(f"{server} is busy or failing: {words}.", _retry_delay(headers, detail))
    if status == 404 and not matches(r"image input|multimodal", detail):
        return ProviderError(f"{server} answered 404: {words}. {_NOT_FOUND_ADVICE}")
    return Rejected(f"{server} refused the request: {words}.", detail)
