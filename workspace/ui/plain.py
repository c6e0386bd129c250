"""The line-by-line REPL. In a terminal it has history, completion and a meter; from a pipe it reads commands."""

from __future__ import annotations

import asyncio
import codecs
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.application.current import get_app_session
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.patch_stdout import patch_stdout

from paneldeck.panels.base.text import one_line, visible, without_codes
from paneldeck.workspace import events
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.commands.line import CommandLine
from paneldeck.workspace.config.settings import next_mode
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.session import Session
from paneldeck.workspace.ui import activity, answering, pasting
from paneldeck.workspace.ui.completion import Completing, History
from paneldeck.workspace.ui.dialog import TYPING_SECONDS, matching
from paneldeck.workspace.ui.printer import Printer
from paneldeck.workspace.ui.snapshot import Running, Snapshot, todos_of
from paneldeck.workspace.ui.styles import style_of

_OPTIONS_SHOWN, _FIRST_REPORT_SECONDS, _REPORT_SECONDS = 20, 2, 5


class Piped(FrontEnd):
    """Prints events, with nobody there to ask."""

    def __init__(self) -> None:
        self.printer = Printer()

    def take(self, event: events.Event) -> None:
        self.printer(event)
        if isinstance(event, events.Done) and event.refused:
            print(f"paneldeck: {visible(event.refusal)}", file=sys.stderr)


class Attended(Piped):
    """The person at a terminal."""

    attended = True

    def __init__(self) -> None:
        super().__init__()
        self.interrupt: Callable[[], object] = lambda: None
        self.working: Callable[[], bool] = lambda: False
        self.redraw: Callable[[], None] = lambda: None
        self.keyboard, self.drafts = asyncio.Lock(), list[str]()

    def changed(self) -> None:
        self.redraw()

    def give_back(self, text: str) -> None:
        self.drafts.append(text)

    async def _read(
        self, prompt: str, hiding: bool = False, letters: Collection[str] = (), text: str = ""
    ) -> str | None:
        asking = PromptSession[str](interrupt_exception=EOFError, is_password=hiding)
        answering.when_alone(
            asking.default_buffer, lambda: letters, lambda key: asking.app.is_running and asking.app.exit(result=key)
        )
        async with self.keyboard:
            try:
                return (await asking.prompt_async(prompt, default=text, handle_sigint=False)).strip()
            except EOFError:
                self.interrupt()
                return None

    async def _set_aside_what_was_typed(self) -> None:
        """What was typed ahead of a question is no answer to it, so it goes to the next draft."""
        async with self.keyboard:
            source = get_app_session().input
            with source.raw_mode():
                keys = get_typeahead(source)
                await asyncio.sleep(answering.UNSEEN_SECONDS)
                while more := source.read_keys():
                    keys += more
                    await asyncio.sleep(TYPING_SECONDS)
        typed = "".join(key.data for key in keys if key.data[:1] != "\x1b").replace("\r", "\n")
        self.drafts.append(without_codes(typed).strip())

    async def approve(self, question: Question) -> Answer:
        self.printer.show(question.title, style="class:strong")
        if question.detail:
            self.printer.show(question.detail, question.syntax)
        await self._set_aside_what_was_typed()
        letters = answering.choices(question)

        async def choose() -> str:
            listed = "; ".join(f"{letter}: {label[0].lower()}{label[1:]}" for letter, label in letters.items())
            self.printer.show(f"{listed}; or type why not", style="class:dim")
            return await self._read("? ", letters=letters) or ""

        async def edit(heading: str, rule: str) -> str:
            self.printer.show(f"{heading} An empty line goes back.", style="class:dim")
            return await self._read("? ", text=rule) or ""

        return await answering.approval(question, choose, edit)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        shown = list(options)
        if self.working():
            await self._set_aside_what_was_typed()
        while True:
            numbered = {str(number): option for number, option in enumerate(shown[:_OPTIONS_SHOWN], 1)}
            more = [f"  … and {len(shown) - _OPTIONS_SHOWN:,} more; type words to search"] * (
                len(shown) > _OPTIONS_SHOWN
            )
            self.printer.show("\n".join([question, *(f"  {n}. {option}" for n, option in numbered.items()), *more]))
            answer = await self._read("? ") or ""
            searching = len(options) > _OPTIONS_SHOWN and answer and answer not in numbered and ":" not in answer
            if not (searching and (shown := matching(options, answer))):
                return numbered.get(answer, answer) or None

    async def ask_secret(self, question: str) -> str | None:
        self.printer.show(question)
        return await self._read("? ", hiding=True) or None


