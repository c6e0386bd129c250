"""Does blocking work on a thread, so that the screen and Ctrl-C stay alive."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from paneldeck.panels.sources.system.cancellation import run_cancellable

T = TypeVar("T")
# A tool may wait here for the user, so it must not use up the event loop's own small pool.
_THREADS = ThreadPoolExecutor(max_workers=1_000)


async def in_thread(work: Callable[[], T], stop: threading.Event | None = None) -> T:
    """Run the work on a thread. If cancelled, set `stop` and wait for the work to end, so that none runs on unseen."""
    stop = stop or threading.Event()
    running = _THREADS.submit(copy_context().run, run_cancellable, stop, work)
    await _wait_for_end(running, stop)
    if stop.is_set():
        raise asyncio.CancelledError from running.exception()
    return running.result()


async def _wait_for_end(running: Future[T], stop: threading.Event) -> None:
    """Wait until the work has ended. A cancellation sets `stop`, and the wait goes on."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    running.add_done_callback(lambda _: loop.call_soon_threadsafe(ended.set))
    while not ended.is_set():
        try:
            await ended.wait()
        except asyncio.CancelledError:
            stop.set()
