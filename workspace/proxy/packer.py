"""Calls `Conversations` off the event loop, and turns each of its failures into a note."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from paneldeck.workspace.engine.formats import Format, Json
from paneldeck.workspace.engine.prices import Usage
from paneldeck.workspace.proxy import bodies
from paneldeck.workspace.proxy.conversations import Conversations, PackedRequest
from paneldeck.workspace.proxy.report import Report, describe

T = TypeVar("T")


@dataclass(frozen=True)
class PackedBody:
    request: PackedRequest
    data: bytes  # the agent's own bytes, if packing changed nothing


class Packer:
    """One thread that takes calls in order, so a reply is always recorded before the next request is packed."""

    def __init__(self, open_conversations: Callable[[], Conversations], report: Report) -> None:
        self._report = report
        self._thread = ThreadPoolExecutor(1, "packer")
        self._conversations: Conversations | None = None
        self._thread.submit(self._open, open_conversations)
        self._submit("The project could not be searched for secrets", lambda each: each.warm_up())

    def withhold(self, key: str) -> None:
        self._submit("A key could not be masked", lambda each: each.withhold(key))

    async def pack(self, format: Format, body: Json, data: bytes, upstream: str) -> PackedBody | None:
        """Return what to send for a body, which came as `data`. Return None if it is not packed."""

        def pack(conversations: Conversations) -> PackedBody | None:
            request = conversations.pack(format, body, upstream)
            if request is None:
                return None
            return PackedBody(request, data if request.body == body else bodies.serialize(request.body))

        return await asyncio.wrap_future(self._submit("Packing failed, so the original request was sent", pack))

    def record(self, packed: PackedBody, usage: Usage | None) -> None:
        self._submit("A reply's usage could not be recorded", lambda each: each.record(packed.request, usage))

    def refused(self, packed: PackedBody) -> None:
        self._submit("A refusal could not be recorded", lambda each: each.refused(packed.request))

    def close(self) -> list[str]:
        """Finish the calls that wait, and return the lines that say what was saved or lost."""
        summary = self._submit("The saving could not be added up", lambda each: each.summary())
        self._submit("A journal could not be closed", lambda each: each.close())
        self._thread.shutdown()
        return summary.result() or []

    def _open(self, open_conversations: Callable[[], Conversations]) -> None:
        try:
            self._conversations = open_conversations()
        except Exception as error:
            self._report.note(f"Nothing was packed, and every request was passed through: {describe(error)}")

    def _submit(self, failure: str, call: Callable[[Conversations], T]) -> Future[T | None]:
        """Queue a call. Its result is None if there are no conversations, or if it raises, which is noted."""

        def guarded() -> T | None:
            try:
                return call(self._conversations) if self._conversations else None
            except Exception as error:
                self._report.note(f"{failure}: {describe(error)}")
                return None

        return self._thread.submit(guarded)
