"""Reads a response's body, whole or as events, however loosely the server frames it."""

from __future__ import annotations

import codecs
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.providers.faults import ProviderError, Retryable

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 100_000_000  # after decompression
_MOST_DATA_LINES = 1_000  # in one event
_KEEP_ALIVE_EVENTS = (b"ping", b"keepalive")
_LENIENT = json.JSONDecoder(strict=False)


class Mark(Enum):
    DONE = auto()  # the server has declared the reply complete


StreamItem = Json | str | Mark  # an event, data that is not an event, or the end


async def body_of(response: httpx2.Response) -> Any:
    """Read a whole body, and return it as parsed JSON, or as text if it is not JSON."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        _check_size(len(data))
    return _json_or_text(data)


def _check_size(unpacked: int) -> None:
    if unpacked > MAX_REPLY_BYTES:
        raise ProviderError(f"The reply went past the limit of {MAX_REPLY_BYTES:,} bytes, and was stopped.")


async def _lines_of(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Yield a body's lines, stripped. Blank ones are skipped: not all servers put them where the standard does."""
    pieces: list[bytes] = []
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        _check_size(size)
        for piece in chunk.splitlines(keepends=True):
            pieces.append(piece)
            if piece.endswith((b"\n", b"\r")):
                line = b"".join(pieces).strip()
                pieces = []
                if line:
                    yield line
    yield b"".join(pieces).strip()


async def events_of(response: httpx2.Response) -> AsyncGenerator[StreamItem]:
    """Yield a response's server-sent events. A reply that is not streamed is one event.

    A parser that kept to the standard would drop the errors that servers write into a stream outside `data:`, and
    would rely on a content type that they often get wrong.
    """
    parser = _EventParser()
    async for line in _lines_of(response):
        for event in parser.feed(line):
            yield event
    for event in parser.finish():
        yield event


class _EventParser:
    """Turns lines into the items that `events_of` yields."""

    def __init__(self) -> None:
        self._event_name = b""
        self._data_lines: list[bytes] = []  # of an event whose JSON is not yet complete
        self._loose_lines: list[bytes] = []  # outside the standard: an error, or a reply that is not streamed
        self._streamed = False

    def feed(self, line: bytes) -> Iterator[StreamItem]:
        field, _, value = map(bytes.strip, line.removeprefix(codecs.BOM_UTF8).partition(b":"))
        if field == b"event":
            self._event_name = value
        elif field == b"error" or (field == b"data" and self._event_name == b"error"):
            yield {"error": _json_or_text(value) or "no reason given"}
        elif field == b"data":
            yield from self._feed_data(value)
        elif field not in (b"", b"id", b"retry"):
            self._loose_lines.append(line)

    def _feed_data(self, value: bytes) -> Iterator[StreamItem]:
        if value == b"[DONE]":
            leftover = self._data_lines or self._loose_lines
            if leftover:
                yield {"error": _json_or_text(b"\n".join(leftover))}
            else:
                yield Mark.DONE
        elif self._event_name in _KEEP_ALIVE_EVENTS:
            self._event_name = b""
        elif self._data_lines or value.startswith((b"{", b"[")):
            yield from self._feed_json(value)
        else:
            self._event_name = b""
            if value:
                yield value.decode(errors="replace")

    def _feed_json(self, value: bytes) -> Iterator[Json]:
        """Add a line to the current event, and yield the event if its JSON is then complete."""
        self._streamed = True
        self._data_lines.append(value)
        if value.endswith((b"}", b"]")):
            event = _json_or_text(b"\n".join(self._data_lines))
            if not isinstance(event, str):
                self._event_name = b""
                self._data_lines = []
                yield event
                return
        if len(self._data_lines) > _MOST_DATA_LINES:
            raise ValueError("no JSON")

    def finish(self) -> Iterator[StreamItem]:
        """Yield what is left when the body ends: an error after a stream, or a reply that was not streamed."""
        if self._data_lines:
            raise Retryable("The reply stopped in the middle of an event.")
        if not self._loose_lines:
            return
        body = _json_or_text(b"\n".join(self._loose_lines))
        if self._streamed:
            yield {"error": body}
        elif isinstance(body, str):
            raise ValueError("no JSON")
        else:
            yield body
        yield Mark.DONE


def _json_or_text(data: bytes | bytearray) -> Any:
    text = data.decode(errors="replace")
    try:
        return _LENIENT.decode(text)
    except (ValueError, RecursionError):
        return text
