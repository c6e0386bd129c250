"""Waits for a read that cannot be interrupted, in a way that can."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from paneldeck.panels.errors import Problem

T = TypeVar("T")


def unless_stopped(read: Callable[[], T], stop: threading.Event) -> T:
    """Once `stop` is set the read is left to end by itself, so it must change nothing and have a time limit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(read())
        except Exception as error:  # raised again in the thread that waits
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([result], 0.02).done:
        if stop.is_set():
            raise Problem("Interrupted before the answer came.")
    return result.result()
