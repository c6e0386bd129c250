"""A long paste. In a prompt it is a short chip, and its text waits in a file until the chip is sent.

So a chip still works after an interrupt has given the message back, from the history, and in a later session.
The text then joins the message, or becomes a panel if it is very long.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output, excerpt
from paneldeck.panels.base.text import one_line, plural
from paneldeck.panels.sources.files import disk
from paneldeck.panels.world import World

CHIP = re.compile(r"\[paste ([0-9a-f]{8})(?:: [\d,]* ?\w*)?\]?")
MAX_CHARS = 4_000_000
MESSAGE_TOKENS = 4_000  # a larger paste is a panel
_LONG_LINES, _LONG_CHARS, _KEPT = 15, 1_500, 200
_LEFT_CHARS = 800  # of its first and last lines, which stay in the message


def is_long(text: str) -> bool:
    return len(text) > _LONG_CHARS or text.count("\n") > _LONG_LINES


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _extent(text: str) -> str:
    lines = text.rstrip("\n").count("\n") + 1
    return plural(lines, "line") if lines > 1 else plural(len(text), "character")


def chip_for(text: str) -> str:
    return f"[paste {_name(text)}: {_extent(text)}]"


def _folder(world: World) -> Path:
    return world.project_state / "pastes"


def keep(world: World, text: str) -> None:
    """Stores it with its secrets masked, and drops the oldest."""
    world.secrets.look_around()
    disk.write(_folder(world) / _name(text), world.secrets.mask(text).encode(), "the paste", mode=0o600)
    with contextlib.suppress(OSError):  # another session is doing the same
        for old in sorted(_folder(world).iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()


def text_of(world: World, chip: re.Match[str]) -> str:
    try:
        return disk.read(_folder(world) / chip[1], chip[0], 8 * MAX_CHARS).decode(errors="replace")
    except disk.Missing:
        raise Problem(f"The text of {chip[0]} is not stored in this project. Paste it again.") from None


@dataclass(frozen=True)
class Paste(Output):
    name: str
    kind: str = field(default="paste", init=False)
    verbatim = ("name",)
    attached_turns = 2  # it may be the task itself, which "Yes, go on" then confirms

    @classmethod
    def of(cls, text: str, page_tokens: int) -> Paste:
        title = one_line(text.lstrip().partition("\n")[0], 40)
        paged = cls(title, text, min(len(text), page_tokens * 8), _name(text)).shrunk(page_tokens)
        assert isinstance(paged, Paste)
        return paged

    def stand_in(self, id: str) -> str:
        """Return what takes its place in the message: its first and last lines, and where the rest is."""
        return excerpt(self.text, _LEFT_CHARS, f"the whole paste is panel {id}")

    @property
    def key(self) -> str:
        return f"paste:{self.name}"

    @property
    def detail(self) -> str:
        return f"pasted or piped by the person, {_extent(self.text)}"

    def inline(self) -> None:
        return None
