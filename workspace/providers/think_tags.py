"""Reasoning that a server has left in the answer, between tags."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.faults import Retryable
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.text_calls import before_calls, outside_fences

# By opening tag.
_CLOSING_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "seed:think")} | {
    "[THINK]": "[/THINK]"
}
_MOST_THOUGHTS = 20
_OPENING = re.compile(rf"^[ \t]*({'|'.join(map(re.escape, _CLOSING_TAGS))})", re.MULTILINE)
_LONE_CLOSING = re.compile(r"""(?<![`'"( ])</think>""", re.MULTILINE)  # the prompt's template opened it


class ThinkTagSplitter:
    """An `on_delta` callback that passes pieces on, as reasoning where they are inside tags that open the answer."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held = ""  # text that may be the start of a tag
        self._closing_tag = ""  # set while inside a pair of tags
        self._answering = False  # the answer has begun, so tags no longer count

    def __call__(self, channel: Literal["text", "reasoning"], text: str) -> None:
        if channel == "reasoning" or self._answering:
            self._on_delta(channel, text)
            return
        rest: str | None = self._held + text
        self._held = ""
        while rest is not None:
            rest = self._read_thought(rest) if self._closing_tag else self._read_opening(rest)

    def _read_thought(self, text: str) -> str | None:
        """Pass on reasoning. Return the text after the closing tag, or None if that has not arrived."""
        thought, closed, rest = text.partition(self._closing_tag)
        if not closed:
            tag_length = len(self._closing_tag)
            self._held = text[-tag_length:]
            self._on_delta("reasoning", text[:-tag_length])
            return None
        self._on_delta("reasoning", thought)
        self._closing_tag = ""
        return rest

    def _read_opening(self, text: str) -> str | None:
        """Return the text after an opening tag. Without one, hold the text or begin the answer, and return None."""
        text = text.lstrip()
        if tag := next(filter(text.startswith, _CLOSING_TAGS), None):
            self._closing_tag = _CLOSING_TAGS[tag]
            return text[len(tag) :]
        if any(tag.startswith(text) for tag in _CLOSING_TAGS):
            self._held = text
        else:
            self._answering = True
            self._on_delta("text", text)
        return None

    def flush(self) -> None:
        """Pass on any text that is still held when the stream ends."""
        if self._held:
            self._on_delta("reasoning" if self._closing_tag else "text", self._held)


def without_thinking(reply: Reply) -> Reply:
    """Move tagged reasoning from a reply's text into its `reasoning`. Return the reply itself if there is none.

    Tags count only at the start of a line and outside code and calls, so that an answer can still mention them.
    """
    text = reply.text
    thoughts: list[str] = []
    answer_parts: list[str] = []
    lone_closing = _find_tag(_LONE_CLOSING, text)
    if lone_closing and "<think>" not in text[: lone_closing.start()] and not reply.reasoning:
        thoughts.append(text[: lone_closing.start()])
        text = text[lone_closing.end() :]
    while len(thoughts) < _MOST_THOUGHTS:
        opening = _find_tag(_OPENING, text)
        if not opening:
            break
        before = text[: opening.start()]
        thought, closed, after = text[opening.end() :].partition(_CLOSING_TAGS[opening[1]])
        if not closed and (answer_parts or before.strip()):  # an unclosed tag counts only before the answer
            break
        if not closed and reply.stop == "end" and not reply.calls:
            raise Retryable("The reply stopped in the middle of its reasoning.")
        if before.strip():
            answer_parts.append(before)
        thoughts.append(thought)
        text = after
    if not thoughts:
        return reply
    reasoning = "\n\n".join(filter(None, map(str.strip, [reply.reasoning, *thoughts])))
    return replace(reply, text="".join([*answer_parts, text.lstrip()]).strip(), reasoning=reasoning)


def _find_tag(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Search the text outside code blocks and before any tool calls."""
    return pattern.search(before_calls(outside_fences(text)))
