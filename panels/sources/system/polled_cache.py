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
class _Enquiry:
    answer: str | Problem | None = None
    answered: float = -math.inf
    asking: Future[bool] | None = None
    stop: threading.Event = field(default_factory=threading.Event)


class PolledCache:
    def __init__(self, seconds: float) -> None:
        """An answer holds for `seconds`."""
        self._seconds, self._lock = seconds, threading.Lock()
        self._all: dict[str, _Enquiry] = {}

    def note(self, question: str, answer: str) -> None:
        """Keeps an answer that was just had by asking directly."""
        with self._lock:
            self._all.get(question, _Enquiry()).stop.set()
            self._all[question] = _Enquiry(answer, time.monotonic())

    def renew(self, question: str, ask: Callable[[], str]) -> Future[bool] | None:
        """Asks again if that is due. The future of a question under way tells whether its answer was kept."""
        with self._lock:
            enquiry = self._all.setdefault(question, _Enquiry())
            if enquiry.asking is None and time.monotonic() - enquiry.answered >= self._seconds:
                enquiry.asking = in_background(lambda: self._answer(enquiry, ask), enquiry.stop)
            return enquiry.asking

    def _answer(self, enquiry: _Enquiry, ask: Callable[[], str]) -> bool:
        answer: str | Problem
        try:
            answer = ask()
        except (Problem, OSError) as problem:
            answer = Problem(str(problem))
        with self._lock:
            enquiry.answer, enquiry.answered, enquiry.asking = answer, time.monotonic(), None
        return not enquiry.stop.is_set()

    def latest(self, question: str, ask: Callable[[], str]) -> str | Problem | None:
        """Renews the question, and gives the last answer without waiting for the next."""
        self.renew(question, ask)
        with self._lock:
            return self._all.get(question, _Enquiry()).answer

    def forget(self) -> list[Future[bool]]:
        """Drops every answer and stops every question under way. Gives those, which end within moments."""
        with self._lock:
            dropped, self._all = self._all.values(), {}
            for enquiry in dropped:
                enquiry.stop.set()
            return [enquiry.asking for enquiry in dropped if enquiry.asking]
