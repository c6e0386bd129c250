"""Feeds a response to a reader as it streams in, within limits on its silence and its length."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from paneldeck.workspace.providers.faults import ProviderError, Reported, Retryable
from paneldeck.workspace.providers.model import MAX_REPLY_CHARS, OnDelta
from paneldeck.workspace.providers.reading import Reader
from paneldeck.workspace.providers.streams import Mark, StreamItem, body_of, events_of

if TYPE_CHECKING:
    from httpx2 import Response

_DRAINING_SECONDS = 1  # how long a stream is still read after its reply is complete
_TIMER_SLACK = 1.01  # the silence timer runs a little long, so that few events need to reset it


async def receive(
    sending: contextlib.AbstractAsyncContextManager[Response],
    reader: Reader,
    seconds: float,
    error_for: Callable[[object, Response], ProviderError],
) -> None:
    """Send a request and feed its events to the reader. Raise `TimeoutError` after `seconds` of silence.

    `error_for` classifies an error's body. Once the reply is complete, a silent or broken connection is no error.
    """
    try:
        async with (
            asyncio.timeout(seconds) as silence,
            sending as response,
            contextlib.aclosing(events_of(response)) as events,
        ):
            if not response.is_success:
                raise error_for(await body_of(response), response)
            async for event in events:
                progressed = _feed(reader, event)
                _move_deadline(silence, seconds, progressed, reader.done)
    except Reported as error:
        raise error_for(error.args[0], response) from None
    except (TimeoutError, Retryable):
        if not reader.done:
            raise


def with_length_limit(on_delta: OnDelta) -> OnDelta:
    """Wrap a callback so that it skips empty pieces, and raises `ProviderError` once the reply is too long."""
    length = 0

    def forward(channel: Literal["text", "reasoning"], text: str) -> None:
        nonlocal length
        length += len(text)
        if length > MAX_REPLY_CHARS:
            raise ProviderError(f"The reply went past the limit of {MAX_REPLY_CHARS:,} characters, and was stopped.")
        if text:
            on_delta(channel, text)

    return forward


def _feed(reader: Reader, event: StreamItem) -> bool:
    """Pass one item from `events_of` to the reader, and return whether it advanced the reply."""
    if event is Mark.DONE:
        reader.done = True
    elif isinstance(event, str):
        reader.add_stray_data(event)
    elif event.get("error") or "error" in (event.get("type"), event.get("object")):
        raise Reported(event)
    elif not reader.done and reader.add(event):
        reader.begun = True
        reader.stray_message = ""
        return True
    return False


def _move_deadline(silence: asyncio.Timeout, seconds: float, progressed: bool, done: bool) -> None:
    """Postpone the timeout when the reply has progressed, and bring it close once the reply is done."""
    now = asyncio.get_running_loop().time()
    if progressed and (silence.when() or 0) < now + seconds:
        silence.reschedule(now + seconds * _TIMER_SLACK)
    if done:  # the rest is read only so that the connection can be used again
        silence.reschedule(min(silence.when() or 0, now + _DRAINING_SECONDS))
