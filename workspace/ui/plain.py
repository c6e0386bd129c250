"""The line-by-line REPL. In a terminal it has history, completion and a meter; from a pipe it reads commands."""

from __future__ import annotations

import asyncio
import codecs
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_completions, has_focus
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import merge_key_bindings
from prompt_toolkit.patch_stdout import patch_stdout

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, visible
from paneldeck.workspace.commands.line import CommandLine
from paneldeck.workspace.config.settings import next_mode
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.session import Session
from paneldeck.workspace.ui import activity, keyboard, new_lines, pasting
from paneldeck.workspace.ui.completion import History, InputCompleter
from paneldeck.workspace.ui.plain_front_ends import PipeFrontEnd, TerminalFrontEnd
from paneldeck.workspace.ui.printer import Printer
from paneldeck.workspace.ui.snapshot import Running, Snapshot, todos_of
from paneldeck.workspace.ui.styles import style_of

_FIRST_REPORT_SECONDS = 2  # how long a command runs before its progress is first printed
_REPORT_SECONDS = 5  # the least time between two such reports
_READ_BYTES = 1 << 16


class _ProgressReport:
    """A stand-in for the full screen's activity area. It prints changed todos, and at intervals a command's output."""

    def __init__(self, controller: Controller, printer: Printer) -> None:
        self._controller = controller
        self._printer = printer
        self._todos = todos_of(controller.session.conversation.shown)
        self._reported_at = 0.0

    def __call__(self) -> None:
        self._report_todos()
        self._report_command()

    def _report_todos(self) -> None:
        before = self._todos
        self._todos = todos_of(self._controller.session.conversation.shown)
        if self._todos and self._todos != before and self._controller.working:
            self._printer.show("\n".join(self._todos), style="class:dim")

    def _report_command(self) -> None:
        now = time.monotonic()
        running = Running.of(self._controller.session.world)
        if not running or now <= max(running.began + _FIRST_REPORT_SECONDS, self._reported_at + _REPORT_SECONDS):
            return
        is_first_report = self._reported_at < running.began
        hint = " (Ctrl-\\ sends it to the background)" if running.movable and is_first_report else ""
        last_line = "".join(running.lines[-1:]) or "no output yet"
        self._reported_at = now
        self._printer.show(f"  {activity.elapsed(running)}{hint}: {one_line(last_line, 200)}", style="class:dim")


def _prompt_session(commands: CommandLine) -> PromptSession[str]:
    """Build the main prompt, with its history, completion, keys and toolbar."""
    controller = commands.controller

    def toolbar() -> FormattedText:
        snapshot = Snapshot.of(controller)
        model = f" {visible(snapshot.model or 'no model')}  "
        cost = f"  {snapshot.cost}  " if snapshot.cost else "  "
        return FormattedText([("", model), *snapshot.gauge(), ("", cost), *snapshot.mode()])

    keys = pasting.bindings(commands.keep_paste, commands.keep_image, print)
    keys.add("s-tab", filter=~has_completions)(
        lambda _: controller.set_approval(next_mode(controller.session.settings.approve))
    )

    return PromptSession[str](
        [("class:accent", "❯ ")],
        history=History(controller.session.project.paths.project, lambda: commands),
        completer=ThreadedCompleter(InputCompleter(lambda: commands)),
        bottom_toolbar=toolbar,
        key_bindings=merge_key_bindings([keys, new_lines.bindings(has_focus(DEFAULT_BUFFER))]),
        style=style_of(controller.session.settings.theme),
        enable_open_in_editor=True,
        reserve_space_for_menu=5,
    )


async def _from_terminal(commands: CommandLine, front: TerminalFrontEnd) -> None:
    """Prompt for lines and submit them, until the user leaves."""
    controller = commands.controller
    drafts = front.drafts
    prompts = _prompt_session(commands)
    keyboard.attach(prompts.app)
    report = _ProgressReport(controller, front.printer)

    def changed() -> None:
        report()
        prompts.app.invalidate()
        if controller.busy and prompts.app.is_running and not prompts.app.is_done:  # the agent was woken
            drafts.append(prompts.default_buffer.text)
            prompts.app.exit(result="")

    front.redraw = changed
    while True:
        await controller.wait_until_idle()
        if controller.quitting:
            return
        draft = "\n".join(filter(None, drafts))
        drafts.clear()
        try:
            async with front.keyboard:
                with patch_stdout(raw=True):
                    line = await prompts.prompt_async(default=draft, handle_sigint=False, set_exception_handler=False)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        commands.submit(line)


async def _from_pipe(commands: CommandLine) -> None:
    """Submit the lines of stdin one at a time, each after the work of the one before has ended."""
    controller = commands.controller
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        loop.call_soon_threadsafe(chunks.put_nowait, os.read(sys.stdin.fileno(), _READ_BYTES))

    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    unfinished_line = ""
    at_end = False
    await controller.wait_until_idle()
    while not at_end:
        threading.Thread(target=read, daemon=True).start()  # a daemon, so that a silent pipe cannot hold up the exit
        chunk = await chunks.get()
        at_end = not chunk
        if b"\0" in chunk:
            raise Problem("The text on stdin has NUL bytes, as UTF-16 has. Save it as UTF-8.")
        text = unfinished_line + decoder.decode(chunk, final=at_end)
        if at_end:
            text += "\n"
        *lines, unfinished_line = text.split("\n")
        for line in lines:
            commands.submit(line)
            await controller.wait_until_idle()
            if controller.quitting:
                return


async def _run(open_session: Callable[[FrontEnd], Session], opening: Sequence[str]) -> None:
    front = TerminalFrontEnd() if sys.stdin.isatty() else PipeFrontEnd()
    session = open_session(front)
    loop = asyncio.get_running_loop()
    main_task = asyncio.current_task()
    assert main_task
    front.printer.theme = session.settings.theme
    controller = Controller(session)
    commands = CommandLine(controller)
    closing = False

    def leave() -> None:
        if not closing:
            main_task.cancel()

    def on_interrupt() -> None:
        stopped_work = controller.interrupt()
        if not stopped_work and not front.attended:
            leave()

    loop.add_signal_handler(signal.SIGINT, on_interrupt)
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave)
    try:
        controller.start()
        controller.spawn(commands.begin(opening))
        if isinstance(front, TerminalFrontEnd):
            front.interrupt = controller.interrupt
            front.working = lambda: controller.working
            loop.add_signal_handler(signal.SIGQUIT, controller.move_to_background)
            greeting = f"paneldeck, session {session.conversation.journal.id}. /help lists the commands; Ctrl-D leaves."
            front.printer.show(greeting, style="class:dim")
            await _from_terminal(commands, front)
        else:
            await _from_pipe(commands)
    finally:
        closing = True  # a further signal must not leave processes behind
        await controller.close()


def main(open_session: Callable[[FrontEnd], Session], opening: Sequence[str]) -> None:
    """Run the REPL until it ends. The lines in `opening` are submitted first, as if the user had typed them."""
    try:
        asyncio.run(_run(open_session, opening))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
