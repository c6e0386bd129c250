"""Does a session's blocking work on a thread, so that the screen and Ctrl-C stay alive."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from paneldeck.panels.sources.waiting import heeding

T = TypeVar("T")
_MOMENT_SECONDS = 0.01


class Worker:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor()  # the loop's own pool would pass a step among its threads, which is slower

    async def do(self, work: Callable[[], T], stop: threading.Event | None = None, quick: bool = False) -> T:
        """When cancelled, it sets `stop` and waits for the work to end, so that nothing runs on unseen.

        Work that is usually `quick`, and needs nothing of the loop, ends sooner if the loop stands by for a moment.
        """
        stop = stop or threading.Event()
        running = self._threads.submit(copy_context().run, heeding, stop, work)
        if quick and _ends_in_a_moment(running):
            await asyncio.sleep(0)  # for the events that it has emitted
        else:
            await _end_of(running, stop)
        if stop.is_set():
            raise asyncio.CancelledError from running.exception()
        return running.result()


def _ends_in_a_moment(running: Future[T]) -> bool:
    with contextlib.suppress(TimeoutError):
        running.exception(_MOMENT_SECONDS)
    return running.done()


async def _end_of(running: Future[T], stop: threading.Event) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    running.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
    while not ended.is_set():
        try:
            await ended.wait()
        except asyncio.CancelledError:
            stop.set()
