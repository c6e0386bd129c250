"""Waits on a worker thread, in a way that an interrupt can end."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from paneldeck.panels.errors import Problem

T = TypeVar("T")


def ends_before(future: Future[T], stop: threading.Event) -> bool:
    """Waits until the future is done or cancelled, or else until `stop` is set."""
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    while not ended.wait(0.02):
        if stop.is_set():
            return False
    return True


def unless_stopped(read: Callable[[], T], stop: threading.Event) -> T:
    """Once `stop` is set the read is left to end by itself, so it must change nothing and have a time limit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(read())
        except Exception as error:  # raised again in the thread that waits
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not ends_before(result, stop):
        raise Problem("Interrupted before the answer came.")
    return result.result()
