"""`paneldeck -p`: one task, with the answer or the events on stdout, and anything else on stderr."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.agent import loop, own_commands, startup
from paneldeck.workspace.agent.attachments import Prompt
from paneldeck.workspace.agent.output_schema import OutputSchema
from paneldeck.workspace.cli import piped_input
from paneldeck.workspace.cli.headless_output import JsonOutput, Output, TextOutput
from paneldeck.workspace.cli.usage import DONE, FAILED, INTERRUPTED, LIMIT, USAGE, WrongUsage, print_error
from paneldeck.workspace.events import Done, Failed
from paneldeck.workspace.front_end import FrontEnd, SubscriberFailed
from paneldeck.workspace.session import Session

if TYPE_CHECKING:
    from paneldeck.workspace.cli.one_command import OneCommand

_EXIT_CODES = {"done": DONE, "failed": FAILED, "limit": LIMIT}
_TASK_COMMANDS = ("init", "plan", "review")  # these only hand the agent a task, whose actions then need approval
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


@dataclass(frozen=True)
class _Job:
    """What `-p` was asked to do."""

    prompt: str  # as on the command line; empty if stdin is the whole task
    piped: str
    deck: str | None
    schema: OutputSchema | None

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (self.prompt, self.piped))).rstrip("\r\n")


async def _load_deck(session: Session, name: str) -> None:
    from paneldeck.workspace.agent import saved_decks

    await session.models.ready()
    session.models.configure()
    _, errors = await saved_decks.load(session, name)
    for error in errors:
        session.events.notice(error)


def _message(text: str, piped: str) -> Prompt:
    """Return the text as a message that knows which part of it came on stdin."""
    message = text if isinstance(text, Prompt) else Prompt(text)
    message.piped = piped if piped in text else piped.strip()
    return message


def _command_runner(session: Session, text: str) -> OneCommand | None:
    """Return what runs the text if it calls a built-in command, and otherwise None."""
    if not text.lstrip().startswith("/"):
        return None
    from paneldeck.workspace.cli.one_command import OneCommand

    runner = OneCommand(session)
    return runner if runner.built_in_called_by(text) else None


async def _run_built_in(command: OneCommand, job: _Job, front: Output) -> Done:
    """Run a built-in command, and then the task that it has set, if any. Otherwise its output is the answer.

    Text on stdin may be anyone's, so it reaches only the model, and never a command that acts with the user's rights.
    """
    name = command.built_in_called_by(job.text)
    if name not in _TASK_COMMANDS:
        if not job.prompt.strip():
            raise WrongUsage(f"/{name} is not run from stdin, because piped text is not trusted. Use -p /{name}.")
        if job.schema:
            raise WrongUsage(f"/{name} has no answer that --output-schema could check.")
    piped = job.piped if job.prompt.strip() else ""
    await command.run(job.prompt.strip() or job.piped)
    session = command.session  # the command may have replaced it
    output = "\n".join(front.shown)
    if command.inbox and not front.errors:
        if output:
            session.events.notice(output)
        if piped:
            command.say(_message(piped, piped))
        return await loop.run(session, command.inbox, waits_for_alarms=True, schema=job.schema)
    if piped:
        session.events.notice(f"/{name} does not read stdin, so that text was not used.")
    if job.schema:
        session.events.emit(Failed(f"/{name} started no task, so there is no JSON. {output}".strip()))
        output = ""
    return loop.finish(session, Done("failed" if front.errors else "done", output, " ".join(front.errors)))


async def _run(open_session: Callable[[FrontEnd], Session], job: _Job, front: Output) -> int:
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
    command = None
    try:
        startup.start(session)
        if job.deck is not None:
            await _load_deck(session, job.deck)
        if command := _command_runner(session, job.text):
            done = await _run_built_in(command, job, front)
        else:
            message = _message(await own_commands.as_task(session, job.text), job.piped)
            done = await loop.run(session, deque([message]), waits_for_alarms=True, schema=job.schema)
        (command.session if command else session).events.check()
        return FAILED if job.schema and done.status != "done" else _EXIT_CODES[done.status]
    except SubscriberFailed as failure:  # stdout has closed, or is full
        raise failure.error from None
    except Problem as problem:
        session.events.emit(Failed(session.world.secrets.mask(str(problem))))
        return USAGE if isinstance(problem, WrongUsage) else FAILED
    except asyncio.CancelledError:
        return INTERRUPTED
    finally:
        closing = True  # a further signal, even one that is queued already, must not leave processes behind
        await (command or session).close()


def main(
    open_session: Callable[[FrontEnd], Session],
    prompt: str,
    as_json: bool,
    deck: str | None = None,
    schema: OutputSchema | None = None,
) -> int:
    """Run `prompt`, followed by any text on stdin, and return the exit code. With "-", stdin is the whole task."""
    piped = piped_input.read() if prompt == "-" else piped_input.read_if_any()
    job = _Job("" if prompt == "-" else prompt, piped.text, deck, schema)
    code = _run_task(open_session, job, as_json)
    # This comes last, so that it is read with the answer. A failure prints only its own line.
    if piped.is_empty_pipe and code not in (FAILED, USAGE):
        print_error("Nothing came on stdin, so the task ran without it.")
    return code


def _run_task(open_session: Callable[[FrontEnd], Session], job: _Job, as_json: bool) -> int:
    """Run the task with the chosen output format, and keep everything else off stdout."""
    if not job.text.strip():
        raise WrongUsage("The task is empty.")
    if not as_json:
        answering = TextOutput(sys.stdout)
        with contextlib.redirect_stdout(sys.stderr):  # what a package prints is not the answer
            return asyncio.run(_run(open_session, job, answering))
    with open(os.dup(1), "w", encoding="ascii") as events:
        os.dup2(2, 1)  # whatever a library prints, from Python or from C, goes to stderr
        front = JsonOutput(events)
        try:
            return asyncio.run(_run(open_session, job, front))
        finally:
            front.finish()
