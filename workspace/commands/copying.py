"""Copying the last answer, or a code block of it, to the user's clipboard."""

from __future__ import annotations

import asyncio

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, plural, visible
from paneldeck.workspace.commands.command import When, command, number_in
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.store.journal import Journal

_USAGE = "Usage: /copy copies the last answer, /copy 2 its second code block, and /copy code lets you choose one."


def _last_answer(journal: Journal) -> str:
    """Return the model's latest words in a turn that has not been undone, or "" if there are none."""
    for turn in reversed(journal.turns()):
        replies = [unit.reply.text for unit in journal.units(f"T{turn}") if unit.reply and unit.reply.text.strip()]
        if replies:
            return replies[-1]
    return ""


def _code_blocks(markdown: str) -> list[str]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark", {"html": False}).parse(markdown)
    return [token.content.removesuffix("\n") for token in tokens if token.type in ("fence", "code_block")]


async def _choose(front: FrontEnd, blocks: list[str]) -> int | None:
    """Return the number of the block that the user wants, or None if they want none."""
    if len(blocks) < 2:
        return 1
    options = [f"Block {number}: {one_line(block, 60)}" for number, block in enumerate(blocks, 1)]
    answer = await front.ask("Copy which code block?", options)
    return options.index(answer) + 1 if answer in options else number_in(answer or "")


@command("copy", "[N|code]", when=When.AT_ONCE)
async def copy(controller: Controller, text: str) -> str:
    """Copy the last answer, or its Nth code block"""
    words = [word for word in text.lower().split() if word != "code"]
    number = number_in(" ".join(words))
    if words and number is None:
        raise Problem(_USAGE)
    answer = await asyncio.to_thread(_last_answer, controller.session.conversation.journal)
    if not answer:
        raise Problem("There is no answer to copy yet.")
    blocks = await asyncio.to_thread(_code_blocks, answer)
    if not text:
        controller.front.copy(visible(answer))
        hint = f" It has {plural(len(blocks), 'code block')}: /copy 1 copies the first." if blocks else ""
        return f"Copied the last answer, {plural(len(answer), 'character')}.{hint}"
    if number is None:
        number = await _choose(controller.front, blocks)
    if number is None:
        return "Nothing was copied."
    if not 1 <= number <= len(blocks):
        raise Problem(f"There is no code block {number}: the last answer has {len(blocks) or 'none'}.")
    block = blocks[number - 1]
    controller.front.copy(visible(block))
    return f"Copied code block {number} of {len(blocks)}, {plural(len(block.splitlines()), 'line')}."
