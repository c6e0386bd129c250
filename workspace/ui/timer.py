"""A delayed call that can be replaced or cancelled."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Timer:
    """At most one pending call, on the running event loop."""

    def __init__(self) -> None:
        self._handle: asyncio.TimerHandle | None = None

    def start(self, seconds: float, action: Callable[[], object]) -> None:
        """Call `action` after the delay, in place of any pending call."""
        self.cancel()
        self._handle = asyncio.get_running_loop().call_later(seconds, action)

    def cancel(self) -> None:
        if self._handle:
            self._handle.cancel()
