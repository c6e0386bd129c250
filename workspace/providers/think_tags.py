"""Reasoning that a server has left in the answer, between tags."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from paneldeck.workspace.engine.wire import Reply
from paneldeck.workspace.providers.faults import Retryable
from paneldeck.workspace.providers.model import OnDelta
from paneldeck.workspace.providers.text_calls import before_calls, outside_fences

_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "seed:think")} | {"[THINK]": "[/THINK]"}
_MOST_THOUGHTS = 20
_OPENING = re.compile(rf"^[ \t]*({'|'.join(map(re.escape, _TAGS))})", re.MULTILINE)
_LONE_CLOSING = re.compile(r"""(?<![`'"( ])</think>""", re.MULTILINE)  # the prompt's template opened it


class Sorter:
    """Passes a stream's pieces on, with those inside an opening pair of tags as reasoning."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held, self._closing, self._answering = "", "", False

    def __call__(self, channel: Literal["text", "reasoning"], text: str) -> None:
        if channel == "reasoning" or self._answering:
            return self._on_delta(channel, text)
        text, self._held = self._held + text, ""
        if self._closing:
            thought, closed, rest = text.partition(self._closing)
            if not closed:
                thought, self._held = text[: -len(self._closing)], text[-len(self._closing) :]
            self._on_delta("reasoning", thought)
            self._closing = "" if closed else self._closing
            return self("text", rest) if closed else None
        text = text.lstrip()
        if tag := next(filter(text.startswith, _TAGS), None):
            self._closing = _TAGS[tag]
            return self("text", text[len(tag) :])
        if any(tag.startswith(text) for tag in _TAGS):
            self._held = text
            return None
        self._answering = True
        return self._on_delta("text", text)

    def flush(self) -> None:
        if self._held:
            self._on_delta("reasoning" if self._closing else "text", self._held)


def without_thinking(reply: Reply) -> Reply:
    """Tags count at the start of a line and outside code and calls, so an answer can still speak of them."""
    text, thoughts, said = reply.text, list[str](), list[str]()
    prose = outside_fences(text)
    if (
        (lone := _LONE_CLOSING.search(before_calls(prose)))
        and "<think>" not in text[: lone.start()]
        and not reply.reasoning
    ):
        thoughts, text = [text[: lone.start()]], text[lone.end() :]
        prose = outside_fences(text)
    while len(thoughts) < _MOST_THOUGHTS and (opening := _OPENING.search(before_calls(prose))):
        first = not (said or text[: opening.start()].strip())
        thought, closed, _ = text[opening.end() :].partition(_TAGS[opening[1]])
        if not (first or closed):
            break
        if not closed and reply.stop == "end" and not reply.calls:
            raise Retryable("The reply stopped in the middle of its reasoning.")
        said += filter(str.strip, [text[: opening.start()]])
        thoughts.append(thought)
        text = text[opening.end() + len(thought) + len(closed) :]
        prose = outside_fences(text)
    if not thoughts:
        return reply
    reasoning = "\n\n".join(filter(None, map(str.strip, [reply.reasoning, *thoughts])))
    return replace(reply, text="".join([*said, text.lstrip()]).strip(), reasoning=reasoning)
