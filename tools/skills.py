"""Loading a skill, and what a skill or a command brings with it: its `@files` and its inline commands."""

from __future__ import annotations

import os
import re
from pathlib import Path

from paneldeck.panels import template
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import Skill, entry_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.sources.documents.markdown import code_in
from paneldeck.panels.world import World
from paneldeck.tools import reading, shell
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import tool

MOST_BROUGHT = 20
_MENTION = re.compile(r"(?<![^\s(])@(\S+?)[.,;:!?)]*(?!\S)")


def pieces_of(entry: LibraryEntry, world: World, arguments: str = "") -> list[template.Piece]:
    known = {"CLAUDE_SKILL_DIR": entry.path.parent, "CLAUDE_PROJECT_DIR": world.folders.top}
    return template.filled(
        re.sub(r"\$\{(\w+)\}", lambda m: str(known.get(m[1], m[0])), entry.body), arguments, entry.arguments
    )


def files_of(entry: LibraryEntry, world: World) -> list[Path]:
    """Each `@file` is sought in the working folder, up to the repository's top, and beside the entry."""
    code, bases = code_in(entry.body), [*reversed(world.levels), entry.path.parent]
    words = (m[1] for m in _MENTION.finditer(entry.body) if not any(a <= m.start() < b for a, b, _ in code))
    places = ((base / os.path.expanduser(word) for base in bases) for word in words if "\0" not in word)
    return list(dict.fromkeys(filter(None, (next(filter(os.path.isfile, each), None) for each in places))))


def output_of(context: Context, command: str, number: int) -> str:
    """Runs an inline command under the usual approvals. What went wrong is said, and stands in for its output."""
    try:
        if number >= MOST_BROUGHT:
            raise Problem(f"Only the first {MOST_BROUGHT} commands are run.")
        context.permit(Permission("command", command, confined=(confined := context.confines())))
        context.world.secrets.look_around(command)
        context.world.secrets.look_back(command)
        console = shell.finished(context, command, shell.DEFAULT_SECONDS, confined)
    except Problem as problem:
        context.deck.announce(said := f"[`{one_line(command)}` was not run. {problem}]")
        return said
    text = console.text if console.whole else f"(its output is {context.deck.show(console)})"
    return text if console.passed else f"{text}\n[`{one_line(command)}`: {console.status}]".lstrip("\n")


def bring(context: Context, files: list[Path]) -> None:
    for number, path in enumerate(files):
        try:
            if number == MOST_BROUGHT:
                return context.deck.announce(f"Only the first {MOST_BROUGHT} of its {len(files)} files were opened.")
            context.deck.show(reading.open_page(context, str(path)))
        except Problem as problem:
            context.deck.announce(f"{context.world.name(path)} was not opened. {problem}")
    return None


@tool("skills", "reads")
def load_skill(context: Context, name: str) -> None:
    """Load a skill from the library (P2) before work that it covers."""
    entry = entry_named(context.world, "skills", name)
    if not entry.for_model:
        raise Problem(f"Only the person can start that skill, with /{entry.command}.")
    context.permit(Permission("skill", entry.name))
    load(context, entry)


def load(context: Context, entry: LibraryEntry) -> None:
    context.deck.show(Skill.of(context.world, entry))
    bring(context, files_of(entry, context.world))
    for number, piece in enumerate(piece for piece in pieces_of(entry, context.world) if piece.is_command):
        context.deck.say(f"!`{one_line(piece.text)}` gives:\n{output_of(context, piece.text, number)}")
