"""Bringing things into the deck: files, commands, searches, git, pages and saved decks."""

from __future__ import annotations

import asyncio
from functools import partial

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, typed_words
from paneldeck.panels.live import Live
from paneldeck.panels.sources.system.worker import in_thread
from paneldeck.tools import outside, project, reading, shell
from paneldeck.tools.context import Context, Permission
from paneldeck.workspace.agent import attachments, saved_decks
from paneldeck.workspace.commands.command import command
from paneldeck.workspace.commands.run_as_user import act, act_on_each, show_errors
from paneldeck.workspace.controller import Controller
from paneldeck.workspace.deck import deck_file


@command("open", "PATH[:A-B]|GLOB...", unmasked=True)
async def open_(controller: Controller, text: str) -> str:
    """Open files or line ranges, and pin them"""
    world = controller.session.world
    words = [text] if attachments.exists(world, text) else typed_words(text)
    targets = []
    has_glob = False
    for word in words:
        target = word.removeprefix("@")
        if not attachments.is_glob(world, target):
            targets.append(target)
            continue
        try:
            targets += await in_thread(partial(attachments.expanded, world, target))
            has_glob = True
        except Problem as problem:
            show_errors(controller, [str(problem)])
    works = [partial(attachments.opening, target=target) for target in dict.fromkeys(targets)]
    return await act_on_each(controller, works, pin=True, unasked=not has_glob)


@command("live", "COMMAND", unmasked=True)
async def live(controller: Controller, text: str) -> str:
    """Keep a command's output current: it reruns before a request whenever files have changed"""

    def start(context: Context) -> Live:
        context.permit(Permission("live", text))
        context.world.secrets.learn_project(text)
        return Live.start(context.world, text)

    return await act(controller, start, pin=True, show=True)


@command("deck", "[save|load NAME]")
async def deck(controller: Controller, text: str) -> str:
    """Save the open files, searches and live commands as a deck, or load one. With no argument, list the decks"""
    session = controller.session
    if not text or text.lower() == "list":
        names = await asyncio.to_thread(deck_file.names, session.world.root)
        if not names:
            return "No deck yet. /deck save NAME makes one."
        return f"Decks in {deck_file.FOLDER}: {', '.join(names)}"
    verb, _, name = text.partition(" ")
    verb = verb.lower()
    name = name.strip()
    if verb not in ("save", "load") or not name:
        raise Problem("Usage: /deck save NAME, or /deck load NAME")
    if verb == "save":
        return await in_thread(partial(saved_decks.save, session.deck, name))
    report, errors = await saved_decks.load(session, name)
    show_errors(controller, errors)
    return report


@command("run", "COMMAND", unmasked=True)
async def run(controller: Controller, text: str) -> str:
    """Run a command and open its output, as !COMMAND does. End it with & to run it in the background"""
    background = text.endswith("&") and not text.endswith(("&&", "\\&"))
    script = text[:-1].strip() if background else text
    work = partial(shell.run_command, command=script, timeout=shell.MOST_SECONDS, background=background, workdir=".")
    return await act(controller, work, show=True)


@command("search", "PATTERN")
async def search(controller: Controller, text: str) -> str:
    """Search the project's text"""
    return await act(controller, partial(reading.search, pattern=text), show=True)


@command("find", "GLOB")
async def find(controller: Controller, text: str) -> str:
    """Search the project's file names"""
    return await act(controller, partial(reading.search, glob=text if "*" in text else f"*{text}*"), show=True)


@command("git", "[status|diff|log|show|blame] [ARGS]", unmasked=True)
async def git(controller: Controller, text: str) -> str:
    """Open a git panel that stays current"""
    verb, _, rest = (text or "status").partition(" ")
    return await act(controller, lambda context: project.git(context, verb, rest), show=True)  # type: ignore[arg-type]


@command("github", "issue|pr|checks [N]")
async def github(controller: Controller, text: str) -> str:
    """Open an issue, a pull request or its checks"""
    subject, _, number = text.partition(" ")
    if subject not in ("issue", "pr", "checks"):
        raise Problem(f"Choose issue, pr or checks, not {one_line(subject, 30)!r}.")
    return await act(controller, lambda context: outside.github(context, subject, number), show=True)  # type: ignore[arg-type]


@command("web", "URL", unmasked=True)
async def web(controller: Controller, text: str) -> str:
    """Open a web page as text"""
    return await act(controller, partial(outside.open_url, url=text))
