"""Approvals, questions and pickers: one box that takes the input's place until it is answered.

It waits for a pause in the typing before it shows, and for a moment more before it takes keys. Until then they go
to the draft.
"""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Literal

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.ui import answering
from paneldeck.workspace.ui.cells import Row, clipped, hanging, padded, paragraphs
from paneldeck.workspace.ui.pager import Pager, blocks_of

TYPING_SECONDS, KEY_SECONDS = 1, 0.5  # the pause that is waited for in a message, and after Enter or an answer
_OPTIONS_SHOWN, _TITLE_CHARS, _TITLE_LINES = 8, 300, 3
_SHORT_FILTER_LETTERS = 2
Kind = Literal["approval", "rule", "question", "secret"]
_HINTS = {
    "approval": "one key answers; or type why not, and Enter",
    "rule": "",
    "question": "Enter chooses; type to filter or to answer; Esc cancels",
    "secret": "paste, then Enter; Esc cancels",
}


def matching(options: Sequence[str], typed: str) -> list[str]:
    """Return the options that contain every typed word, with an exact name first.

    If some options match in their first column, only those are returned. A filter of one or two letters matches
    only at the start of a word, so that `y`, meant as yes, does not choose an option that ends in "copy".
    """
    words = typed.lower().split()
    at_word_start = _is_short_filter(typed.strip().lower())

    def matches(text: str) -> bool:
        if at_word_start:
            return any(word.startswith(words[0]) for word in re.split(r"[\W_]+", text.lower()))
        return all(word in text.lower() for word in words)

    found = [option for option in options if matches(option)]
    found_by_name = [option for option in found if matches(option.partition("  ")[0])]
    return sorted(found_by_name or found, key=lambda option: option.lower().split()[:1] != words)


def _is_short_filter(text: str) -> bool:
    """Tell whether the text is one or two lowercase letters.

    Digits and scripts without case do not count: "llama3" and Chinese text have no break before them.
    """
    return len(text) <= _SHORT_FILTER_LETTERS and text.isalpha() and text.islower()


class Dialog:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._turn = asyncio.Lock()
        self._answer: asyncio.Future[str | None] | None = None
        self._title, self._options, self._at = "", list[str](), 0
        self._letters: Mapping[str, str] = {}
        self._quiet_at = 0.0
        self.kind: Kind = "question"
        self.open = self.listening = False
        self.unexpected = False  # a question now would come from the agent's work, not from the person's command
        self.detail = Pager()
        self.typed = Buffer(multiline=False, on_text_changed=lambda _: setattr(self, "_at", 0))
        answering.when_alone(self.typed, lambda: self._letters, self.finish)

    @property
    def hint(self) -> str:
        return _HINTS[self.kind]

    @property
    def _matching(self) -> list[str]:
        if self.kind != "approval" or not self.typed.text.strip():
            return matching(self._options, self.typed.text)
        return [option for option in self._options if option[0] == answering.letter_of(self.typed.text)]

    def heard(self, seconds: float) -> None:
        """A key was meant for something else, and more may follow within that time."""
        self._quiet_at = time.monotonic() + seconds

    async def _pause(self) -> None:
        while (rest := self._quiet_at - time.monotonic()) > 0:
            await asyncio.sleep(min(rest, 0.05))

    @contextlib.asynccontextmanager
    async def _shown(
        self, kind: Kind, title: str, options: Sequence[str], detail: str = "", syntax: str = "text"
    ) -> AsyncIterator[None]:
        async with self._turn:
            await self._pause()
            if not detail and (len(title) > _TITLE_CHARS or title.count("\n") >= _TITLE_LINES):
                title, detail = "A question for you:", title  # where it can be scrolled
            self._set(kind, title, options)
            self.detail.blocks, self.detail.top = blocks_of(detail, syntax) if detail else [], (0, 0)
            try:
                self.open = True
                self._on_change()
                if kind == "approval" or self.unexpected:
                    await asyncio.sleep(answering.UNSEEN_SECONDS)
                await self._pause()
                self.listening = True
                yield
            finally:
                self.open = self.listening = False
                self._set("question", "", ())
                self._on_change()

    def _set(self, kind: Kind, title: str, options: Sequence[str], text: str = "") -> None:
        self.kind, self._title, self._options, self._letters = kind, title, list(options), {}
        self.typed.document, self._at = Document(text), 0

    async def _reply(self) -> str | None:
        self._answer = asyncio.get_running_loop().create_future()
        self._on_change()
        return await self._answer

    async def approve(self, question: Question) -> Answer:
        letters = answering.choices(question)
        options = [f"{letter}  {label}" for letter, label in letters.items()]

        async def choose() -> str:
            self._set("approval", question.title, options)
            self._letters = letters
            answer = await self._reply() or ""
            self.heard(KEY_SECONDS)
            return answer[0] if answer in options else answer

        async def edit(heading: str, rule: str) -> str:
            self._set("rule", heading, (), rule)
            return await self._reply() or ""

        async with self._shown("approval", question.title, options, question.detail, question.syntax):
            return await answering.approval(question, choose, edit)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        async with self._shown("question", question, options):
            return await self._reply()

    async def ask_secret(self, question: str) -> str | None:
        async with self._shown("secret", question, ()):
            return await self._reply()

    def finish(self, answer: str | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def accept(self) -> None:
        if self.kind != "rule" or self.typed.text.strip():
            self.finish(self._matching[self._at] if self._matching else self.typed.text.strip() or None)

    def move(self, by: int) -> None:
        self._at = (self._at + by) % (len(self._matching) or 1)

    def heading(self, width: int) -> list[Row]:
        return hanging(paragraphs(self._title, "class:strong class:warning", width - 3), ("class:warning", " ? "))

    def choices(self, width: int) -> list[Row]:
        """The one in hand, and each of an approval's, can be read whole."""
        rows: list[Row] = []
        start = max(0, self._at - _OPTIONS_SHOWN + 1)
        rows += [[("class:dim", f"   … {start:,} above")]] if start else []
        for number, option in list(enumerate(self._matching))[start : start + _OPTIONS_SHOWN]:
            chosen = number == self._at
            style, whole = "class:chosen" if chosen else "", chosen or self.kind == "approval"
            lines = paragraphs(option, style, width - 6) if whole else [[(style, clipped(option, width - 3))]]
            lines = hanging(lines, (style, " ❯ " if chosen else "   "), (style, " " * 6))
            rows += [padded(line, width, style) for line in lines]
        if (below := len(self._matching) - start - _OPTIONS_SHOWN) > 0:
            rows.append([("class:dim", f"   … and {below:,} more")])
        if self.kind == "approval" and not self._matching:
            rows.append([("class:dim", "   Enter says no, and gives the model these words")])
        elif self.kind == "rule":
            rows.append([("class:dim", "   Enter stores it and goes ahead; Esc goes back")])
        return rows if self.listening else [[] for _ in rows]
