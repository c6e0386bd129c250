"""Completion of `/commands`, `@paths` and panel ids, and the history of what was typed."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from paneldeck.workspace.ui import fuzzy
from paneldeck.workspace.ui.cells import clipped

if TYPE_CHECKING:
    from paneldeck.workspace.commands.line import CommandLine

_MAX_COMPLETIONS = 60
_HISTORY_ENTRIES = 1_000  # how many are loaded
_Candidate = tuple[str, str]  # the text to insert, and the description beside it


class InputCompleter(Completer):
    """The input line's completer. `line` returns the command line, or None until the session is open."""

    def __init__(self, line: Callable[[], CommandLine | None]) -> None:
        self._line = line

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if line := self._line():
            word = document.get_word_before_cursor(WORD=True)
            for text, meaning in itertools.islice(
                _candidates(line, document.text_before_cursor, word), _MAX_COMPLETIONS
            ):
                if text != word:
                    yield Completion(text, -len(word), clipped(text, 50, keep_end=True), clipped(meaning, 70))


def _candidates(line: CommandLine, typed: str, word: str) -> Iterable[_Candidate]:
    """Return the completions of `word`, which is the last word of `typed`.

    What a command's arguments complete to follows from the capital words in its usage, such as PATH or ID.
    """
    root = line.controller.session.world.root
    if word.startswith("@"):
        return ((f'@"{path}"' if " " in path else f"@{path}", "") for path in _paths(root, word[1:].lstrip('"')))
    if not typed.startswith("/"):
        return []
    if typed == word:
        commands = [(f"/{entry.name}", entry.help) for entry in line.catalog.entries()]
        return _starting_with(word, commands)
    name = typed.partition(" ")[0].removeprefix("/")
    command = line.catalog.commands.get(name)
    if not command:
        return []
    if name == "deck":
        return _starting_with(word, _deck_arguments(root, typed))
    if "PATH" in command.arguments or "FILE" in command.arguments:
        return ((path, "") for path in _paths(root, word))
    return _starting_with(word, _named_arguments(line, name, command.arguments, word))


def _starting_with(word: str, candidates: list[_Candidate]) -> list[_Candidate]:
    return [(text, meaning) for text, meaning in candidates if text.lower().startswith(word.lower())]


def _deck_arguments(root: Path, typed: str) -> list[_Candidate]:
    """Return the actions of /deck, or the names of the saved sets of panels once an action has been typed."""
    from paneldeck.workspace.deck import deck_file

    names = deck_file.names(root) if typed.count(" ") > 1 else ["save", "load"]
    return [(name, "") for name in names]


def _named_arguments(line: CommandLine, name: str, usage: str, word: str) -> list[_Candidate]:
    """Return the panels, agents or skills that the command `name` takes. `usage` describes its arguments."""
    from paneldeck.panels.library import entries_of

    session = line.controller.session
    if name == "reopen":
        return [(panel.id, panel.title) for panel in reversed(session.conversation.shown.closed)]
    if usage.lstrip("[").startswith(("ID", "WHAT")) and name != "resume":
        cards = [card for card in session.conversation.shown.cards.values() if name == "show" or not card.core]
        candidates = [(card.id, card.panel.title) for card in cards]
        if name == "show":
            candidates += [(child.id, child.name) for child in session.conversation.children.values()]
        if "WHAT" in usage:
            if word:
                candidates += [(card.panel.source, card.id) for card in cards if card.panel.source]
            kinds = dict.fromkeys(card.panel.kind for card in cards)
            candidates += [(kind, "") for kind in ("all", *kinds)]
        return candidates
    if name in ("agent", "skill"):
        entries = entries_of(session.world, "agents" if name == "agent" else "skills")
        return [(entry.name, entry.description) for entry in entries.values()]
    return []


def _paths(root: Path, typed: str) -> Iterator[str]:
    """Yield the paths that start with the typed text, and then those anywhere that hold its letters in order."""
    from paneldeck.panels.sources.files.folders import Folders

    folders = Folders(root)
    folder, slash, start = typed.rpartition("/")
    names = folders.listing(root / os.path.expanduser(folder + slash))
    found = [folder + slash + name for name in names if name.lower().startswith(start.lower())]
    yield from found
    if len(typed) > 1 and (start or not found) and typed not in found:
        files = folders.files(root).names()
        parents = {path[: path.rfind("/") + 1] for path in files}
        yield from fuzzy.ranked(typed, {*files, *parents}.difference(found))


class History(FileHistory):
    """The file of submitted lines. Only its owner can read it, and secrets are masked in it."""

    def __init__(self, project_state: Path, line: Callable[[], CommandLine | None]) -> None:
        super().__init__(project_state / "history")
        self._line = line

    def load_history_strings(self) -> Iterable[str]:
        return itertools.islice(super().load_history_strings(), _HISTORY_ENTRIES)

    def store_string(self, string: str) -> None:
        if line := self._line():
            with contextlib.suppress(OSError, UnicodeError):
                os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
                super().store_string(line.controller.session.world.secrets.mask(string))
