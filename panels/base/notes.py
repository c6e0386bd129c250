"""The small core panels that hold lines of text: scratchpad, logs, statistics and tools."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from paneldeck.panels.base.listing import Listing
from paneldeck.panels.base.panel import Rank


@dataclass(frozen=True)
class Notes(Listing):
    lines: tuple[str, ...] = ()
    keep: ClassVar[int] = 10_000  # older lines stay in the journal, where recall finds them

    def listed(self) -> str:
        return "\n".join(self.lines)

    def added(self, *lines: str) -> Self:
        """Return the panel with those lines appended. Only the last `keep` lines stay."""
        return replace(self, lines=(*self.lines, *lines)[-self.keep :])


@dataclass(frozen=True)
class Scratchpad(Notes):
    kind: str = field(default="scratchpad", init=False)
    title = "Scratchpad"
    rank = Rank.CORE


@dataclass(frozen=True)
class Logs(Notes):
    kind: str = field(default="logs", init=False)
    title = "Logs"
    rank = Rank.LOGS
    keep = 50

    def correction(self, old: Self) -> str:
        return "\n".join(f"+{line}" for line in self.lines if line not in old.lines)


@dataclass(frozen=True)
class Statistics(Notes):
    """P3. Its figures describe the request, so they are written when one is packed."""

    kind: str = field(default="statistics", init=False)
    title = "Statistics"
    rank = Rank.SPINE


@dataclass(frozen=True)
class Tools(Notes):
    """P4. It has no body: the definitions travel in the request's own field for tools."""

    kind: str = field(default="tools", init=False)
    title = "Tools"
    rank = Rank.TOOLS
