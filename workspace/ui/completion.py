"""Completes `/commands`, `@paths` and panel ids, and keeps the history of what was typed."""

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

from paneldeck.workspace.ui.cells import clipped

if TYPE_CHECKING:
    from paneldeck.workspace.commands.line import CommandLine

_FILES_SEARCHED, _MOST, _HISTORY = 20_000, 60, 1_000


class Completing(Completer):
    def __init__(self, line: Callable[[], CommandLine | None]) -> None:
        self._line = line

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        if line := self._line():
            word = document.get_word_before_cursor(WORD=True)
            for text, meaning in itertools.islice(_candidates(line, document.text_before_cursor, word), _MOST):
                if text != word:
                    yield Completion(text, -len(word), clipped(text, 50, keep_end=True), clipped(meaning, 70))


def _candidates(line: CommandLine, typed: str, word: str) -> Iterator[tuple[str, str]]:
    from paneldeck.panels.library import entries_of
    from paneldeck.workspace.deck import deck_file

    session, name = line.controller.session, typed.partition(" ")[0].removeprefix("/")
    command = line.commands.get(name) if typed.startswith("/") and typed != word else None
    choices: list[tuple[str, str]] = []
    if word.startswith("@"):
        yield from ((f'@"{path}"' if " " in path else f"@{path}", "") for path in _paths(session.world.root, word[1:]))
    elif typed == word and word.startswith("/"):
        choices = [(f"/{name}", help) for commands in line.offered().values() for name, _, help in commands]
    elif command and name == "deck":
        names = deck_file.names(session.world.root) if typed.count(" ") > 1 else ["save", "load"]
        choices = [(each, "") for each in names]
    elif command and ("PATH" in command.arguments or "FILE" in command.arguments):
        yield from ((path, "") for path in _paths(session.world.root, word))
    elif command and name == "reopen":
        choices = [(gone.id, gone.title) for gone in reversed(session.conversation.shown.closed)]
    elif command and command.arguments.lstrip("[").startswith(("ID", "WHAT")) and name != "resume":
        cards = [card for card in session.conversation.shown.cards.values() if name == "show" or not card.core]
        choices = [(card.id, card.panel.title) for card in cards]
        choices += [(child.id, child.name) for child in session.conversation.children.values() if name == "show"]
        if "WHAT" in command.arguments:
            choices += [(card.panel.source, card.id) for card in cards if card.panel.source and word]
            choices += [(each, "") for each in ("all", *dict.fromkeys(card.panel.kind for card in cards))]
    elif command and name in ("agent", "skill"):
        choices = [
            (b.name, b.description)
            for b in entries_of(session.world, "agents" if name == "agent" else "skills").values()
        ]
    yield from (choice for choice in choices if choice[0].lower().startswith(word.lower()))


def _paths(root: Path, typed: str) -> Iterator[str]:
    """What is in the folder that was typed; failing that, files anywhere whose path holds the text."""
    from paneldeck.panels.sources.files.folders import Folders

    folders, (folder, slash, start) = Folders(root), typed.rpartition("/")
    names = folders.listing(root / os.path.expanduser(folder + slash))
    if found := [folder + slash + name for name in names if name.lower().startswith(start.lower())]:
        yield from found
    elif len(typed) > 1:
        paths = folders.files(root).names()[:_FILES_SEARCHED]
        yield from (path for path in paths if typed.lower() in path.lower())


class History(FileHistory):
    """Readable by its owner only, and with secrets masked."""

    def __init__(self, project_state: Path, line: Callable[[], CommandLine | None]) -> None:
        super().__init__(project_state / "history")
        self._line = line

    def load_history_strings(self) -> Iterable[str]:
        return itertools.islice(super().load_history_strings(), _HISTORY)

    def store_string(self, string: str) -> None:
        if line := self._line():
            with contextlib.suppress(OSError, UnicodeError):
                os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
                super().store_string(line.controller.session.world.secrets.mask(string))
