"""All that a tool is given. It runs on a worker thread, so it may block, and should heed `stop`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from paneldeck.panels.base.deck import Card
from paneldeck.panels.base.diffs import Edit
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.file import File
from paneldeck.panels.library_entry import LibraryEntry
from paneldeck.panels.world import World

P = TypeVar("P", bound=Panel)


@dataclass(frozen=True)
class Permission:
    """Something that a tool is about to do."""

    kind: Literal[
        "read", "edit", "command", "keys", "callback", "live", "web", "mcp", "skill", "agent", "outside", "tool"
    ]
    subject: str  # the resolved path, the command, the address or the tool
    preview: Callable[[], str] = str  # a diff or the arguments, worked out only if the person is asked
    confined: bool = False  # the command will run in the sandbox
    edit: Callable[[], Edit] | None = None
    moot: Callable[[], bool] = lambda: False
    only_edits: bool = False  # of a program's or a package's tool


@dataclass(frozen=True)
class Brief:
    """What a sub-agent is given."""

    task: str
    agent: LibraryEntry
    hand: tuple[tuple[str, Panel], ...]  # each panel with the id that it keeps, if it has one


class Deck(Protocol):
    """The deck, and the result in the making.

    Changes to the deck are saved with the result, also when the tool fails or is interrupted. Closing a console ends
    its process at once. All text is masked on its way in.
    """

    def say(self, text: str, gist: str = "") -> None:
        """Adds plain text to the result. `gist` stands for it in the call's line, if its start would not do."""

    def announce(self, text: str) -> None:
        """Says it, and gives the person a line of its own too."""

    def show(self, panel: Panel, *, asked: bool = True) -> str | None:
        """Add a panel to the result, and return its id. A small snapshot goes in as text, and has none.

        Lines that were not `asked` for are the first to go if room runs out.
        """

    def put(self, panel: Panel) -> str:
        """Deals a panel whose content the model already knows."""

    def put_edited(self, panel: File, places: Sequence[Range], change: FileChange) -> str:
        """Deal a file that the model has just changed in those places, which become work in hand."""

    def outdate(self, change: FileChange) -> None:
        """Mark the snapshots that the change outdates, and name them in the result."""

    def put_away(self, panel: Panel) -> str:
        """Deals a panel closed, so that it costs nothing until it is paged or reopened."""

    def change(self, id: str, panel: Panel, tell: bool = True) -> None: ...

    def refresh(self, id: str) -> None: ...

    def core(self, id: str, kind: type[P]) -> P: ...

    def card(self, id: str) -> Card:
        """An open card. Asking for it counts as a use."""

    def panel(self, id: str) -> Panel:
        """A panel, open or closed."""

    def holding(self, key: str) -> Card | None: ...

    def last_card(self, key: str) -> Card | None:
        """Return the card with that key, open or as it was last stored."""

    def last_known(self, key: str) -> Panel | None: ...

    def as_seen(self, key: str) -> Panel | None:
        """The panel as the model knew it when it wrote this call."""

    def follow_lead(self, path: str) -> None:
        """The file is being worked on, so a search or listing that names it is still in use."""

    def open_cards(self) -> list[Card]: ...

    def retire(self, card: Card, reason: str) -> None:
        """Closes a panel whose subject has gone, and says why."""

    def close(self, id: str, note: str = "") -> str: ...

    def reopen(self, id: str) -> None: ...

    def pin(self, id: str, on: bool) -> str: ...

    def recall(self, words: str) -> str: ...

    def statistics(self) -> str: ...

    def ask_for_repack(self) -> None: ...


class Context(Protocol):
    meant: tuple[str, Mapping[str, Any]]  # the tool that is running, and the arguments that it really has

    @property
    def world(self) -> World: ...

    @property
    def deck(self) -> Deck: ...

    @property
    def stop(self) -> threading.Event: ...

    def permit(self, permission: Permission) -> None:
        """Returns if it may be done, and raises `Problem` if not."""

    def confines(self) -> bool:
        """Whether a command that is started now belongs in the sandbox."""

    def recording(self, command: str | None, confined: bool = False) -> AbstractContextManager[None]:
        """Saves, for undo, the originals of what the command, or else a tool, changes within the block."""

    def check_write(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Raises `Problem` if it would replace what another sub-agent has written."""

    def about_to_write(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Saves the original for undo."""

    def enable(self, group: str) -> str: ...

    def check_group(self, group: str) -> None:
        """Raises `Problem` if the person has switched the group off."""

    def ask(self, question: str, options: Sequence[str]) -> str: ...

    def delegate(self, brief: Brief) -> None:
        """Starts a sub-agent once the tool has returned. Its answer is the result."""
