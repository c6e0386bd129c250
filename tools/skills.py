"""Loading a skill, and what a skill or a command brings with it: its `@files` and its inline commands."""

from __future__ import annotations

import os
import re
from pathlib import Path

from paneldeck.panels import template
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line
from paneldeck.panels.library import Skill, body_with_folders, entry_named
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.sources.documents.markdown import code_in
from paneldeck.panels.world import World
from paneldeck.tools import reading, shell
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import tool

MOST_BROUGHT = 20
_MENTION = re.compile(r"(?<![^\s(])@(\S+?)[.,;:!?)]*(?!\S)")


def pieces_of(entry: LibraryEntry, world: World, arguments: str = "") -> list[template.Piece]:
    """Fill Claude Code's folder variables and the arguments into an entry. Return it as text and commands."""
    return template.filled(body_with_folders(entry, world), arguments, entry.arguments)


def files_of(entry: LibraryEntry, world: World) -> list[Path]:
    """Return the files that an entry mentions as `@file` outside code.

    Each is sought in the working folder, then up to the repository's top, and then beside the entry.
    """
    body = body_with_folders(entry, world)
    code = code_in(body)
    bases = [*reversed(world.levels), entry.path.parent]
    files = []
    for mention in _MENTION.finditer(body):
        word = mention[1]
        if "\0" in word or any(start <= mention.start() < end for start, end, _ in code):
            continue
        candidates = (base / os.path.expanduser(word) for base in bases)
        if file := next(filter(os.path.isfile, candidates), None):
            files.append(file)
    return list(dict.fromkeys(files))


def output_of(context: Context, command: str, number: int) -> str:
    """Run an entry's inline command, counted from 0, under the usual approvals, and return its output.

    If it cannot be run, announce why and return that instead.
    """
    try:
        if number >= MOST_BROUGHT:
            raise Problem(f"Only the first {MOST_BROUGHT} commands are run.")
        confined = context.confines()
        context.permit(Permission("command", command, confined=confined))
        context.world.secrets.learn_project(command)
        context.world.secrets.learn_git_history(command)
        console = shell.run_to_end(context, command, shell.DEFAULT_SECONDS, confined)
    except Problem as problem:
        message = f"[`{one_line(command)}` was not run. {problem}]"
        context.deck.announce(message)
        return message
    text = console.text if console.whole else f"(its output is {context.deck.show(console)})"
    return text if console.passed else f"{text}\n[`{one_line(command)}`: {console.status}]".lstrip("\n")


def bring(context: Context, files: list[Path]) -> None:
    """Open the files as panels, up to a limit, and announce any that are not opened."""
    for path in files[:MOST_BROUGHT]:
        try:
            context.deck.show(reading.open_page(context, str(path)))
        except Problem as problem:
            context.deck.announce(f"{context.world.name(path)} was not opened. {problem}")
    if len(files) > MOST_BROUGHT:
        context.deck.announce(f"Only the first {MOST_BROUGHT} of its {len(files)} files were opened.")


@tool("skills", "reads")
def load_skill(context: Context, name: str) -> None:
    """Load a skill from the library (P2) before work that it covers."""
    entry = entry_named(context.world, "skills", name)
    if not entry.for_model:
        raise Problem(f"Only the user can start that skill, with /{entry.command}.")
    context.permit(Permission("skill", entry.name))
    load(context, entry)


def load(context: Context, entry: LibraryEntry) -> None:
    """Add a skill to the result, with the files that it mentions and the output of its inline commands."""
    context.enable_hooks(entry)
    context.deck.show(Skill.of(context.world, entry))
    bring(context, files_of(entry, context.world))
    commands = [piece.text for piece in pieces_of(entry, context.world) if piece.is_command]
    for number, command in enumerate(commands):
        output = output_of(context, command, number)
        context.deck.say(f"!`{one_line(command)}` gives:\n{output}")
