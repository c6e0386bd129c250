"""The box for approvals, questions and pickers. It takes the input line's place until it is answered.

It waits for a pause in the typing before it appears, and a moment longer before it accepts keys. Until then, keys go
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

TYPING_SECONDS = 1  # the pause to wait for while the user is typing a message
KEY_SECONDS = 0.5  # the pause to wait for after Enter or after an answer
_POLL_SECONDS = 0.05
_OPTIONS_SHOWN = 8
_TITLE_CHARS = 300  # a longer question moves to the detail area, where it can be scrolled
_TITLE_LINES = 3  # and so does one with more lines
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
    """The state of the box. It shows one question at a time, and the others wait in order."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[str | None] | None = None
        self._title = ""
        self._options: list[str] = []
        self._cursor = 0  # the index of the highlighted option, among those that match
        self._letters: Mapping[str, str] = {}  # the keys that answer without Enter
        self._from_command = False  # of the approval that is shown
        self._quiet_at = 0.0  # when the typing counts as paused
        self.kind: Kind = "question"
        self.open = False  # the box is visible
        self.listening = False  # it also accepts keys
        self.unexpected = False  # a question would come from the agent's work, not from the user's command
        self.detail = Pager()
        self.typed = Buffer(multiline=False, on_text_changed=lambda _: self._reset_cursor())
        answering.when_alone(self.typed, lambda: self._letters, self.finish)

    def _reset_cursor(self) -> None:
        self._cursor = 0

    @property
    def hint(self) -> str:
        return _HINTS[self.kind]

    @property
    def can_be_dismissed(self) -> bool:
        """Whether Escape ends the question, and leaves the agent's work alone."""
        return self.listening and (self.kind != "approval" or self._from_command)

    @property
    def _matching(self) -> list[str]:
        if self.kind != "approval" or not self.typed.text.strip():
            return matching(self._options, self.typed.text)
        return [option for option in self._options if option[0] == answering.letter_of(self.typed.text)]

    def expect_keys(self, seconds: float) -> None:
        """Hold questions back for `seconds`, because the user is typing something else and more keys may follow."""
        self._quiet_at = time.monotonic() + seconds

    async def _wait_for_pause(self) -> None:
        while time.monotonic() < self._quiet_at:
            await asyncio.sleep(min(self._quiet_at - time.monotonic(), _POLL_SECONDS))

    @contextlib.asynccontextmanager
    async def _showing(
        self, kind: Kind, title: str, options: Sequence[str], detail: str = "", syntax: str = "text"
    ) -> AsyncIterator[None]:
        """Open the box for the length of a `with` block, which starts once the box accepts keys."""
        async with self._one_at_a_time:
            await self._wait_for_pause()
            if not detail and (len(title) > _TITLE_CHARS or title.count("\n") >= _TITLE_LINES):
                detail = title
                title = "A question for you:"
            self._set_content(kind, title, options)
            self.detail.show(blocks_of(detail, syntax) if detail else [])
            try:
                self.open = True
                self._on_change()
                if kind == "approval" or self.unexpected:
                    await asyncio.sleep(answering.UNSEEN_SECONDS)
                await self._wait_for_pause()
                self.listening = True
                yield
            finally:
                self.open = False
                self.listening = False
                self._set_content("question", "", ())
                self._on_change()

    def _set_content(self, kind: Kind, title: str, options: Sequence[str], text: str = "") -> None:
        self.kind = kind
        self._title = title
        self._options = list(options)
        self._letters = {}
        self.typed.document = Document(text)
        self._cursor = 0

    async def _wait_for_answer(self) -> str | None:
        self._answer = asyncio.get_running_loop().create_future()
        self._on_change()
        return await self._answer

    async def approve(self, question: Question, from_command: bool = False) -> Answer:
        """Ask for approval. Escape refuses a question that is `from_command`, and stops the work at any other."""
        letters = answering.choices(question)
        options = [f"{letter}  {label}" for letter, label in letters.items()]

        async def choose() -> str:
            self._set_content("approval", question.title, options)
            self._letters = letters
            self._from_command = from_command
            answer = await self._wait_for_answer() or ""
            self.expect_keys(KEY_SECONDS)
            return answer[0] if answer in options else answer

        async def edit(heading: str, rule: str) -> str:
            self._set_content("rule", heading, (), rule)
            return await self._wait_for_answer() or ""

        async with self._showing("approval", question.title, options, question.detail, question.syntax):
            return await answering.approval(question, choose, edit)

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        async with self._showing("question", question, options):
            return await self._wait_for_answer()

    async def ask_secret(self, question: str) -> str | None:
        async with self._showing("secret", question, ()):
            return await self._wait_for_answer()

    def finish(self, answer: str | None) -> None:
        """Answer the open question, if there is one. None cancels it."""
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def accept(self) -> None:
        """Answer with the highlighted option, or with the typed text if no option matches. Ignore an empty rule."""
        typed = self.typed.text.strip()
        if self.kind == "rule" and not typed:
            return
        if options := self._matching:
            self.finish(options[self._cursor])
        else:
            self.finish(typed or None)

    def move(self, by: int) -> None:
        self._cursor = (self._cursor + by) % (len(self._matching) or 1)

    def heading(self, width: int) -> list[Row]:
        return hanging(paragraphs(self._title, "class:strong class:warning", width - 3), ("class:warning", " ? "))

    def choices(self, width: int) -> list[Row]:
        """Draw the options around the highlighted one. The rows are blank until the box accepts keys."""
        options = self._matching
        start = max(0, self._cursor - _OPTIONS_SHOWN + 1)
        end = start + _OPTIONS_SHOWN
        rows: list[Row] = []
        if start:
            rows.append([("class:dim", f"   … {start:,} above")])
        for number, option in enumerate(options[start:end], start):
            rows += self._option_rows(option, number == self._cursor, width)
        if len(options) > end:
            rows.append([("class:dim", f"   … and {len(options) - end:,} more")])
        if self.kind == "approval" and not options:
            rows.append([("class:dim", "   Enter says no, with these words")])
        elif self.kind == "rule":
            rows.append([("class:dim", "   Enter saves it and continues; Esc goes back")])
        return rows if self.listening else [[] for _ in rows]

    def _option_rows(self, option: str, highlighted: bool, width: int) -> list[Row]:
        """Draw one option. It is clipped to one row, unless it is highlighted or belongs to an approval."""
        style = "class:chosen" if highlighted else ""
        if highlighted or self.kind == "approval":
            lines = paragraphs(option, style, width - 6)
        else:
            lines = [[(style, clipped(option, width - 3))]]
        lines = hanging(lines, (style, " ❯ " if highlighted else "   "), (style, " " * 6))
        return [padded(line, width, style) for line in lines]
