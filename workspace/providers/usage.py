"""Reads the usage that comes with a reply, in each wire format."""

from __future__ import annotations

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.providers.model import as_count

_COST_LIMIT = 1e9  # a stated cost from here up is nonsense


def read_usage(counts: Json) -> Usage | None:
    """Return a reply's `usage` field of Chat Completions or Messages, or None if it has no count of the input."""
    return chat_usage({"usage": counts}) or messages_usage(counts)


def messages_usage(counts: Json) -> Usage | None:
    fresh = as_count(counts.get("input_tokens"))  # neither read from the cache nor written to it
    if fresh is None:
        return None
    cached = as_count(counts.get("cache_read_input_tokens"))
    written = as_count(counts.get("cache_creation_input_tokens")) or 0
    output = as_count(counts.get("output_tokens")) or 0
    reasoning = as_count((counts.get("output_tokens_details") or {}).get("thinking_tokens")) or 0
    return Usage(fresh + (cached or 0) + written, output, cached, written, reasoning)


class RunningCounts:
    """The usage fields of a Messages stream, which counts the input at its start and the output at its end."""

    def __init__(self) -> None:
        self._counts: Json = {}

    def update(self, counts: Json) -> Usage | None:
        """Take an event's counts, and return the usage so far. A null or 0, as gateways send, replaces nothing."""
        for name, count in counts.items():
            if count or self._counts.get(name) is None:
                self._counts[name] = count
        return messages_usage(self._counts)


def responses_usage(usage: Json) -> Usage | None:
    prompt = as_count(usage.get("input_tokens"))
    if not prompt:
        return None
    details = usage.get("input_tokens_details") or {}
    cached = as_count(details.get("cached_tokens"))
    written = as_count(details.get("cache_write_tokens")) or 0
    reasoning = as_count((usage.get("output_tokens_details") or {}).get("reasoning_tokens")) or 0
    return Usage(prompt, as_count(usage.get("output_tokens")) or 0, cached, written, reasoning)


def _money(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < _COST_LIMIT else None


def chat_usage(event: Json) -> Usage | None:
    """Return the usage in an event, under whichever names this server uses, or None if it has none."""
    usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or {}
    prompt = as_count(usage.get("prompt_tokens"))
    if not prompt:
        return None
    counts = {**(event.get("timings") or {}), **usage, **(usage.get("prompt_tokens_details") or {})}

    def largest(*names: str) -> int | None:
        values = (as_count(counts.get(name)) for name in names)
        return max((value for value in values if value is not None), default=None)

    cached = largest("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "cache_n")
    written = largest("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens") or 0
    completion = largest("completion_tokens") or 0
    total = largest("total_tokens") or 0
    cache_tokens = (cached or 0) + written
    if cache_tokens > prompt:  # a gateway that passes on Anthropic's way of counting
        prompt += cache_tokens
    output = max(completion, total - prompt)  # Gemini leaves its thinking out of the completion
    reasoning = as_count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or output - completion
    cost = _money(usage.get("cost"))
    if cost is not None and (usage.get("is_byok") or not cost):  # the upstream bills the user's own key
        cost += _money((usage.get("cost_details") or {}).get("upstream_inference_cost")) or 0
    return Usage(prompt, output, cached, written, reasoning, cost)
