"""Approvals, questions and pickers: one box that takes the input's place until it is answered."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer

from paneldeck.workspace.person import Answer, Question
from paneldeck.workspace.ui.cells import Row, clipped, hanging, padded, paragraphs
from paneldeck.workspace.ui.pager import Pager, blocks_of

_PAUSE_SECONDS, _OPTIONS_SHOWN = 0.6, 8


class Dialog:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._turn = asyncio.Lock()
        self._answer: asyncio.Future[str | None] | None = None
        self.title, self.options, self.at = "", list[str](), 0
        self.shortcuts = ""  # a key for each option of an approval; without them, the person can type
        self.detail = Pager()
        self.typed = Buffer(multiline=False, on_text_changed=lambda _: setattr(self, "at", 0))
        self.last_typing = 0.0

    @property
    def open(self) -> bool:
        return self._answer is not None

    @property
    def matching(self) -> list[str]:
        return [option for option in self.options if self.typed.text.lower() in option.lower()]

    async def _pose(
        self, title: str, options: Sequence[str], shortcuts: str = "", detail: str = "", syntax: str = "text"
    ) -> str | None:
        async with self._turn:
            while (rest := self.last_typing + _PAUSE_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(rest)  # or a letter meant for the draft could approve something
            self.typed.reset()
            self.title, self.options, self.shortcuts, self.at = title, list(options), shortcuts, 0
            self.detail.blocks, self.detail.top = blocks_of(detail, syntax) if detail else [], (0, 0)
            self._answer = asyncio.get_running_loop().create_future()
            self._on_change()
            try:
                return await self._answer
            finally:
                self._answer = None
                self._on_change()

    async def approve(self, question: Question) -> Answer:
        choices = {"y": "Yes, once", "a": f"Always {question.always}", "n": "No", "r": "No, and say why"}
        if not question.always:
            del choices["a"]
        answer = await self._pose(
            question.title, list(choices.values()), "".join(choices), question.detail, question.syntax
        )
        if answer == choices["r"]:
            return Answer(
                "no", await self._pose("Why not, or what instead?", (), "", question.detail, question.syntax) or ""
            )
        return Answer("once" if answer == choices["y"] else "always" if answer and answer == choices.get("a") else "no")

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        return await self._pose(question, options)

    def finish(self, answer: str | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def accept(self) -> None:
        self.finish(self.matching[self.at] if self.matching else self.typed.text.strip() or None)

    def press(self, key: str) -> None:
        if len(key) == 1 and key.lower() in self.shortcuts:
            self.finish(self.options[self.shortcuts.index(key.lower())])

    def move(self, by: int) -> None:
        self.at = (self.at + by) % (len(self.matching) or 1)

    def heading(self, width: int) -> list[Row]:
        return hanging(paragraphs(self.title, "class:strong class:warning", width - 3), ("class:warning", " ? "))[:10]

    def detail_height(self, width: int, most: int) -> int:
        blocks = self.detail.blocks
        return min(most, len(blocks[0].rows(width)) if len(blocks) == 1 else most * bool(blocks))

    def choices(self, width: int) -> list[Row]:
        start = max(0, self.at - _OPTIONS_SHOWN + 1)
        rows: list[Row] = (
            [[("class:warning", "   … more below: PgDn scrolls")]]
            if self.detail.blocks and not self.detail.at_end
            else []
        )
        for number, option in list(enumerate(self.matching))[start : start + _OPTIONS_SHOWN]:
            key = f"{self.shortcuts[number]}  " if self.shortcuts else ""
            row = [
                ("class:accent", f" {'❯' if number == self.at else ' '} {key}"),
                ("", clipped(option, width - 3 - len(key))),
            ]
            rows.append(
                [(f"{style} class:chosen", text) for style, text in padded(row, width)] if number == self.at else row
            )
        return rows
