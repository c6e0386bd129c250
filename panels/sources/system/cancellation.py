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
_POLL_SECONDS = 0.02


class Interrupted(Problem):
    def __init__(self) -> None:
        super().__init__("Interrupted before the answer came.")


def run_cancellable(stop: threading.Event, work: Callable[[], T]) -> T:
    """Run `work` so that every wait inside it, however deep, ends when `stop` is set."""
    token = _STOP.set(stop)
    try:
        return work()
    finally:
        _STOP.reset(token)


def stop_signal() -> threading.Event:
    """Return the event that interrupts the current work. Outside `run_cancellable`, it is one that nothing sets."""
    return _STOP.get(None) or threading.Event()


def ends_before(future: Future[T], stop: threading.Event) -> bool:
    """Wait for the future. Return True once it is done or cancelled, or False if `stop` is set first."""
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    while not ended.wait(_POLL_SECONDS):
        if stop.is_set():
            return False
    return True


def in_background(work: Callable[[], T], stop: threading.Event) -> Future[T]:
    """Start `work` on a thread that cannot hold up the exit."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(run_cancellable(stop, work))
        except Exception as error:  # raised again in the thread that waits
            result.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return result


def unless_stopped(read: Callable[[], T], stop: threading.Event) -> T:
    """Return the result of a read that may not heed `stop`, or raise `Interrupted` once `stop` is set.

    An interrupted read is left to end by itself, so it must change nothing.
    """
    result = in_background(read, stop)
    if not ends_before(result, stop):
        raise Interrupted
    return result.result()
