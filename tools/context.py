"""All that a tool is given. It runs on a worker thread, so it may block, and should heed `stop`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from paneldeck.panels.base.deck import Actor, Card
from paneldeck.panels.base.diffs import Edit
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.file import File
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.seen_lines import SeenLines
from paneldeck.panels.sources.processes.shell_folder import written_from_root
from paneldeck.panels.web_search import Findings
from paneldeck.panels.world import World
from paneldeck.tools.search_query import Query

P = TypeVar("P", bound=Panel)


@dataclass(frozen=True)
class Permission:
    """Something that a tool is about to do."""

    kind: Literal[
        "read",
        "edit",
        "command",
        "keys",
        "callback",
        "live",
        "web",
        "mcp",
        "skill",
        "agent",
        "outside",
        "tool",
        "websearch",
    ]
    subject: str  # the resolved path, the command, the address or the tool
    preview: Callable[[], str] = str  # a diff or the arguments, worked out only if the user is asked
    confined: bool = False  # the command will run in the sandbox
    edit: Callable[[], Edit] | None = None
    moot: Callable[[], bool] = lambda: False  # tells whether the file has changed, so that the edit no longer applies
    whole: bool = False  # an edit creates the file, or replaces all of it
    only_edits: bool = False  # for a program's or a package's tool: all that it does is edit files
    folder: str = "."  # where a command starts: from the project's root, or absolute if it is outside

    @property
    def written(self) -> str:
        """The subject as it is shown and recorded. A command that starts elsewhere has its `cd` in front."""
        return written_from_root(self.subject, self.folder) if self.kind in ("command", "outside") else self.subject


@dataclass(frozen=True)
class Brief:
    """What a sub-agent is given."""

    task: str
    agent: LibraryEntry
    hand: tuple[tuple[str, Panel], ...]  # each panel with the id that it keeps, if it has one
    read_only: bool = False  # it may run tests but not edit, even if its agent's file would let it


class Deck(Protocol):
    """The deck, and the result in the making.

    Changes to the deck are saved with the result, also when the tool fails or is interrupted. Closing a console ends
    its process at once. All text is masked on its way in.
    """

    seen_lines: dict[str, SeenLines]  # for each file that this reply has edited, by its name
    actor: Actor  # who runs the tool

    def say(self, text: str, gist: str = "") -> None:
        """Add plain text to the result. `gist` stands for it in the call's line, if its start would not do."""

    def announce(self, text: str) -> None:
        """Add text to the result, and also show it to the user on a line of its own."""

    def show(self, panel: Panel, *, asked: bool = True) -> str | None:
        """Add a panel to the result, and return its id. A small snapshot goes in as text, and has none.

        Lines that were not `asked` for are the first to go if room runs out.
        """

    def put(self, panel: Panel) -> str:
        """Add a panel whose content the model already knows, and return its id."""

    def put_edited(self, panel: File, places: Sequence[Range], change: FileChange) -> str:
        """Add a file that the model has just edited, and return its id. The places count as recently used."""

    def outdate(self, change: FileChange) -> None:
        """Mark the snapshots that the change outdates, and name them in the result."""

    def put_away(self, panel: Panel) -> str:
        """Add a panel as closed, and return its id. It costs nothing until it is paged or reopened."""

    def change(self, id: str, panel: Panel, tell: bool = True) -> None:
        """Replace a card's panel. Unless `tell` is False, the result includes the correction."""

    def refresh(self, id: str) -> None: ...

    def core(self, id: str, kind: type[P]) -> P:
        """Return the core panel with that id, which is of that kind."""

    def card(self, id: str) -> Card:
        """Return an open card. Asking for it counts as a use."""

    def panel(self, id: str) -> Panel:
        """Return a panel, open or closed."""

    def holding(self, key: str) -> Card | None:
        """Return the card in the deck whose panel has that key, if there is one."""

    def last_card(self, key: str) -> Card | None:
        """Return the card with that key, open or as it was last stored."""

    def last_known(self, key: str) -> Panel | None:
        """Return the panel of `last_card`, if there is one."""

    def as_seen(self, key: str) -> Panel | None:
        """Return the panel as the model knew it when it wrote this call."""

    def mark_listings_used(self, path: str) -> None:
        """Mark each search or listing that names the file as used, because the file is being worked on."""

    def open_cards(self) -> list[Card]: ...

    def retire(self, card: Card, reason: str) -> None:
        """Close a panel whose subject has gone, and say why."""

    def close(self, id: str, note: str = "") -> str: ...

    def reopen(self, id: str) -> None: ...

    def pin(self, id: str, on: bool) -> str: ...

    def recall(self, words: str) -> str: ...

    def show_statistics(self) -> None: ...

    def ask_for_repack(self) -> None: ...


class Context(Protocol):
    """A running tool's access to the project, the deck and the user."""

    meant: tuple[str, Mapping[str, Any]]  # the tool that is running, and the arguments that it really has

    @property
    def world(self) -> World: ...

    @property
    def deck(self) -> Deck: ...

    @property
    def stop(self) -> threading.Event: ...

    @property
    def folder(self) -> Path:
        """Where the model's commands start: the project's root, or the folder that its last `cd` led to."""

    def permit(self, permission: Permission) -> None:
        """Return if the action is allowed, asking the user if need be. Raise `Problem` if it is not."""

    def enable_hooks(self, entry: LibraryEntry) -> None:
        """Enable a skill's or a command's hooks for the rest of the session. Raise `Problem` if a guard cannot run."""

    def confines(self) -> bool:
        """Tell whether a command that is started now belongs in the sandbox."""

    def recording(self, command: str | None, confined: bool = False, folder: str = ".") -> AbstractContextManager[None]:
        """Save, for undo, the originals of what the command, or else a tool, changes within the block."""

    def check_write(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        """Raise `Problem` if the write would replace what another sub-agent has written."""

    def about_to_write(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        """Save the file's original content for undo. None stands for no file."""

    def searcher(self) -> Callable[[Query], Findings]:
        """Return what has the provider search the web, and bills it. Raise `Problem` if the provider cannot."""

    def enable(self, group: str) -> str: ...

    def check_group(self, group: str) -> None:
        """Raise `Problem` if the user has switched the group of tools off."""

    def ask(self, question: str, options: Sequence[str]) -> str: ...

    def delegate(self, brief: Brief) -> None:
        """Start a sub-agent once the tool has returned. Its answer is the tool's result."""
