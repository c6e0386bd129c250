"""The panel protocol. A panel is a frozen value: refreshing or shrinking one gives another.

To add a kind, subclass `Panel` as a frozen dataclass with a `kind` field, in a module of this package.
The journal stores its fields, so they are part of the stored format.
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
IDLE_STEPS = 10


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
    """What a refresh gives when the panel's subject no longer exists."""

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
    kind: str
    title: str
    rank: ClassVar[Rank] = Rank.RESULT
    syntax: ClassVar[str] = "text"  # how a screen should colour the body: text, source, diff or markdown
    lasting: ClassVar[bool] = False  # fitting treats it as pinned
    attached_turns: ClassVar[int] = 1  # for how many turns it stays when the person adds it
    acts: ClassVar[bool] = False  # keeping it open runs a command, so only the person can reopen it as it was
    verbatim: ClassVar[tuple[str, ...]] = ()  # fields that `masked` leaves alone: operands, and text from documents

    def __post_init__(self) -> None:
        vars(self)["kind"] = self.kind  # the journal stores only what is on the instance

    def body(self) -> str:
        """What the model gets. An empty body costs nothing."""
        raise NotImplementedError

    @cached_property
    def content(self) -> str:
        return self.body()

    @cached_property
    def tokens(self) -> int:
        return count(escape_frames(self.content))

    @property
    def faults(self) -> tuple[str, ...]:
        """What the person should be told about it."""
        return ()

    @property
    def passed_over(self) -> tuple[str, ...]:
        """Why files were skipped in making it."""
        return getattr(self, "skipped", ())

    def masked(self, mask: Callable[[str], str]) -> Self:
        """Masks the text in every field. The deck does this to each panel that enters it."""
        return _masked(self, mask, self.verbatim)

    @property
    def gist(self) -> str:
        """What a call's line says of it. Without one, the line gives its detail, or the start of its plain text."""
        return ""

    def inline(self) -> str | None:
        """How it reads as a plain tool result, if a small one needs no panel."""
        return None

    @property
    def key(self) -> str:
        """Panels with one key are one panel. Without a key, each is its own."""
        return ""

    @property
    def detail(self) -> str:
        """What the body is, in a few words for its frame: "lines 1-40 of 90", "snapshot, exit 1"."""
        return ""

    @property
    def extent(self) -> str:
        """Which part of it is shown. Empty if all is."""
        return ""

    @property
    def source(self) -> str:
        """The path that paging or reopening it reads again, which takes a permit like any other read."""
        return ""

    @property
    def picture(self) -> Picture | None:
        return None

    @property
    def live(self) -> bool:
        """Whether something runs behind the panel. Policy may then collapse it, but never close it."""
        return False

    @property
    def failed(self) -> bool:
        """Whether it is the output of a command that went wrong."""
        return False

    @property
    def question(self) -> str:
        """What a snapshot answers, such as a command. A later answer to the same question replaces it."""
        return ""

    @property
    def companion(self) -> str:
        """The key of the panel without which this one is of no use."""
        return ""

    @property
    def reference(self) -> tuple[str, ...]:
        """The words that bring it back with today's content, as a line of a saved deck. A snapshot has none."""
        return ()

    def whole_text(self) -> str:
        """All that the panel holds, shown or not, for recall."""
        return self.content

    def patience(self, used_this_turn: bool) -> int | None:
        """After how many unused steps a repack closes it. None is never."""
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

    def succeeding(self, earlier: Self, still_open: bool) -> tuple[Self, int]:
        """Take over from the last panel of this id. Also return how many of its tokens were sent once already."""
        return self, self.tokens if self.whole_text() == earlier.whole_text() else 0

    def searched(self, world: World) -> list[str]:
        """The lines that a search of the panel looks through."""
        return self.whole_text().split("\n")

    def watched(self, world: World) -> Path | None:
        return None

    def awaited(self, world: World) -> Future[bool] | None:
        """Asks the slow question that the panel answers, if that is due. A request waits for it."""
        return None

    def refresh(self, world: World) -> Panel | Gone:
        """Brings the panel up to date. It must be quick: what is slow belongs in `awaited`."""
        return self

    def reopened(self, world: World) -> Panel:
        fresh = self.refresh(world)
        return self if isinstance(fresh, Gone) else fresh

    def correction(self, old: Self) -> str:
        """What a reader of `old` must be told to know this panel."""
        return changed_lines(old.content, self.content)

    def news(self, old: Self) -> str:
        """What the person should be told of a refresh, after the panel's id."""
        return ""

    def joined(self, old: Self) -> tuple[Panel, str]:
        """Opened while `old` is on the wire: the panel that they make, and the text that is still to be sent."""
        return self, "" if self.content == old.content else self.content

    def printed(self, on_wire: bool) -> Panel:
        """The panel once its whole body has been sent, or once none of it can be relied on."""
        return self

    def shrunk(self, tokens: int) -> Panel:
        """The panel paged down to about `tokens`, if it can be."""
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
        """A core panel as it was before it was shrunk. Each repack starts from that."""
        return self

    def page(self, number: int, world: World) -> Panel:
        raise Problem(f"A {self.kind} panel has no pages. reopen_panel shows it, and find searches it.")

    def release(self, world: World) -> None:
        """Called when someone closes the panel on purpose."""
