"""A host's request, and the digests by which the start of a conversation is known again."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.engine.formats import Format, Json, parts_of

_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False)


@dataclass(frozen=True)
class HostRequest:
    """What a host is about to send, as plain data. None of it is ever changed."""

    format: Format
    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    system: Any = None  # Anthropic's field of that name
    model: str = ""

    @cached_property
    def prompt(self) -> list[Json]:
        """The system messages that the list starts with. A host may reword them, and still go on."""
        return list(itertools.takewhile(_is_system, self.messages))

    @cached_property
    def conversation(self) -> Sequence[Json]:
        """The messages after the prompt. A unit's `source` is an index into them."""
        return self.messages[len(self.prompt) :]

    @cached_property
    def last_reply(self) -> int:
        """The index in `conversation` of the model's last message, or -1."""
        indexes = reversed(range(len(self.conversation)))
        return next((index for index in indexes if self.conversation[index].get("role") == "assistant"), -1)

    @property
    def ends_with_reply(self) -> bool:
        """Whether the last message is the start of a reply, which the model is to continue."""
        return self.last_reply == len(self.conversation) - 1

    @cached_property
    def tool_names(self) -> set[str]:
        return set(map(name_of, self.tools))

    def number_of(self, index: int) -> int:
        """Convert an index in `conversation` to one in the host's own list."""
        return index + len(self.prompt)


class Digester:
    """Digests one conversation's requests. A start that the last one had too is not read again: 10 ms at 1 MB."""

    def __init__(self) -> None:
        self._messages: Sequence[Json] = ()
        self._digests = [""]

    def digests(self, request: HostRequest) -> list[str]:
        """Return, for each count of messages from 0 on, a digest of that much of the conversation."""
        messages = request.conversation
        pairs = zip(messages, self._messages, strict=False)
        same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1] or pair[0] == pair[1], pairs))
        digests: list[str] = self._digests[: same + 1] if same else [request.format]
        for index in range(same, len(messages)):
            digests.append(_digest(digests[-1], request, index))
        self._messages = messages
        self._digests = digests
        return digests


def first_digest(request: HostRequest) -> str:
    """Return the digest of the conversation's first message."""
    return _digest(request.format, request, 0)


def _digest(before: str, request: HostRequest, index: int) -> str:
    try:
        text = _CANONICAL.encode(_canonical(request.conversation[index]))
    except (TypeError, AttributeError):
        raise Problem(f"messages[{request.number_of(index)}] is not a message with a role and content.") from None
    return hashlib.sha256(f"{before} {text}".encode()).hexdigest()[:32]


def name_of(tool: Json) -> str:
    """Return the name in a tool's definition."""
    fields = tool.get("function") or tool.get("custom") or tool
    if not isinstance(fields, dict):
        raise Problem(f"A tool's function must be a dict, not a {type(fields).__name__}.")
    return str(fields.get("name", ""))


def _is_system(message: Json) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _canonical(holder: Json) -> Json:
    """Return a message or a part without what a host changes between requests: cache marks, and a string's form."""
    plain = {key: value for key, value in holder.items() if key != "cache_control" and value is not None}
    if isinstance(plain.get("content"), str | list | tuple):
        plain["content"] = [_canonical(part) for part in parts_of(plain["content"])]
    if "tool_calls" in plain:
        plain["tool_calls"] = [_canonical(call) for call in plain["tool_calls"]]
    return plain
