"""Reads the usage in a reply, on the side, while its bytes go to the agent."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import httpx2

from paneldeck.workspace.engine.formats import Json
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.providers.faults import ProviderError
from paneldeck.workspace.providers.reading import MALFORMED
from paneldeck.workspace.providers.streams import Mark, events_of
from paneldeck.workspace.providers.usage import RunningCounts, chat_usage


class UsageReader:
    """The usage of one reply so far, which is paid for even if the reply breaks off."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._counts = RunningCounts()

    async def read(self, headers: httpx2.Headers, chunks: AsyncIterator[bytes]) -> None:
        """Take a reply's raw chunks up to its last event, or until they make no sense. The rest are left unread.

        Nothing is awaited after the chunk that completes the reply, so the caller acts before the agent can.
        """
        copy = httpx2.Response(200, headers=headers, content=_up_to_length(chunks, headers.get("content-length")))
        with contextlib.suppress(ProviderError, httpx2.DecodingError, *MALFORMED):
            async with contextlib.aclosing(events_of(copy)) as events:
                async for event in events:
                    if isinstance(event, dict):
                        self._add(event)
                    if event is Mark.DONE or (isinstance(event, dict) and event.get("type") == "message_stop"):
                        return

    def _add(self, event: Json) -> None:
        counts = (event.get("message") or event).get("usage") or {}
        self.usage = chat_usage(event) or self._counts.update(counts) or self.usage


async def _up_to_length(chunks: AsyncIterator[bytes], length: str | None) -> AsyncIterator[bytes]:
    """Yield the chunks, and stop at the declared length, where the agent stops too."""
    size = 0
    async for chunk in chunks:
        yield chunk
        size += len(chunk)
        if str(size) == length:
            return
