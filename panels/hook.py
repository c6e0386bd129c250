"""The text that the user's SessionStart hooks produced for the model."""

from __future__ import annotations

from dataclasses import dataclass, field

from paneldeck.panels.base.output import Output


@dataclass(frozen=True)
class HookContext(Output):
    kind: str = field(default="hook", init=False)

    @property
    def key(self) -> str:
        return f"hook:{self.title}"

    @property
    def detail(self) -> str:
        return "what the user has set up for you to know"

    def inline(self) -> None:
        return None

    def max_idle_steps(self, used_this_turn: bool) -> None:
        return None
