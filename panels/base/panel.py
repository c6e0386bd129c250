"""The panel protocol. A panel is a frozen value: refreshing or shrinking one returns another.

To add a kind, subclass `Panel` as a frozen dataclass with a `kind` field, in a module of this package.
The journal stores its fields, so they are part of the stored format.

A panel is "on the wire" while its text is part of the request that the model is sent. A "snapshot" is a panel that is
not kept current.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar, cast

from paneldeck.panels.base.diffs import changed_lines
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.ranges import Range, Use
from paneldeck.panels.base.text import escape_frames
from paneldeck.panels.base.tokens import count

if TYPE_CHECKING:
    from paneldeck.panels.world import World

T = TypeVar("T")
IDLE_STEPS = 10  # by default, a repack closes a panel that has not been used for this many steps


class Rank(IntEnum):
    """Priority order, in the sidebar and in a freshly packed request."""

    SYSTEM = 1
    TOOLS = 2
    CORE = 3
    FILE = 4
    RESULT = 5
    HISTORY = 6
    TREE = 7
    TODO = 8
    LOGS = 9
    SPINE = 10
    CHAT = 11


@dataclass(frozen=True)
class Gone:
    """The result of a refresh when the panel's subject no longer exists."""

    reason: str


class Bulk(str):
    """Text that the journal stores once, however many rows hold it."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encode()).hexdigest()


@dataclass(frozen=True)
class Picture:
    media_type: str
    data: Bulk  # base64


def _masked(value: T, mask: Callable[[str], str], verbatim: tuple[str, ...] = ()) -> T:
    """Return the value with every string in it masked, except in its own fields that `verbatim` names."""
    if isinstance(value, str):
        return cast(T, mask(value))
    if isinstance(value, tuple | list):
        return cast(T, tuple(_masked(item, mask) for item in value))
    if isinstance(value, dict):
        return cast(T, {key: _masked(item, mask) for key, item in value.items()})
    if not is_dataclass(value) or isinstance(value, type):
        return value
    old = {each.name: getattr(value, each.name) for each in fields(value) if each.init and each.name not in verbatim}
    new = {name: _masked(item, mask) for name, item in old.items()}
    return value if new == old else cast(T, replace(value, **new))


class Panel:
    """One measured piece of the model's context. A kind must define `body`; the other methods have defaults."""

    kind: str
    title: str
    rank: ClassVar[Rank] = Rank.RESULT
    syntax: ClassVar[str] = "text"  # how a screen should colour the body: text, source, diff or markdown
    lasting: ClassVar[bool] = False  # fitting treats it as pinned
    attached_turns: ClassVar[int] = 1  # for how many turns it stays when the user adds it
    acts: ClassVar[bool] = False  # keeping it open runs a command, so only the user can reopen it as it was
    verbatim: ClassVar[tuple[str, ...]] = ()  # fields that `masked` leaves alone: operands, and text from documents

    def __post_init__(self) -> None:
        vars(self)["kind"] = self.kind  # the journal stores only what is on the instance

    def body(self) -> str:
        """Return the text that the model is sent. An empty body costs nothing."""
        raise NotImplementedError

    @cached_property
    def content(self) -> str:
        return self.body()

    @cached_property
    def tokens(self) -> int:
        return count(escape_frames(self.content))

    @property
    def faults(self) -> tuple[str, ...]:
        """The errors in the panel that the user should be told about."""
        return ()

    @property
    def passed_over(self) -> tuple[str, ...]:
        """The reasons why files were skipped while the panel was built."""
        return getattr(self, "skipped", ())

    def masked(self, mask: Callable[[str], str]) -> Self:
        """Return the panel with the text in its fields masked. The deck masks each panel that enters it."""
        return _masked(self, mask, self.verbatim)

    @property
    def gist(self) -> str:
        """A summary for the call's line. If it is empty, the line shows the detail or the start of the text."""
        return ""

    def inline(self) -> str | None:
        """Return the text to send as a plain tool result if it is small, or None if it needs a panel."""
        return None

    @property
    def key(self) -> str:
        """The panel's identity: panels with the same key share a card. An empty key matches no other."""
        return ""

    @property
    def detail(self) -> str:
        """A few words for the frame that describe the body: "lines 1-40 of 90", "snapshot, exit 1"."""
        return ""

    @property
    def extent(self) -> str:
        """The part that is shown, in words. It is empty if everything is."""
        return ""

    @property
    def source(self) -> str:
        """The path that paging or reopening reads again, which needs permission like any other read."""
        return ""

    @property
    def picture(self) -> Picture | None:
        return None

    @property
    def live(self) -> bool:
        """True if a process runs behind the panel. Policy may then collapse it, but never close it."""
        return False

    @property
    def failed(self) -> bool:
        """True if it is the output of a command that failed."""
        return False

    @property
    def question(self) -> str:
        """The request that a snapshot answers, such as a command. A later answer to it replaces the panel."""
        return ""

    @property
    def companion(self) -> str:
        """The key of the panel without which this one is of no use."""
        return ""

    @property
    def reference(self) -> tuple[str, ...]:
        """The words that open it again with fresh content, as a line of a saved deck. It may have none."""
        return ()

    def whole_text(self) -> str:
        """Return all the text that the panel holds, shown or not, for recall."""
        return self.content

    def max_idle_steps(self, used_this_turn: bool) -> int | None:
        """Return the number of unused steps after which a repack closes it, or None for never."""
        return IDLE_STEPS

    def is_outdated_by(self, change: FileChange) -> bool:
        """Tell whether it is a snapshot that described the file as it was before the change."""
        return False

    def after_its_turn(self) -> Panel:
        """Return the panel as it goes on once the turn that used it has ended."""
        return self

    def asked_for(self, step: int, turn: int) -> Panel:
        """Record that all of it was asked for in that step."""
        return self

    def lines_used(self, wanted: Callable[[Use], bool]) -> list[Range]:
        """Return the shown lines of the wanted uses, with some either side of an edit. Only a file has any."""
        return []

    def shows_edits_of(self, step: int) -> bool:
        """Tell whether that step edited it, and every line that the step wrote is shown."""
        return False

    def take_over_from(self, earlier: Self, still_open: bool) -> tuple[Self, int]:
        """Take over from the last panel with this id.

        Return the new panel, and how many of its tokens have been sent once already.
        """
        repeated_tokens = self.tokens if self.whole_text() == earlier.whole_text() else 0
        return self, repeated_tokens

    def searched(self, world: World) -> list[str]:
        """Return the lines that a search of the panel looks through."""
        return self.whole_text().split("\n")

    def watched(self, world: World) -> Path | None:
        """Return the file to watch for changes to the panel, if there is one."""
        return None

    def start_slow_refresh(self, world: World) -> Future[bool] | None:
        """Start the slow work that a refresh depends on, if it is due. A request waits for the future."""
        return None

    def refresh(self, world: World) -> Panel | Gone:
        """Return the panel brought up to date. This must be quick: slow work belongs in `start_slow_refresh`."""
        return self

    def reopened(self, world: World) -> Panel:
        """Return the panel to show when it is opened again after being closed."""
        fresh = self.refresh(world)
        return self if isinstance(fresh, Gone) else fresh

    def correction(self, old: Self) -> str:
        """Return the text that brings a reader of `old` up to date with this panel."""
        return changed_lines(old.content, self.content)

    def news(self, old: Self) -> str:
        """Return what to tell the user about a refresh. It is shown after the panel's id."""
        return ""

    def joined(self, old: Self) -> tuple[Panel, str]:
        """Merge with `old`, which is on the wire. Return the merged panel and the text that is still to be sent."""
        unsent = "" if self.content == old.content else self.content
        return self, unsent

    def mark_sent(self, on_wire: bool) -> Panel:
        """Record that the whole body has been sent or, if not `on_wire`, that none of it can be relied on."""
        return self

    def shrunk(self, tokens: int) -> Panel:
        """Return the panel paged down to about `tokens`, if it can be."""
        return self

    def cut_down(self, tokens: int, keep: Sequence[Range]) -> Panel:
        """Page it down to about `tokens`, but keep those lines whatever they take."""
        return self.shrunk(tokens)

    def set_aside(self, keep: Sequence[Range]) -> Panel:
        """Cut it down to those lines because it is idle. The rest comes back when it is used again."""
        return self

    def capped(self, threshold: int) -> Panel:
        """Cut a core panel down to its share of the threshold, since the core panels crowd out the work."""
        return self

    def fully_shrinkable(self) -> Panel:
        """Return the panel such that `shrunk` may also cut what it otherwise spares. This is a last resort."""
        return self

    @property
    def largest_part(self) -> str:
        """The name of the longest file that the panel is made from, if it is made from several."""
        return ""

    def in_full(self) -> Panel:
        """Return a core panel as it was before it was shrunk. Each repack starts from that."""
        return self

    def page(self, number: int, world: World) -> Panel:
        """Return one page of the panel, counted from 1. Raise `Problem` if there is no such page."""
        raise Problem(f"A {self.kind} panel has no pages. reopen_panel shows it, and find searches it.")

    def release(self, world: World) -> None:
        """Stop whatever runs behind the panel. This is called when it is closed on purpose."""
