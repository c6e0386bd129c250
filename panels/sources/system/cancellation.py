"""Waits on a worker thread, in a way that an interrupt can end."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from typing import TypeVar

from paneldeck.panels.base.errors import Problem

T = TypeVar("T")
_STOP = ContextVar[threading.Event]("stop")


class Interrupted(Problem):
    def __init__(self) -> None:
        super().__init__("Interrupted before the answer came.")


def run_cancellable(stop: threading.Event, work: Callable[[], T]) -> T:
    """Runs `work` so that every wait inside it, however deep, ends when `stop` is set."""
    token = _STOP.set(stop)
    try:
        return work()
    finally:
        _STOP.reset(token)


def stop_signal() -> threading.Event:
    """The event that interrupts the work in hand."""
    return _STOP.get(None) or threading.Event()


def ends_before(future: Future[T], stop: threading.Event) -> bool:
    """Waits until the future is done or cancelled, or else until `stop` is set."""
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    while not ended.wait(0.02):
        if stop.is_set():
            return False
    return True


def in_background(work: Callable[[], T], stop: threading.Event) -> Future[T]:
    """Starts `work` on a thread that cannot hold up the exit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(run_cancellable(stop, work))
        except Exception as error:  # raised again in the thread that waits
            result.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return result


def unless_stopped(read: Callable[[], T], stop: threading.Event) -> T:
    """Waits for a read that may not heed `stop`. It is then left to end by itself, so it must change nothing."""
    if not ends_before(result := in_background(read, stop), stop):
        raise Interrupted
    return result.result()