class _Report:
    """Prints what the full screen keeps in view: the todos when they change, and now and then a command's last line."""

    def __init__(self, controller: Controller, printer: Printer) -> None:
        self._controller, self._printer = controller, printer
        self._todos, self._told = todos_of(controller.session.conversation.shown), 0.0

    def __call__(self) -> None:
        session, now = self._controller.session, time.monotonic()
        before, self._todos = self._todos, todos_of(session.conversation.shown)
        if self._todos and self._todos != before and self._controller.working:
            self._printer.show("\n".join(self._todos), style="class:dim")
        running = Running.of(session.world)
        if running and now > max(running.began + _FIRST_REPORT_SECONDS, self._told + _REPORT_SECONDS):
            hint = " (Ctrl-\\ sends it to the background)" if running.movable and self._told < running.began else ""
            last, self._told = "".join(running.lines[-1:]) or "no output yet", now
            self._printer.show(f"  {activity.elapsed(running)}{hint}: {one_line(last, 200)}", style="class:dim")


async def _from_terminal(commands: CommandLine, front: Attended) -> None:
    controller, drafts = commands.controller, front.drafts

    def toolbar() -> FormattedText:
        now = Snapshot.of(controller)
        model, cost = f" {visible(now.model or 'no model')}  ", f"  {now.cost}  " if now.cost else "  "
        return FormattedText([("", model), *now.gauge(), ("", cost), *now.mode()])

    keys = pasting.bindings(commands.keep_paste, print)
    keys.add("s-tab", filter=~has_completions)(
        lambda _: controller.set_approval(next_mode(controller.session.settings.approve))
    )

    prompts = PromptSession[str](
        [("class:accent", "❯ ")],
        history=History(controller.session.project.paths.project, lambda: commands),
        completer=ThreadedCompleter(Completing(lambda: commands)),
        bottom_toolbar=toolbar,
        key_bindings=keys,
        style=style_of(controller.session.settings.theme),
        enable_open_in_editor=True,
        reserve_space_for_menu=5,
    )

    report = _Report(controller, front.printer)

    def changed() -> None:
        report()
        prompts.app.invalidate()
        if controller.busy and prompts.app.is_running and not prompts.app.is_done:  # the agent was woken
            drafts.append(prompts.default_buffer.text)
            prompts.app.exit(result="")

    front.redraw = changed
    while True:
        await controller.rest()
        if controller.quitting:
            return
        draft, drafts[:] = "\n".join(filter(None, drafts)), []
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
    controller, loop, chunks = commands.controller, asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        loop.call_soon_threadsafe(chunks.put_nowait, os.read(sys.stdin.fileno(), 1 << 16))

    decoder, rest, chunk = codecs.getincrementaldecoder("utf-8-sig")("replace"), "", b"\n"
    await controller.rest()
    while chunk:
        threading.Thread(target=read, daemon=True).start()  # a daemon, so that a silent pipe cannot hold up the exit
        chunk = await chunks.get()
        *lines, rest = (rest + decoder.decode(chunk) + ("" if chunk else "\n")).split("\n")
        for line in lines:
            commands.submit(line.rstrip("\r"))
            await controller.rest()
            if controller.quitting:
                return


async def _run(open_session: Callable[[FrontEnd], Session], opening: Sequence[str]) -> None:
    front = Attended() if sys.stdin.isatty() else Piped()
    session, loop, main_task = open_session(front), asyncio.get_running_loop(), asyncio.current_task()
    assert main_task
    front.printer.theme = session.settings.theme
    commands = CommandLine(controller := Controller(session))
    closing = False

    def leave() -> bool:
        return closing or main_task.cancel()

    loop.add_signal_handler(signal.SIGINT, lambda: controller.interrupt() or front.attended or leave())
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave)
    try:
        controller.start()
        controller.spawn(commands.begin(opening))
        if isinstance(front, Attended):
            front.interrupt, front.working = (
                controller.interrupt,
                lambda: controller.working,
            )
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
    try:
        asyncio.run(_run(open_session, opening))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
