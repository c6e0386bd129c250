"""The base of the core panels that the model can fill. When room runs out they are cut and paged, and lose nothing."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from paneldeck.panels.base.diffs import changed_lines
from paneldeck.panels.base.output import Output, excerpt
from paneldeck.panels.base.panel import Panel

if TYPE_CHECKING:
    from paneldeck.panels.world import World


@dataclass(frozen=True)
class Listing(Panel):
    room: int | None = field(default=None, kw_only=True)  # how many characters are shown, if not all

    def listed(self) -> str:
        """Return the whole body, as it is shown when there is room."""
        raise NotImplementedError

    def briefly(self) -> str:
        """Return the part that matters most, which is shown when the panel has been cut."""
        return self.listed()

    def body(self) -> str:
        if self.room is None or len(self.listed()) <= self.room:
            return self.listed()
        return excerpt(self.briefly(), self.room, "page_panel shows the whole")

    def whole_text(self) -> str:
        return self.listed()

    def correction(self, old: Self) -> str:
        return changed_lines(old.listed(), self.listed())

    def shrunk(self, tokens: int) -> Panel:
        return self if self.tokens <= tokens else replace(self, room=len(self.content) * tokens // self.tokens)

    def capped(self, threshold: int) -> Panel:
        return self.shrunk(threshold // 10)

    def in_full(self) -> Panel:
        return self if self.room is None else replace(self, room=None)

    def page(self, number: int, world: World) -> Panel:
        return Output(self.title, self.listed(), len(self.listed())).page(number, world)
