"""`paneldeck deck`: the live deck of an agent that runs under `paneldeck wrap`. With a command, run that and exit."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import cast, get_args

from paneldeck.panels.base.deck import Actor
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.text import one_line, visible
from paneldeck.workspace.cli.usage import DONE, FAILED, Parser, print_error
from paneldeck.workspace.config.paths import Paths
from paneldeck.workspace.engine import statistics
from paneldeck.workspace.proxy import stored_deck
from paneldeck.workspace.proxy.invocation import WRAPPED_VARIABLE
from paneldeck.workspace.proxy.stored_deck import StoredDeck, Verb
from paneldeck.workspace.store import wrapped
from paneldeck.workspace.store.journal import Journal
from paneldeck.workspace.store.sessions import last_written

_COMMANDS = {  # each one's argument and help
    "panels": ("", "list every panel with its tokens"),
    "stats": ("", "print the meter, the bill and the saving"),
    "show": ("ID", "print all of a panel (P12), a step (S3) or a turn (T2), open or closed"),
    "recall": ("WORDS", "search all that the conversation has held"),
    "close": ("WHAT", "close panels: P8, P8-P12, a path, a glob, a kind such as files, or all"),
    "reopen": ("WHAT", "reopen closed panels, steps or turns"),
    "pin": ("WHAT", "keep panels open"),
    "unpin": ("WHAT", "let pinned panels close again"),
    "clean": ("", "close idle panels and fold old steps now"),
    "conversations": ("", "list this folder's conversations"),
    "delete": ("ID", "delete what is stored of a conversation"),
}


def make_parser() -> Parser:
    rows = (f"  {f'/{name} {argument}':<16}{help}" for name, (argument, help) in _COMMANDS.items())
    parser = Parser(
        prog="paneldeck deck",
        description=__doc__,
        epilog="\n".join(["commands:", *rows]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command",
        nargs="*",
        metavar="/COMMAND",
        help="a command such as /close P8; without one, the live deck is shown",
    )
    parser.add_argument("--session", metavar="ID", help="a conversation's id; by default this folder's newest")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options, more = parser.parse_known_intermixed_args(arguments)
    paths = Paths.of()
    if not options.command:
        parser.parse_args(arguments)  # with no command to take them, unknown flags are an error
        if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
            return _run("panels", [], paths, options.session)
        from paneldeck.workspace.ui import wrapped_screen

        wrapped_screen.main(paths, options.session)
        return DONE
    first, _, rest = options.command[0].partition(" ")  # the whole line may have been quoted
    words = [*rest.split(), *options.command[1:], *more]
    name = first.removeprefix("/").lower()
    if name == "help":
        parser.print_help()
        return DONE
    if name not in _COMMANDS:
        parser.error(f"there is no command {one_line(first, 30)!r}")
    argument, _ = _COMMANDS[name]
    if bool(argument) != bool(words) or (argument == "ID" and len(words) > 1):
        parser.error(f"use it as /{name} {argument}".rstrip())
    return _run(name, words, paths, options.session)


def _run(name: str, words: list[str], paths: Paths, session: str | None) -> int:
    actor: Actor = "model" if os.environ.get(WRAPPED_VARIABLE) else "person"
    if name == "conversations":
        print(visible(_list_conversations(paths)))
        return DONE
    if name == "delete":
        print(_delete(paths, words[0], actor))
        return DONE
    is_change = name in get_args(Verb) or name == "clean"
    with stored_deck.opened(paths, session, actor, writing=is_change) as deck:
        if not is_change:
            print(visible(_read(deck, name, " ".join(words))))
            return DONE
        report, errors = _change(deck, name, shlex.join(words))
        if report:
            print(visible(f"Conversation {deck.name}\n{report}"))
    for error in errors:
        print_error(error)
    return FAILED if errors else DONE


def _change(deck: StoredDeck, name: str, text: str) -> tuple[str, list[str]]:
    """Run a command that changes the deck. Return its report and its errors."""
    if name == "clean":
        return deck.clean(), []
    return deck.change(cast(Verb, name), text)


def _read(deck: StoredDeck, name: str, text: str) -> str:
    if name == "show":
        return deck.show(text).text
    if name == "recall":
        return deck.recall(text)
    state = deck.view()
    if name == "stats":
        return f"Conversation {deck.name}\n{stored_deck.meter_of(state)}"
    table = statistics.table(state, empty=False)
    return "\n".join([f"Conversation {deck.name}", *table, *statistics.recently_closed(state)])


def _list_conversations(paths: Paths) -> str:
    lines = []
    for path in stored_deck.journals_here(paths):
        try:
            with contextlib.closing(Journal(path, writing=False)) as journal:
                title = journal.title
        except Problem as problem:
            title = str(problem)
        lines.append(f"{path.stem}  {datetime.fromtimestamp(last_written(path)):%Y-%m-%d %H:%M}  {title}")
    return "\n".join(lines) or "No agent has been wrapped in this folder."


def _delete(paths: Paths, id: str, actor: Actor) -> str:
    if actor == "model":
        raise Problem("Only the user can delete a conversation, from their own terminal.")
    path = stored_deck.find(paths, id)
    wrapped.delete(path)
    return f"Deleted {path.stem}. The agent's own transcript is unchanged."
