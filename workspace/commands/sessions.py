"""Moving between sessions, and leaving."""

from __future__ import annotations

import asyncio
import itertools

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.commands.command import command, number_in
from paneldeck.workspace.commands.context import between_turns
from paneldeck.workspace.controller import Controller

_LONGEST_NAME = 80


@command("new")
async def new(controller: Controller, text: str) -> str:
    """Start an empty session; /clear does the same"""
    between_turns(controller)
    await controller.switch(False)
    return f"New session {controller.session.conversation.journal.id}. /resume goes back."


@command("resume", "[ID|NAME]")
async def resume(controller: Controller, text: str) -> str | None:
    """Switch to another session, or choose from a list"""
    between_turns(controller)
    session = controller.session
    if not text:
        listed = await asyncio.to_thread(lambda: list(itertools.islice(session.project.sessions.listing(), 30)))
        if not (options := [each.line() for each in listed if each.id != session.conversation.journal.id]):
            raise Problem("This folder has no other session.")
        if not (text := await controller.front.ask("Resume which session?", options) or ""):
            return None
        text = text.partition("  ")[0]
    if await asyncio.to_thread(session.project.sessions.path_of, text) == session.conversation.journal.path:
        return "That is this session."
    await controller.switch(text)
    return f"Resumed session {controller.session.conversation.journal.id}."


@command("fork", "[TURN]")
async def fork(controller: Controller, text: str) -> str:
    """Go on in a copy of this session, as it is or as it was just before a turn"""
    between_turns(controller)
    old, turn = controller.session, number_in(text.upper().removeprefix("T"))
    if text and not turn:
        raise Problem("Usage: /fork [TURN], as in /fork T3. /rewind lists the turns.")
    if not old.conversation.journal.about():
        raise Problem("There is nothing to fork yet.")
    id = await asyncio.to_thread(old.project.sessions.fork, old.conversation.journal, turn)
    message = next(old.conversation.journal.units(f"T{turn}")).parts[0].text if turn else ""
    await controller.switch(id, same_model=True)
    if message and controller.front.attended:
        controller.front.give_back(message)
    where, changes = (f" as it was before T{turn}", ", and keep the later turns' changes") if turn else ("", "")
    return (
        f"This is now session {id}, a fork of {old.conversation.journal.id}{where}. "
        f"/resume {old.conversation.journal.id} goes back. "
        f"The files on disk are shared by both{changes}: an edit or an /undo in one shows in the other."
    )


@command("rename", "NAME", waits=False)
async def rename(controller: Controller, text: str) -> str:
    """Name this session, for the lists and for --resume"""
    journal = controller.session.conversation.journal
    if len(name := " ".join(text.split())) > _LONGEST_NAME:
        raise Problem(f"A name can have at most {_LONGEST_NAME} characters.")
    journal.label(name=name)
    return f"Session {journal.id} is now called {name}."


@command("quit", waits=False)
async def quit_(controller: Controller, text: str) -> None:
    """Leave; --continue resumes the session"""
    controller.quitting = True
