"""Reads a response's body, whole or as events, however loosely the server frames it."""

from __future__ import annotations

import codecs
import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any

from paneldeck.workspace.providers.faults import Fault, Retryable
from paneldeck.workspace.providers.transport import Json

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES, _MOST_DATA_LINES = 100_000_000, 1_000
_LENIENT = json.JSONDecoder(strict=False)


async def body_of(response: httpx2.Response) -> Any:
    """Its JSON, or else its text."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        _check_size(len(data))
    return _json_or_text(data)


def _check_size(unpacked: int) -> None:
    if unpacked > MAX_REPLY_BYTES:
        raise Fault(f"The reply went past the limit of {MAX_REPLY_BYTES:,} bytes, and was stopped.")


async def _lines_of(response: httpx2.Response) -> AsyncIterator[bytes]:
    """Blank ones are left out: servers do not all put them where the standard does."""
    pieces, size = list[bytes](), 0
    async for chunk in response.aiter_bytes():
        _check_size(size := size + len(chunk))
        for piece in chunk.splitlines(keepends=True):
            pieces.append(piece)
            if piece.endswith((b"\n", b"\r")):
                line, pieces = b"".join(pieces), []
                if line := line.strip():
                    yield line
    yield b"".join(pieces).strip()


async def events_of(response: httpx2.Response) -> AsyncGenerator[Json | str | None]:
    """None stands for the server's word that the reply is whole, and a text for data that is no event. A reply that
    is not streamed is one event.

    A reader that keeps to the standard would drop the errors that servers write into a stream outside `data:`, and
    would go by a content type that they often get wrong.
    """
    name, data, loose, streamed = b"", list[bytes](), list[bytes](), False
    async for line in _lines_of(response):
        field, _, value = map(bytes.strip, line.removeprefix(codecs.BOM_UTF8).partition(b":"))
        if field == b"event":
            name = value
        elif field == b"error" or (field, name) == (b"data", b"error"):
            yield {"error": _json_or_text(value) or "no reason given"}
        elif field == b"data" and value == b"[DONE]":
            yield {"error": _json_or_text(b"\n".join(data or loose))} if data or loose else None
        elif field == b"data" and name not in (b"ping", b"keepalive") and (data or value.startswith((b"{", b"["))):
            streamed, data = True, [*data, value]
            if value.endswith((b"}", b"]")) and not isinstance(event := _json_or_text(b"\n".join(data)), str):
                name, data = b"", []
                yield event
            elif len(data) > _MOST_DATA_LINES:
                raise ValueError("no JSON")
        elif field == b"data":
            if value and name not in (b"ping", b"keepalive"):
                yield value.decode(errors="replace")
            name = b""
        elif field not in (b"", b"id", b"retry"):
            loose.append(line)
    if loose or data:
        whole = _json_or_text(b"\n".join(data or loose))
        if data:
            raise Retryable("The reply stopped in the middle of an event.")
        if isinstance(whole, str) and not streamed:
            raise ValueError("no JSON")
        yield {"error": whole} if streamed else whole
        yield None


def _json_or_text(data: bytes | bytearray) -> Any:
    text = data.decode(errors="replace")
    try:
        return _LENIENT.decode(text)
    except (ValueError, RecursionError):
        return text
