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
from paneldeck.workspace.cli.usage import DONE, FAILED, INTERRUPTED, LIMIT, WrongUsage, print_error
from paneldeck.workspace.events import Done, Event, Failed, FromChild, Notice, Retrying
from paneldeck.workspace.front_end import FrontEnd, SubscriberFailed
from paneldeck.workspace.session import Session

_EXIT_CODES = {"done": DONE, "failed": FAILED, "limit": LIMIT}
_PIPE_SECONDS = 5  # how long to wait for stdin when the task is on the command line
_MAX_STDIN_BYTES = (MAX_CHARS + 1) * 4  # one character over the limit, at four bytes each
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class _JsonOutput(FrontEnd):
    """The front end that prints one JSON event a line. It holds `done` back until `finish`, so that it comes last."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._done: Done | None = None

    def take(self, event: Event) -> None:
        if isinstance(event, Done):
            self._done = event
            if event.refused:
                print_error(event.refusal)
            return
        self._write(event)
        if isinstance(event, Failed):
            print_error(event.message)

    def _write(self, event: Event) -> None:
        fields = {name: plain_json(value) for name, value in event.as_dict().items()}
        print(json.dumps(fields), file=self._stream, flush=True)

    def finish(self) -> None:
        if self._done:
            self._write(self._done)


class _TextOutput(FrontEnd):
    """The front end that prints the answer to the stream, and notices and errors to stderr."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def take(self, event: Event) -> None:
        match event:
            case Notice(text) | Failed(text):
                print_error(text)
            case FromChild(event=Notice(text)):
                print_error(f"{event.label}: {text}")
            case FromChild(event=Done(reason=reason)) if reason:
                print_error(f"{event.label}: {reason}")
            case Retrying():
                print_error(f"{event.reason} Trying again in {event.seconds:.0f} s.")
            case Done():
                if event.answer:
                    print(visible(event.answer), file=self._stream)
                if event.status == "limit":
                    print_error(event.reason)


async def _prepare_task(session: Session, text: Prompt, deck: str | None) -> str:
    """Load the saved deck, if one is named, and return the task with any /command in it expanded."""
    if deck is None and not text.lstrip().startswith("/"):
        return text
    from paneldeck.workspace.agent import own_commands, saved_decks

    if deck is not None:
        await session.models.ready()
        session.models.configure()
        _, errors = await saved_decks.load(session, deck)
        for error in errors:
            session.events.notice(error)
    task = await own_commands.as_task(session, text)
    message = task if isinstance(task, Prompt) else Prompt(task)
    message.piped = text.piped.strip()
    return message


async def _run(open_session: Callable[[FrontEnd], Session], text: Prompt, front: FrontEnd, deck: str | None) -> int:
    """Open a session, run the task in it, close it, and return the exit code."""
    main_task = asyncio.current_task()
    assert main_task
    closing = False

    def on_signal() -> None:
        if not closing:
            main_task.cancel()

    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    try:
        session = open_session(front)
    except Problem as problem:
        front.take(Failed(str(problem)))
        return FAILED
    try:
        startup.start(session)
        task = await _prepare_task(session, text, deck)
        done = await loop.run(session, deque([task]), waits_for_alarms=True)
        session.events.check()
        return _EXIT_CODES[done.status]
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


def _read_stdin() -> str:
    return decode(sys.stdin.buffer.read(_MAX_STDIN_BYTES), "The text on stdin").text


def _stdin_beside_task() -> str | None:
    """Return the text on stdin, or "" if there is none. Return None if stdin is a pipe that closed with no text."""
    if not sys.stdin or sys.stdin.isatty():
        return ""
    with selectors.SelectSelector() as stdin:  # the only kind that takes files and devices on every system
        stdin.register(sys.stdin, selectors.EVENT_READ)
        if not stdin.select(_PIPE_SECONDS):  # a caller may hold it open and never send anything
            remedy = "With -p - it waits as long as it takes, and with < /dev/null not at all"
            print_error(f"Nothing came on stdin within {_PIPE_SECONDS} s, so the task runs without it. {remedy}.")
            return ""
    text = _read_stdin()
    if text.strip():
        return text
    is_pipe = stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode)
    return None if is_pipe else ""


def main(open_session: Callable[[FrontEnd], Session], prompt: str, as_json: bool, deck: str | None = None) -> int:
    """Run `prompt`, followed by any text on stdin, and return the exit code. With "-", stdin is the whole task."""
    piped = _read_stdin() if prompt == "-" else _stdin_beside_task()
    parts = [] if prompt == "-" else [prompt]
    if piped:
        parts.append(piped)
    task = Prompt("\n\n".join(parts).rstrip("\r\n"))
    task.piped = (piped or "").rstrip("\r\n")
    code = _run_task(open_session, task, as_json, deck)
    # This comes last, so that it is read with the answer. A failure prints only its own line.
    if piped is None and code != FAILED:
        print_error("Nothing came on stdin, so the task ran without it.")
    return code


def _run_task(open_session: Callable[[FrontEnd], Session], prompt: Prompt, as_json: bool, deck: str | None) -> int:
    """Run the task with the chosen output format, and keep everything else off stdout."""
    if not prompt.strip():
        raise WrongUsage("The task is empty.")
    if not as_json:
        answering = _TextOutput(sys.stdout)
        with contextlib.redirect_stdout(sys.stderr):  # what a package prints is not the answer
            return asyncio.run(_run(open_session, prompt, answering, deck))
    with open(os.dup(1), "w", encoding="ascii") as events:
        os.dup2(2, 1)  # whatever a library prints, from Python or from C, goes to stderr
        front = _JsonOutput(events)
        try:
            return asyncio.run(_run(open_session, prompt, front, deck))
        finally:
            front.finish()
