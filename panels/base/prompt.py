"""A system prompt that is just the text that a program has given."""

from __future__ import annotations

from dataclasses import dataclass, field

from paneldeck.panels.base.panel import Panel, Rank


@dataclass(frozen=True)
class PlainPrompt(Panel):
    text: str
    kind: str = field(default="prompt", init=False)
    title = "System prompt"
    rank = Rank.SYSTEM

    def body(self) -> str:
        return self.text
