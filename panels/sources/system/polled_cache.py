"""Slow questions that are asked again from time to time, in the background, so that a refresh never waits."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.sources.system.cancellation import in_background


@dataclass
class _Entry:
    answer: str | Problem | None = None
    answered_at: float = -math.inf
    pending: Future[bool] | None = None  # while the question is being asked
    stop: threading.Event = field(default_factory=threading.Event)


class PolledCache:
    """The latest answer to each question. An answer is due to be renewed after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}

    def note(self, question: str, answer: str) -> None:
        """Store an answer that the caller has just obtained itself, and stop any request for it that is under way."""
        with self._lock:
            if earlier := self._entries.get(question):
                earlier.stop.set()
            self._entries[question] = _Entry(answer, time.monotonic())

    def renew(self, question: str, ask: Callable[[], str]) -> Future[bool] | None:
        """Ask again in the background, if that is due.

        Return the request that is under way, if any. Its result tells whether its answer was kept.
        """
        with self._lock:
            entry = self._entries.setdefault(question, _Entry())
            if entry.pending is None and time.monotonic() - entry.answered_at >= self._seconds:
                entry.pending = in_background(lambda: self._ask_and_store(entry, ask), entry.stop)
            return entry.pending

    def _ask_and_store(self, entry: _Entry, ask: Callable[[], str]) -> bool:
        answer: str | Problem
        try:
            answer = ask()
        except (Problem, OSError) as problem:
            answer = Problem(str(problem))
        with self._lock:
            entry.answer = answer
            entry.answered_at = time.monotonic()
            entry.pending = None
        return not entry.stop.is_set()

    def latest(self, question: str, ask: Callable[[], str]) -> str | Problem | None:
        """Return the last answer, if any, and renew it without waiting for the next."""
        self.renew(question, ask)
        with self._lock:
            return self._entries.get(question, _Entry()).answer

    def forget(self) -> list[Future[bool]]:
        """Drop every answer and stop every request that is under way. Return those, which end within moments."""
        with self._lock:
            dropped = self._entries.values()
            self._entries = {}
            for entry in dropped:
                entry.stop.set()
            return [entry.pending for entry in dropped if entry.pending]
