"""Reads messages in the formats of Chat Completions and of Anthropic."""

from __future__ import annotations

import base64
import binascii
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine.wire import Call

_REASONING = ("thinking", "redacted_thinking", "reasoning")
_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass
class Content:
    """What a message or a tool's result holds, whichever format it came in."""

    texts: list[str] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: dict[str, Content] = field(default_factory=dict)  # by the id of the call
    failed: bool = False


class _Function(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] = "{}"


class _Call(msgspec.Struct):
    id: str
    function: _Function


class _Message(msgspec.Struct):
    role: str
    content: str | list[str | dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""
    refusal: str | None = None
    function_call: Any = None
    audio: Any = None


def read_message(given: object) -> tuple[str, Content]:
    """Return a message's role, which is system, user or assistant, and its content. Raise `Problem` if it is unfit.

    A `tool` message reads as a user's message that holds one result, as Anthropic has it.
    """
    try:
        message = msgspec.convert(msgspec.to_builtins(given, enc_hook=_as_plain_data), _Message)
        parts = [message.content] if isinstance(message.content, str) else message.content or []
        content = _read_parts([*parts, *filter(None, [message.refusal])])
    except KeyError as error:
        raise Problem(f"a part lacks {error}") from None
    except (msgspec.ValidationError, binascii.Error, TypeError, AttributeError) as error:
        raise Problem(str(error)) from None
    content.calls += map(_read_call, message.tool_calls or ())
    _check(message, content)
    if message.role == "tool":
        return "user", Content(results={message.tool_call_id: content})
    if message.role == "developer":
        return "system", content
    return message.role, content


def _as_plain_data(value: Any) -> object:
    """Convert a message or a block that a provider's SDK has made as an object."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    raise Problem(f"a {type(value).__name__} is no message or part of one")


def _read_parts(given: Any, failed: bool = False) -> Content:
    """Read Chat Completions' parts, or Anthropic's blocks."""
    content = Content(failed=failed)
    for part in [given] if isinstance(given, str) else given or ():
        _read_part({"type": "text", "text": part} if isinstance(part, str) else part, content)
    if sum(map(len, content.texts)) > MAX_CHARS:
        raise Problem(f"it is over the limit of {MAX_CHARS:,} characters")
    return content


def _read_part(part: Mapping[str, Any], content: Content) -> None:
    kind = part["type"]
    if kind in ("text", "refusal"):
        content.texts.append(msgspec.convert(part[kind], str))
    elif kind == "image":
        content.images.append(_decoded(part["source"].get("data")))
    elif kind == "image_url":
        content.images.append(_decoded(part["image_url"]["url"].partition(";base64,")[2]))
    elif kind == "tool_use":
        content.calls.append(Call(part["id"], part["name"], json.dumps(part["input"], ensure_ascii=False)))
    elif kind == "tool_result":
        content.results[part["tool_use_id"]] = _read_parts(part.get("content"), bool(part.get("is_error")))
    elif kind not in _REASONING:  # reasoning is dropped: it is signed against a prefix that packing changes
        raise Problem(f"a part of type {one_line(str(kind), 30)!r} cannot be taken")


def _decoded(data: str | None) -> bytes:
    if not data:
        raise Problem("an image must come as base64 data, not as a link")
    return base64.b64decode(data)


def _read_call(call: _Call) -> Call:
    arguments = call.function.arguments
    return Call(call.id, call.function.name, arguments if isinstance(arguments, str) else json.dumps(arguments))


def _check(message: _Message, content: Content) -> None:
    """Refuse what has no place to go."""
    ids = [call.id for call in content.calls]
    if message.audio:
        raise Problem("audio cannot be taken")
    if message.function_call:
        raise Problem("function_call cannot be taken; use tool_calls")
    if content.images and message.role not in ("user", "tool"):
        raise Problem("only a user's message or a result can hold an image")
    if content.calls and message.role != "assistant":
        raise Problem("only the assistant can make a call")
    if content.results and message.role != "user":
        raise Problem("only a user's message can hold a tool_result")
    if message.role not in _ROLES:
        raise Problem(f"the role {one_line(message.role, 30)!r} is none of system, developer, user, assistant and tool")
    if not all(ids) or len(set(ids)) < len(ids):
        raise Problem("each call needs an id of its own")
