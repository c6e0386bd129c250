"""Looking over the work: its diff, a review of it, and the conversation as a file."""

from __future__ import annotations

import asyncio
import itertools
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import MAX_CHARS, Output, excerpt
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import one_line, plural
from paneldeck.panels.git import Git
from paneldeck.panels.library import entry_named
from paneldeck.panels.sources.files import disk
from paneldeck.panels.sources.files.globs import glob_matcher
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.panels.world import World
from paneldeck.tools.context import Brief
from paneldeck.workspace.agent.own_commands import own_commands
from paneldeck.workspace.agent.review import ReviewRequest
from paneldeck.workspace.approvals.questions import Question
from paneldeck.workspace.commands.command import When, command
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.events import Shown
from paneldeck.workspace.front_end import FrontEnd
from paneldeck.workspace.session import Session
from paneldeck.workspace.store import export as exporting
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.turns import Turn, standing_turns, turn_with
from paneldeck.workspace.undo.diff import changed_files, report

_TURN = re.compile(r"[Tt]([0-9]{1,9})(?:\s+|$)")
_REQUESTS_QUOTED = 10  # the latest of the user's messages, which tell the reviewer what the changes are for


def _turn_and_rest(journal: Journal, text: str) -> tuple[Turn | None, str]:
    """Split a leading turn, such as T3, from a command's text."""
    match = _TURN.match(text)
    if not match:
        return None, text
    return turn_with(standing_turns(journal), int(match[1])), text[match.end() :]


def _unquoted(path: str) -> str:
    return path.removeprefix("@").strip("'\"")


def _path_filter(world: World, name: str) -> Callable[[Path], bool]:
    """Return a test for the paths that a file's name, a folder's or a glob covers. No name covers all."""
    if not name:
        return lambda path: True
    places = world.resolve(name), Path(os.path.normpath(world.root / name))  # a link is a changed file of its own
    is_glob = re.search(r"[*?\[{]", name) is not None

    def covers(path: Path) -> bool:
        if any(map(path.is_relative_to, places)):
            return True
        return is_glob and glob_matcher(name)(world.name(path), os.path.relpath(path, world.root))

    return covers


@command("diff", "[TURN] [PATH]", when=When.AT_ONCE, unmasked=True)
async def diff(controller: Controller, text: str) -> Shown:
    """Show what the agent and its commands have changed: all of it, or in one turn, file or folder"""
    session = controller.session
    turn, rest = await asyncio.to_thread(_turn_and_rest, session.conversation.journal, text)
    path = _unquoted(rest)
    await asyncio.to_thread(session.recorder.settle)
    wanted = _path_filter(session.world, path)
    diffs = await asyncio.to_thread(changed_files, session.conversation.journal, session.world, turn, wanted)
    scope = f" in T{turn.number}" if turn else ""
    if diffs:
        return Shown(report(diffs, scope), "diff")
    if path:
        named = one_line(session.world.secrets.mask(path))
        return Shown(f"The agent has changed no file at {named}{scope}. /diff with no path lists what it has changed.")
    return Shown(f"The agent has changed no file{scope}.")


def _agents_changes(session: Session, turn: Turn | None) -> list[Panel]:
    """Return the diff for the reviewer, without the files that the model may not read. The list may be empty."""
    world = session.world
    session.recorder.settle()
    diffs = changed_files(session.conversation.journal, world, turn, lambda path: not world.denied(path))
    if not diffs:
        return []
    text = excerpt(report(diffs), MAX_CHARS, "open the files")
    return [Output("the changes to review", text, world.size_limits.output_chars)]


def _uncommitted_changes(world: World) -> list[Panel]:
    """Return git's status and diffs, or nothing if the tree is clean or is no repository."""
    if world.git.branch() is None:
        return []
    status = Git.open(world, ("status", "--untracked-files=all"))
    if not status.text.strip().partition("\n")[2]:  # the first line is the branch
        return []
    diffs = (Git.open(world, arguments) for arguments in (("diff", "--cached"), ("diff",)))
    return [status, *(each for each in diffs if each.text.strip())]


def _review_request(session: Session, text: str) -> ReviewRequest:
    """Gather what is to be reviewed. Raise `Problem` if there is nothing, and the user has named nothing else."""
    turn, wishes = _turn_and_rest(session.conversation.journal, text)
    agent = entry_named(session.world, "agents", "reviewer")
    session.hooks_in_force.require_guards_of(agent)
    purpose = ""
    if panels := _agents_changes(session, turn):
        subject = f"the changes of T{turn.number}" if turn else "this session's changes"
        turns = [turn] if turn else standing_turns(session.conversation.journal)
        asked = [f"- {one_line(message, 500)}" for each in turns for message in each.messages]
        purpose = "\n".join(["\n\nThe user had asked the author:", *asked[-_REQUESTS_QUOTED:]])
    elif turn:
        raise Problem(f"There is nothing to review: T{turn.number} changed no file.")
    elif panels := _uncommitted_changes(session.world):
        subject = "the uncommitted changes"
    elif wishes:
        subject = "this"
    else:
        raise Problem("There is nothing to review: the agent has changed no file, and nothing is uncommitted.")
    request = ReviewRequest(f"Review {subject}: {wishes}" if wishes else f"Review {subject}.")
    name = "builtin:review" if "review" in own_commands(session) else "review"
    request.typed = f"/{name} {text}".strip()
    request.brief = Brief(request + purpose, agent, tuple(("", panel) for panel in panels), read_only=True)
    return request


@command("review", "[TURN] [FOCUS]", when=When.BETWEEN_TURNS)
async def review(controller: Controller, text: str) -> None:
    """Have a second agent review the agent's changes, or else the uncommitted ones. It can run tests, but not edit"""
    controller.say(await in_thread(partial(_review_request, controller.session, text)))


def _unused_name(folder: Path, session_id: str) -> Path:
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder / f"paneldeck-{session_id}{suffix}.md" for suffix in suffixes)
    return next(path for path in paths if not os.path.lexists(path))


async def _may_overwrite(front: FrontEnd, name: str) -> bool:
    if not front.attended:
        raise Problem(
            f"{name} exists, and was not overwritten because paneldeck cannot ask you here. Name another file."
        )
    labels = {"y": "Overwrite it", "n": "Keep it"}
    answer = await front.confirm(Question(f"{name} exists. Overwrite it?", "", "text", "", labels=labels))
    return answer.verdict != "no"


@command("export", "[FILE]", when=When.AT_ONCE, unmasked=True)
async def export(controller: Controller, text: str) -> str:
    """Write the whole conversation to a Markdown file, with secrets masked"""
    world = controller.session.world
    journal = controller.session.conversation.journal
    if next(journal.units(), None) is None:
        raise Problem("There is no conversation to export yet.")
    path = world.resolve(_unquoted(text) or ".")
    if path.is_dir() or text.endswith("/"):
        path = _unused_name(path, journal.id)
    name = world.secrets.mask(world.name(path))
    if path.exists() and not path.is_file():
        raise Problem(f"{name} is not a regular file. Name another.")
    if path.exists() and not await _may_overwrite(controller.front, name):
        return f"Nothing was exported, and {name} is unchanged."

    def write() -> int:
        world.secrets.learn_project()
        disk.write(path, exporting.markdown(journal, world.secrets.mask).encode(errors="replace"), name, mode=0o600)
        return len(standing_turns(journal))

    turns = await asyncio.to_thread(write)
    return f"Wrote the conversation ({plural(turns, 'turn')}) to {name}."
