"""The commands that run after an edit to a matching file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Annotated

from msgspec import Meta

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.listing import Listing
from paneldeck.panels.base.panel import Rank
from paneldeck.panels.base.text import one_line

MAX_DEFINED = 20


@dataclass(frozen=True)
class Callback:
    name: str
    glob: str
    command: str
    blocking: bool = True
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120
    confined: bool = False  # it only ever runs in the sandbox


@dataclass(frozen=True)
class Callbacks(Listing):
    configured: tuple[Callback, ...] = ()  # masked, and only for show: the settings hold what is run
    defined: tuple[Callback, ...] = ()  # in this session; masked, and restored when they are run
    kind: str = field(default="callbacks", init=False)
    title = "Callbacks"
    rank = Rank.CORE

    def listed(self) -> str:
        return "\n".join(
            f"{callback.name}: runs `{one_line(callback.command, 200)}` after edits to {callback.glob}"
            for callback in (*self.configured, *self.defined)
        )

    def defining(self, callback: Callback) -> Callbacks:
        """Return the panel with the callback added, in place of any with the same name."""
        others = self._others(callback.name)
        if len(others) >= MAX_DEFINED:
            raise Problem(f"There are already {MAX_DEFINED} callbacks, which is the limit. Remove one.")
        return replace(self, defined=(*others, callback))

    def removing(self, name: str) -> Callbacks:
        if self._others(name) == self.defined:
            raise Problem(f"There is no callback {name!r}.")
        return replace(self, defined=self._others(name))

    def _others(self, name: str) -> tuple[Callback, ...]:
        """Return the defined callbacks with any other name. Raise `Problem` if the config sets this one."""
        if any(callback.name == name for callback in self.configured):
            raise Problem(f"The callback {name!r} is set in the config, and can only be changed there.")
        return tuple(callback for callback in self.defined if callback.name != name)
