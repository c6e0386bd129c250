"""The front ends of the plain REPL: they print events, and in a terminal ask questions line by line."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Collection, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.application.current import get_app_session
from prompt_toolkit.input.typeahead import get_typeahead

from paneldeck.panels.base.text import visible, without_codes
from paneldeck.workspace import events
from paneldeck.workspace.approvals import advice
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.ui import answering, clipboard
from paneldeck.workspace.ui.dialog import TYPING_SECONDS, matching
from paneldeck.workspace.ui.printer import Printer

_OPTIONS_SHOWN = 20


class PipeFrontEnd(FrontEnd):
    """The front end when stdin is not a terminal. It prints events, and has nobody to ask."""

    def __init__(self) -> None:
        self.printer = Printer()

    def take(self, event: events.Event) -> None:
        if isinstance(event, events.Notice) and advice.is_report(event.text):
            print(f"paneldeck: {visible(event.text)}", file=sys.stderr)
        else:
            self.printer(event)


class TerminalFrontEnd(PipeFrontEnd):
    """The front end for a user at a terminal."""

    attended = True

    def __init__(self) -> None:
        super().__init__()
        self.interrupt: Callable[[], object] = lambda: None
        self.working: Callable[[], bool] = lambda: False
        self.redraw: Callable[[], None] = lambda: None
        self.keyboard = asyncio.Lock()  # held by whichever prompt is reading keys
        self.drafts: list[str] = []  # text that the next prompt starts with

    def changed(self) -> None:
        self.redraw()

    def restore_draft(self, text: str) -> None:
        self.drafts.append(text)

    def copy(self, text: str) -> None:
        clipboard.copy(text, get_app_session().output)

    async def _read(
        self, prompt: str, secret: bool = False, letters: Collection[str] = (), text: str = ""
    ) -> str | None:
        """Read a line, or one of `letters` without Enter. On Ctrl-C or Ctrl-D, interrupt the work and return None."""
        asking = PromptSession[str](interrupt_exception=EOFError, is_password=secret)

        def answer_with(letter: str) -> None:
            if asking.app.is_running:
                asking.app.exit(result=letter)

        answering.when_alone(asking.default_buffer, lambda: letters, answer_with)
        async with self.keyboard:
            try:
                return (await asking.prompt_async(prompt, default=text, handle_sigint=False)).strip()
            except EOFError:
                self.interrupt()
                return None

    async def _set_typeahead_aside(self) -> None:
        """Move the keys that were typed ahead of a question to the next draft, since they do not answer it."""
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
        await self._set_typeahead_aside()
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
        """Ask for an option's number or for free text. If the list is too long to show, text searches it."""
        shown = list(options)
        if self.working():
            await self._set_typeahead_aside()
        while True:
            numbered = {str(number): option for number, option in enumerate(shown[:_OPTIONS_SHOWN], 1)}
            lines = [question, *(f"  {number}. {option}" for number, option in numbered.items())]
            if len(shown) > _OPTIONS_SHOWN:
                lines.append(f"  … and {len(shown) - _OPTIONS_SHOWN:,} more; type words to search")
            self.printer.show("\n".join(lines))
            answer = await self._read("? ") or ""
            searching = len(options) > _OPTIONS_SHOWN and answer and answer not in numbered and ":" not in answer
            shown = matching(options, answer) if searching else []
            if not shown:
                return numbered.get(answer, answer) or None

    async def ask_secret(self, question: str) -> str | None:
        self.printer.show(question)
        return await self._read("? ", secret=True) or None
