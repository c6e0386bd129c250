"""Moving between sessions, and leaving."""

from __future__ import annotations

import asyncio
import itertools

from paneldeck.panels.base.errors import Problem
from paneldeck.workspace.commands.command import When, command, number_in
from paneldeck.workspace.controller import Controller

_LONGEST_NAME = 80
_SESSIONS_OFFERED = 30


@command("new", when=When.BETWEEN_TURNS)
async def new(controller: Controller, text: str) -> str:
    """Start an empty session. /clear does the same"""
    await controller.new_session()
    return f"New session {controller.session.conversation.journal.id}. /resume returns to the previous one."


@command("resume", "[ID|NAME]", when=When.BETWEEN_TURNS)
async def resume(controller: Controller, text: str) -> str | None:
    """Switch to another session, or choose from a list"""
    sessions = controller.session.project.sessions
    journal = controller.session.conversation.journal
    if not text:
        listed = await asyncio.to_thread(lambda: list(itertools.islice(sessions.listing(), _SESSIONS_OFFERED)))
        options = [each.line() for each in listed if each.id != journal.id]
        if not options:
            raise Problem("This folder has no other session.")
        more = " `paneldeck sessions` lists the older ones." if len(listed) == _SESSIONS_OFFERED else ""
        if not controller.front.attended:
            return "\n".join([*options, f"/resume ID switches to one.{more}"])
        answer = await controller.front.ask(f"Resume which session?{more}", options)
        if not answer:
            return None
        text = answer.partition("  ")[0]
    if await asyncio.to_thread(sessions.path_of, text) == journal.path:
        return "You are already in that session."
    await controller.resume(text)
    return f"Resumed session {controller.session.conversation.journal.id}."


@command("fork", "[TURN]", when=When.BETWEEN_TURNS)
async def fork(controller: Controller, text: str) -> str:
    """Continue in a copy of this session, as it is or as it was just before a turn"""
    original = controller.session.conversation.journal
    turn = number_in(text.upper().removeprefix("T"))
    if text and not turn:
        raise Problem("Usage: /fork [TURN], as in /fork T3. /rewind lists the turns.")
    if not original.about():
        raise Problem("There is nothing to fork yet.")
    id = await asyncio.to_thread(controller.session.project.sessions.fork, original, turn)
    message = next(original.units(f"T{turn}")).parts[0].text if turn else ""
    await controller.resume(id, same_model=True)
    if message and controller.front.attended:
        controller.front.restore_draft(message)
    where = f" as it was before T{turn}" if turn else ""
    changes = ", and keep the later turns' changes" if turn else ""
    return (
        f"This is now session {id}, a fork of {original.id}{where}. /resume {original.id} returns to the original. "
        f"The files on disk are shared by both{changes}: an edit or an /undo in one shows in the other."
    )


@command("rename", "NAME", when=When.AT_ONCE)
async def rename(controller: Controller, text: str) -> str:
    """Name this session, for the lists and for --resume"""
    journal = controller.session.conversation.journal
    name = " ".join(text.split())
    if len(name) > _LONGEST_NAME:
        raise Problem(f"A name can have at most {_LONGEST_NAME} characters.")
    journal.label(name=name)
    return f"Session {journal.id} is now called {name}."


@command("quit", when=When.AT_ONCE)
async def quit_(controller: Controller, text: str) -> None:
    """Leave paneldeck. --continue resumes the session"""
    controller.quitting = True
