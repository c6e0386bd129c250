"""Pasted or piped text that is too long to stand in its message."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from paneldeck.panels.base.output import Output, excerpt
from paneldeck.panels.base.text import one_line, plural

MAX_CHARS = 4_000_000
MESSAGE_TOKENS = 4_000  # a larger paste is a panel
_EXCERPT_CHARS = 800  # how much of its start and end stays in the message


def name_of(text: str) -> str:
    """Return a short hash that identifies the paste."""
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def extent_of(text: str) -> str:
    """Describe the size of a paste, in lines or, if it has only one, in characters."""
    lines = text.rstrip("\n").count("\n") + 1
    return plural(lines, "line") if lines > 1 else plural(len(text), "character")


@dataclass(frozen=True)
class Paste(Output):
    name: str
    kind: str = field(default="paste", init=False)
    verbatim = ("name",)
    attached_turns = 2  # it may be the task itself, which "Yes, go on" then confirms

    @classmethod
    def of(cls, text: str, page_tokens: int) -> Paste:
        title = one_line(text.lstrip().partition("\n")[0], 40)
        paged = cls(title, text, min(len(text), page_tokens * 8), name_of(text)).shrunk(page_tokens)
        assert isinstance(paged, Paste)
        return paged

    def stand_in(self, id: str) -> str:
        """Return what takes its place in the message: its first and last lines, and where the rest is."""
        return excerpt(self.text, _EXCERPT_CHARS, f"the whole paste is panel {id}")

    @property
    def key(self) -> str:
        return f"paste:{self.name}"

    @property
    def detail(self) -> str:
        return f"pasted or piped by the user, {extent_of(self.text)}"

    def inline(self) -> None:
        return None
