"""Undoing turns, and bringing them back."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import join_first, one_line
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.workspace.commands.command import When, command, number_in
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Rewound
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.turns import Turn, files_of, standing_turns, turn_with
from paneldeck.workspace.undo import rewinding

_MESSAGE_COLUMNS = 40  # in a turn's line, so that its files fit beside it
_FILES_NAMED = 8
_FLAGS = {"skip": "skip", "all": "all", "preview": "preview", "dry-run": "preview", "n": "preview"}


def _options(words: Sequence[str], usage: str) -> rewinding.Options:
    """Parse words such as `all` and `--preview`. For any other word, raise `Problem` with the usage."""
    flags = [word.lower().lstrip("-") for word in words]
    if not all(flag in _FLAGS for flag in flags):
        raise Problem(usage)
    return rewinding.Options(**{_FLAGS[flag]: True for flag in flags})


async def _rewind(controller: Controller, number: int | None, options: rewinding.Options) -> str:
    """Go back to just before a turn, or the last one, and hand its messages back to the user."""
    journal = controller.session.conversation.journal
    turns = await asyncio.to_thread(standing_turns, journal)
    if not turns:
        raise Problem("There is no turn to undo.")
    turn = turn_with(turns, number) if number else turns[-1]
    with _announcing_turns(controller):
        try:
            return await _rewind_or_ask(controller, turn.number, options)
        finally:  # an interrupt may come too late to stop it
            if turn.number not in journal.turns():
                controller.front.restore_draft("\n".join(turn.typed))


@contextlib.contextmanager
def _announcing_turns(controller: Controller) -> Iterator[None]:
    """Tell the front end which turns the block has undone or brought back, however it ends."""
    journal = controller.session.conversation.journal
    before = journal.turns().keys()
    try:
        yield
    finally:
        after = journal.turns().keys()
        if changed := before ^ after:
            controller.session.events.emit(Rewound(tuple(sorted(changed)), undone=len(after) < len(before)))


async def _rewind_or_ask(controller: Controller, turn: int, options: rewinding.Options) -> str:
    """Go back to just before a turn. If some changes may be the user's own, ask what to do with them."""
    session = controller.session
    try:
        return await in_thread(partial(rewinding.rewind, session.deck, session.recorder, turn, options))
    except rewinding.Unsure as unsure:
        choices = {
            "Leave them, and undo the rest": rewinding.Options(skip=True),
            "Undo them too, and keep a copy": rewinding.Options(all=True),
        }
        answer = await controller.front.ask(unsure.question, list(choices))
        if answer not in choices:
            raise
    return await in_thread(partial(rewinding.rewind, session.deck, session.recorder, turn, choices[answer]))


@command("undo", "[all] [skip] [preview]", when=When.BETWEEN_TURNS)
async def undo(controller: Controller, text: str) -> str:
    """Undo the last turn. `all` includes changes that may be yours, and `skip` leaves files that block the undo"""
    options = _options(text.split(), "Usage: /undo [all] [skip] [preview]. /rewind goes further back.")
    return await _rewind(controller, None, options)


@command("redo", "[skip] [preview]", when=When.BETWEEN_TURNS)
async def redo(controller: Controller, text: str) -> str:
    """Reverse the last /undo or /rewind"""
    options = _options(text.split(), "Usage: /redo [skip] [preview]")
    with _announcing_turns(controller):
        return await in_thread(partial(rewinding.redo, controller.session.deck, controller.session.recorder, options))


def _turn_line(journal: Journal, turn: Turn) -> str:
    files = join_first(files_of(journal, turn), _FILES_NAMED) or "no files"
    return f"T{turn.number}  {one_line(turn.messages[0], _MESSAGE_COLUMNS)} · {one_line(files, 400)}"


@command("rewind", "[TURN [all] [skip] [preview]]", when=When.BETWEEN_TURNS)
async def rewind(controller: Controller, text: str) -> str:
    """Return to just before a turn. With no turn, choose it from a list"""
    journal = controller.session.conversation.journal
    if not text:
        lines = await asyncio.to_thread(lambda: [_turn_line(journal, turn) for turn in standing_turns(journal)])
        if not (lines and controller.front.attended):
            return "\n".join(lines) or "There is no turn yet."
        answer = await controller.front.ask(
            "Rewind to just before which turn? It and all later turns are undone.", lines[::-1]
        )
        if not answer:
            return "Nothing was changed."
        text = answer.split()[0] if answer in lines else answer
    usage = "Usage: /rewind [TURN [all] [skip] [preview]], as in /rewind T3."
    turn, *words = text.upper().removeprefix("T").split() or [""]
    if not number_in(turn):
        raise Problem(usage)
    return await _rewind(controller, int(turn), _options(words, usage))
