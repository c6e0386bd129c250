"""Saves the working set as references, and opens them again with today's content.

A deck may be someone else's, so each of its lines passes the guards that a model's call would.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any, cast, get_args

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.history import History
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import join_first, one_line, plural
from paneldeck.panels.github import Subject
from paneldeck.panels.library import Skill, entry_named
from paneldeck.panels.live import Live
from paneldeck.panels.sources.files.globs import from_folder
from paneldeck.panels.sources.secrets.masking import PLACEHOLDER
from paneldeck.tools import outside, paths, project, reading
from paneldeck.tools.context import Context, Permission
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import attachments, person_input
from paneldeck.workspace.approvals.gate import LIVE_COMMANDS
from paneldeck.workspace.deck import deck_file, reports
from paneldeck.workspace.deck.deck_file import Line
from paneldeck.workspace.deck.prepare import Deck
from paneldeck.workspace.session import Session

_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def save(deck: Deck, name: str) -> str:
    """Write the references of the open panels to a deck file, and return a report for the user."""
    world = deck.world
    path = deck_file.path_of(world.root, name, must_exist=False)
    lines: dict[str, Line] = {}  # by their text, so that none is written twice
    left_out: list[str] = []
    for card in sorted(deck.conversation.state.dynamic(), key=lambda card: int(card.id[1:])):
        if card.standing.closing or isinstance(card.panel, History):
            continue
        if why := _why_unsavable(card.panel):
            left_out.append(f"{card.id} {card.panel.kind} {one_line(card.panel.title, 30)} ({why})")
        else:
            line = Line.of(card.panel.reference, card.standing.pin is not None)
            lines[line.written()] = line
    skipped = f" Left out: {join_first(left_out, 10)}." if left_out else ""
    if not lines:
        raise Problem(f"Nothing was saved: no file, search, git panel or live command is open.{skipped}")
    if len(lines) > deck_file.MOST_LINES:
        raise Problem(f"Nothing was saved: a deck holds at most {deck_file.MOST_LINES} panels.")
    verb = "Replaced" if path.exists() else "Saved"
    with world.processes.guard.own_change([path]):
        deck_file.write(path, list(lines.values()))
    if commands := [line.rest for line in lines.values() if line.kind == "live"]:
        deck.project.grants.add(LIVE_COMMANDS, *commands)  # they are the user's own
    return f"{verb} {world.name(path)}, with {plural(len(lines), 'panel')}.{skipped}"


def _why_unsavable(panel: Panel) -> str:
    """Return the reason why the panel cannot be a line of a deck, or "" if it can."""
    words = " ".join(panel.reference)
    if not words:
        return "a snapshot"
    if PLACEHOLDER.search(words):
        return "it names a secret"
    return "it takes more than one line" if "\n" in words or "\r" in words else ""


async def load(session: Session, name: str) -> tuple[str, list[str]]:
    """Open a saved deck. Return a report of what was opened, and an error for each line that was not.

    The caller holds the session's lock.
    """
    path = deck_file.path_of(session.world.root, name)
    lines = await asyncio.to_thread(deck_file.read, path)
    where = session.world.name(path)
    if not lines:
        raise Problem(f"{where} names nothing to open.")
    works = []
    for line in lines:
        preface = f"{where}, line {line.number} ({one_line(line.written(), 60)}): "
        works.append((preface, partial(_open, line, f"the deck {path.stem}")))
    said, errors = await person_input.act_on_each(session, works, guarded=True)
    last_of_each = {each.panel or each.text: each for each in said}
    opened = sum(bool(each.panel) for each in last_of_each.values())
    total = f"Loaded {plural(opened, 'panel')} from the deck {path.stem}"
    if errors:
        total += f"; {plural(len(errors), 'line')} could not be opened"
    sizes = reports.with_sizes(session.conversation.state, list(last_of_each.values()))
    return "\n".join([*sizes, f"{total}."]), errors


def _open(line: Line, source: str, context: Context) -> None:
    opener = _OPENERS.get(line.kind)
    if opener is None:
        raise Problem(f"A line starts with one of {', '.join(_OPENERS)}, with or without `pin` before it.")
    if not line.rest:
        raise Problem(f"Something must follow `{line.kind}`.")
    if line.kind == "live":
        context.permit(Permission("live", line.rest, lambda: source))
    for make in opener(line, context):
        panel = make(context)
        if isinstance(panel, Panel):
            id = context.deck.show(panel)
            if id and line.pinned:
                context.deck.pin(id, True)


Maker = Callable[[Context], Outcome]


def _file(line: Line, context: Context) -> list[Maker]:
    path, *rest = line.words
    spans = [span for word in rest for span in word.split(",") if span]
    if not all(map(_SPAN.fullmatch, spans)):
        raise Problem("Write one path, in quotes if it has spaces, and then any ranges, as in 10-40.")
    targets = [f"{path}:{span}" for span in spans] or [path]
    if attachments.is_glob(context.world, path):
        folder, _ = from_folder(path, context.world.root)
        paths.readable(context, str(folder or "."))
        targets = attachments.expanded(context.world, path)
    return [partial(attachments.attaching, target=target) for target in targets]


def _search(line: Line, context: Context) -> list[Maker]:
    pattern, *rest = line.words
    given = {name.lower(): value for name, _, value in (word.partition("=") for word in rest)}
    lines = given.pop("context", "0")
    if given.keys() - {"path", "glob"} or not re.fullmatch(r"[0-9]{1,9}", lines):
        raise Problem("Write the pattern, in quotes if it has spaces, and then any of path=, glob= and context=.")
    return [lambda context: reading.search(context, pattern, given.get("path", "."), given.get("glob", ""), int(lines))]


def _git(line: Line, context: Context) -> list[Maker]:
    verb, _, rest = line.rest.partition(" ")
    return [partial(project.git, command=cast(Any, verb), args=rest)]  # it refuses all but the verbs that read


def _live(line: Line, context: Context) -> list[Maker]:
    return [lambda context: Live.start(context.world, line.rest)]


def _skill(line: Line, context: Context) -> list[Maker]:
    entry = entry_named(context.world, "skills", " ".join(line.words))
    context.permit(Permission("skill", entry.name))
    context.enable_hooks(entry)
    return [lambda context: Skill.of(context.world, entry)]


def _web(line: Line, context: Context) -> list[Maker]:
    return [partial(outside.open_url, url=" ".join(line.words))]


def _github(line: Line, context: Context) -> list[Maker]:
    subject, _, number = line.rest.partition(" ")
    if subject not in get_args(Subject):
        raise Problem(f"Choose one of {', '.join(get_args(Subject))}.")
    return [partial(outside.github, subject=cast(Subject, subject), number=number)]


_OPENERS: dict[str, Callable[[Line, Context], list[Maker]]] = {
    "file": _file,
    "search": _search,
    "git": _git,
    "live": _live,
    "skill": _skill,
    "web": _web,
    "github": _github,
}
