"""Reads messages in the formats of Chat Completions and of Anthropic."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import one_line
from paneldeck.workspace.engine.wire import Call

Json = dict[str, Any]
Format = Literal["chat", "anthropic"]

MEDIA = ("image", "image_url", "document", "file", "input_audio")  # the types of part that are attachments
REASONING = ("thinking", "redacted_thinking", "reasoning")
SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")  # where gateways put signed reasoning in a Chat message
_ROLES = ("system", "developer", "user", "assistant", "tool")


@dataclass
class Content:
    """What a message or a tool's result holds, whichever format it came in."""

    texts: list[str] = field(default_factory=list)
    media: list[Json] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: dict[str, Content] = field(default_factory=dict)  # by the id of the call
    failed: bool = False
    reasoning: list[str] = field(default_factory=list)
    signed: bool = False  # its reasoning is bound to everything before it
    unknown: list[tuple[str, object]] = field(default_factory=list)  # all else, each with a name for an error

    @property
    def text(self) -> str:
        return "\n".join(self.texts)


class _Function(msgspec.Struct):
    name: str
    arguments: str | Json = "{}"
    input: str | None = None  # a custom tool's, in place of arguments


class _Call(msgspec.Struct):
    id: str
    function: _Function | None = None
    custom: _Function | None = None


class _ToolUse(msgspec.Struct):
    id: str
    name: str
    input: Any


class _Message(msgspec.Struct):
    role: str
    content: str | list[str | Json] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""
    refusal: str | None = None
    reasoning_content: Any = None
    function_call: Any = None
    audio: Any = None


def as_plain_data(value: object) -> Any:
    """Return a deep copy made of dicts and lists. The objects of a provider's SDK become what it would send."""
    try:
        return msgspec.to_builtins(value, enc_hook=_dumped)
    except (TypeError, RecursionError) as error:
        raise Problem(str(error)) from None


def _dumped(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True, by_alias=True, exclude=getattr(value, "__api_exclude__", None))
    raise Problem(f"a {type(value).__name__} is not a message or a part of one")


def parts_of(content: Any) -> list[Json]:
    """Return a message's or a result's content as a list of parts. A string is one part of text."""
    given = [content] if isinstance(content, str) else content or ()
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in given]


def read_message(plain: Json) -> tuple[str, Content]:
    """Return a message's role and its content. Raise `Problem` if it is unfit.

    A `tool` message reads as a user's message that holds one result, as Anthropic has it. A `developer` message, or
    one of a role that is not known, reads as a `system` message.
    """
    try:
        message = msgspec.convert(plain, _Message)
        content = _read_parts([*parts_of(message.content), *filter(None, [message.refusal])])
    except KeyError as error:
        raise Problem(f"a part lacks {error}") from None
    except (msgspec.ValidationError, TypeError, AttributeError) as error:
        raise Problem(str(error)) from None
    content.calls += map(_read_call, message.tool_calls or ())
    _read_other_fields(message, content)
    content.signed = content.signed or any(map(plain.get, SIGNED_FIELDS))
    _check(message, content)
    if message.role == "tool":
        return "user", Content(results={message.tool_call_id: content})
    return message.role if message.role in ("user", "assistant") else "system", content


def _read_other_fields(message: _Message, content: Content) -> None:
    if isinstance(message.reasoning_content, str):
        content.reasoning.append(message.reasoning_content)
    if message.audio:
        content.unknown.append(("audio", message.audio))
    if message.function_call:
        content.unknown.append(("function_call, the old form of tool_calls,", message.function_call))
    if message.role not in _ROLES:
        content.unknown.append((f"the role {one_line(message.role, 30)!r}", message.role))


def _read_parts(given: Any, failed: bool = False) -> Content:
    """Read Chat Completions' parts, or Anthropic's blocks."""
    content = Content(failed=failed)
    for part in parts_of(given):
        _read_part(part, content)
    if sum(map(len, content.texts)) > MAX_CHARS:
        raise Problem(f"it is over the limit of {MAX_CHARS:,} characters")
    return content


def _read_part(part: Json, content: Content) -> None:
    kind = part["type"]
    if kind in ("text", "refusal"):
        content.texts.append(msgspec.convert(part[kind], str))
    elif kind in MEDIA:
        content.media.append(part)
    elif kind == "tool_use":
        use = msgspec.convert(part, _ToolUse)
        content.calls.append(Call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)))
    elif kind == "tool_result":
        if part["tool_use_id"] in content.results:
            raise Problem(f"the call {one_line(part['tool_use_id'], 40)!r} has two results")
        content.results[part["tool_use_id"]] = _read_parts(part.get("content"), bool(part.get("is_error")))
    elif kind in REASONING:
        content.reasoning.append(str(part.get("thinking") or ""))
        content.signed = content.signed or "signature" in part or "data" in part
    else:
        content.unknown.append((f"a part of type {one_line(str(kind), 30)!r}", part))


def _read_call(call: _Call) -> Call:
    function = call.function or call.custom
    if function is None:
        raise Problem("a call lacks 'function'")
    arguments = function.arguments if function.input is None else function.input
    return Call(call.id, function.name, arguments if isinstance(arguments, str) else json.dumps(arguments))


def _check(message: _Message, content: Content) -> None:
    """Refuse what no provider takes."""
    ids = [call.id for call in content.calls]
    if content.media and message.role not in ("user", "tool"):
        raise Problem("only a user's message or a result can hold an image")
    if content.calls and message.role != "assistant":
        raise Problem("only the assistant can make a call")
    if content.results and message.role != "user":
        raise Problem("only a user's message can hold a tool_result")
    if not all(ids) or len(set(ids)) < len(ids):
        raise Problem("each call needs an id of its own")
