"""`paneldeck -p`: one task, with the answer or the events on stdout, and anything else on stderr."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import selectors
import signal
import stat
import sys
from collections import deque
from collections.abc import Callable
from typing import TextIO

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.paste import MAX_CHARS
from paneldeck.panels.base.text import plain_json, visible
from paneldeck.panels.sources.files.encodings import decode
from paneldeck.workspace.agent import loop, startup
from paneldeck.workspace.agent.attachments import Prompt
from paneldeck.workspace.cli.usage import DONE, FAILED, INTERRUPTED, LIMIT, WrongUsage, complain
from paneldeck.workspace.events import Done, Event, Failed, FromChild, Notice, Retrying
from paneldeck.workspace.front_end import FrontEnd, SubscriberFailed
from paneldeck.workspace.session import Session

_CODES = {"done": DONE, "failed": FAILED, "limit": LIMIT}
_PIPE_SECONDS = 5
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class _AsJson(FrontEnd):
    """`done` is held back until the session has closed, so that it is the last event."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._done: Done | None = None

    def take(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event
            if event.refused:
                complain(event.refusal)
            return
        self._write(event)
        if isinstance(event, Failed):
            complain(event.message)

    def _write(self, event: Event) -> None:
        fields = {name: plain_json(value) for name, value in event.as_dict().items()}
        print(json.dumps(fields), file=self._stream, flush=True)

    def finish(self) -> None:
        if self._done:
            self._write(self._done)


class _AsText(FrontEnd):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def take(self, event: Event) -> None:
        if isinstance(event, Notice | Failed):
            complain(event.text if isinstance(event, Notice) else event.message)
        elif isinstance(event, FromChild):
            if isinstance(own := event.event, Notice) or (isinstance(own, Done) and own.reason):
                complain(f"{event.label}: {own.text if isinstance(own, Notice) else own.reason}")
        elif isinstance(event, Retrying):
            complain(f"{event.reason} Trying again in {event.seconds:.0f} s.")
        elif isinstance(event, Done):
            if event.answer:
                print(visible(event.answer), file=self._stream)
            if event.status == "limit":
                complain(event.reason)


async def _task(session: Session, text: Prompt, deck: str | None) -> str:
    """Loads the deck, and expands a command."""
    if deck is None and not text.lstrip().startswith("/"):
        return text
    from paneldeck.workspace.agent import own_commands, saved_decks

    if deck is not None:
        await session.models.ready()
        session.models.configure()
        for fault in (await saved_decks.load(session, deck))[1]:
            session.events.notice(fault)
    task = await own_commands.as_task(session, text)
    message = task if isinstance(task, Prompt) else Prompt(task)
    message.piped = text.piped.strip()
    return message


async def _run(open_session: Callable[[FrontEnd], Session], text: Prompt, front: FrontEnd, deck: str | None) -> int:
    task, closing = asyncio.current_task(), False
    assert task
    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, lambda: closing or task.cancel())
    try:
        session = open_session(front)
    except Problem as problem:
        front.take(Failed(str(problem)))
        return FAILED
    try:
        startup.start(session)
        done = await loop.run(session, deque([await _task(session, text, deck)]), patient=True)
        session.events.check()
        return _CODES[done.status]
    except SubscriberFailed as failure:  # stdout has closed, or is full
        raise failure.error from None
    except Problem as problem:
        session.events.emit(Failed(session.world.secrets.mask(str(problem))))
        return FAILED
    except asyncio.CancelledError:
        return INTERRUPTED
    finally:
        closing = True  # a further signal, even one that is queued already, must not leave processes behind
        await session.close()


def _piped() -> str:
    return decode(sys.stdin.buffer.read(MAX_CHARS * 4 + 4), "The text on stdin").text


def _waiting_input() -> str | None:
    """What is on stdin beside the task. None if it is a pipe that has closed with nothing in it."""
    if not sys.stdin or sys.stdin.isatty():
        return ""
    with selectors.SelectSelector() as stdin:  # the only kind that takes files and devices on every system
        stdin.register(sys.stdin, selectors.EVENT_READ)
        if not stdin.select(_PIPE_SECONDS):  # a caller may hold it open and never send anything
            remedy = "With -p - it waits as long as it takes, and with < /dev/null not at all"
            complain(f"Nothing came on stdin within {_PIPE_SECONDS} s, so the task runs without it. {remedy}.")
            return ""
    text = _piped()
    return text if text.strip() else None if stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode) else ""


def main(open_session: Callable[[FrontEnd], Session], prompt: str, as_json: bool, deck: str | None = None) -> int:
    typed, more = ([], _piped()) if prompt == "-" else ([prompt], _waiting_input())
    task = Prompt("\n\n".join([*typed, more] if more else typed).rstrip("\r\n"))
    task.piped = (more or "").rstrip("\r\n")
    code = _run_task(open_session, task, as_json, deck)
    if more is None and code != FAILED:  # last, where it is read with the answer; a failure keeps to its one line
        complain("Nothing came on stdin, so the task ran without it.")
    return code


def _run_task(open_session: Callable[[FrontEnd], Session], prompt: Prompt, as_json: bool, deck: str | None) -> int:
    if not prompt.strip():
        raise WrongUsage("The task is empty.")
    if not as_json:
        answering = _AsText(sys.stdout)
        with contextlib.redirect_stdout(sys.stderr):  # what a package prints is not the answer
            return asyncio.run(_run(open_session, prompt, answering, deck))
    with open(os.dup(1), "w", encoding="ascii") as events:
        os.dup2(2, 1)  # whatever a library prints, from Python or from C, goes to stderr
        front = _AsJson(events)
        try:
            return asyncio.run(_run(open_session, prompt, front, deck))
        finally:
            front.finish()
