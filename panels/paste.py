"""A long paste. In a prompt it is a short chip; its text waits in a file, and becomes a panel when the chip is sent.

So a chip still works after an interrupt has given the message back, from the history, and in a later session.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
from dataclasses import field
from pathlib import Path

from paneldeck.panels.errors import Problem
from paneldeck.panels.output import Output
from paneldeck.panels.sources import disk
from paneldeck.panels.text import one_line, plural
from paneldeck.panels.values import frozen
from paneldeck.panels.world import World

CHIP = re.compile(r"\[paste ([0-9a-f]{8})(?:: [\d,]* ?\w*)?\]?")
MAX_CHARS = 4_000_000
_LONG_LINES, _LONG_CHARS, _KEPT, _IDLE_STEPS = 15, 1_500, 200, 30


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


@frozen
class Paste(Output):
    name: str
    kind: str = field(default="paste", init=False)
    verbatim = ("name",)

    @classmethod
    def open(cls, world: World, chip: re.Match[str]) -> Paste:
        text = text_of(world, chip)
        whole = cls(
            one_line(text.lstrip().partition("\n")[0], 40),
            text,
            min(len(text), world.allowance.page_tokens * 8),
            chip[1],
        )
        paged = whole.shrunk(world.allowance.page_tokens)
        assert isinstance(paged, Paste)
        return paged

    @property
    def key(self) -> str:
        return f"paste:{self.name}"

    @property
    def detail(self) -> str:
        return f"pasted by the person, {_extent(self.text)}"

    def inline(self) -> None:
        return None

    def patience(self, used_this_turn: bool) -> int | None:
        """It may be the task itself."""
        return None if used_this_turn else _IDLE_STEPS
