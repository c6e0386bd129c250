"""The slash commands that become a message: the user's commands and skills, MCP prompts, and /init."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.library import by_any_name, entries_of
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import skills
from paneldeck.workspace.agent.attachments import Expanded
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.session import Session

LINE = re.compile(r"/([\w:.-]*)(?:\s+(.*))?", re.DOTALL)
INIT = (
    "Write an AGENTS.md at the top of this repository, for coding agents that are new to it. First read its README, "
    "its build and CI files, any rules that other agents left, and a little of its code. Give the commands that "
    "build, lint and test it, one test alone too; how its parts fit together; and the conventions that are not "
    "obvious. Put in only what you saw, leave out general advice, and keep it under 60 lines. If there is an "
    "AGENTS.md already, keep what it says, and correct or add only what is needed."
)


@dataclass(frozen=True)
class OwnCommand:
    name: str
    arguments: str
    help: str
    source: str
    message: Callable[[str], Awaitable[str]]  # builds it from the arguments. The caller holds the session's lock


def own_commands(session: Session) -> dict[str, OwnCommand]:
    """Return the user's commands and skills and the MCP prompts, under each of their names in lower case."""
    world = session.world
    found: dict[str, OwnCommand] = {}
    for prompt in session.project.servers.prompts():
        command = OwnCommand(prompt.names[0], prompt.arguments, prompt.help, f"MCP server {prompt.server}", prompt.text)
        found |= dict.fromkeys(prompt.names, command)
    entries = (*entries_of(world, "commands").values(), *entries_of(world, "skills").values())
    for name, entry in by_any_name(entry for entry in entries if entry.for_person).items():
        message = partial(_message, session, entry)
        found[name] = OwnCommand(entry.command, entry.hint, entry.description, world.name(entry.path), message)
    return found


async def _message(session: Session, entry: LibraryEntry, arguments: str) -> str:
    """Expand a command or a skill into its message.

    The file may be anyone's, so what it runs and opens passes the guards that a model's call would.
    """
    world = session.world
    tool_run = ToolRun(session, "person")
    tool_run.guarded = True
    if entry.is_skill:
        tool_run.readable.append(world.resolve(str(entry.path.parent)))
    texts: list[str] = []

    def expand() -> None:
        tool_run.enable_hooks(entry)
        for number, piece in enumerate(skills.pieces_of(entry, world, arguments)):
            texts.append(skills.output_of(tool_run, piece.text, number // 2) if piece.is_command else piece.text)
        skills.bring(tool_run, skills.files_of(entry, world))

    await tool_run.run(expand)
    if tool_run.failed:
        raise Problem(tool_run.error)
    if tool_run.deck.parts or tool_run.deck.announcements:
        await in_thread(partial(session.deck.prepare, tool_run.deck))
    folder = f"\n\n(This skill's files are in {world.name(entry.path.parent)}.)" if entry.is_skill else ""
    return Expanded("".join(texts).strip() + folder, arguments)


async def as_task(session: Session, text: str) -> str:
    """Expand the text of `-p` if it names one of these commands. Return any other text as it is."""
    match = LINE.fullmatch(text.strip())
    if not match:
        return text
    name = match[1].lower().removeprefix("my:")
    arguments = (match[2] or "").strip()
    await session.models.ready()
    session.models.configure()
    commands = await in_thread(partial(own_commands, session))
    if command := commands.get(name):
        return await command.message(arguments)
    session.events.notice(f"/{match[1]} is not a known command or skill, so it is sent as a task.")
    return text
