"""Lets sub-agents that work side by side share the files. They write in turns, and each edit is recorded."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paneldeck.panels.sources.system.cancellation import Interrupted, stop_signal


@dataclass(frozen=True)
class Write:
    """One edit of a file by a sub-agent."""

    agent: str
    path: Path
    before: bytes
    after: bytes


class WriteLock:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.writes: list[Write] = []  # by the sub-agents of the current reply

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the lock during an edit, or a command that may write. Undo could not tell two at once apart."""
        while not self._lock.acquire(timeout=0.02):
            if stop_signal().is_set():
                raise Interrupted
        try:
            yield
        finally:
            self._lock.release()
