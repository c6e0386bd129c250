"""An earlier stretch of the conversation: the person's words, the model's prose, and a line for each call."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from paneldeck.panels.output import Output
from paneldeck.panels.panel import Panel, Rank
from paneldeck.panels.world import World


@dataclass(frozen=True)
class Entry:
    speaker: Literal["person", "model", "note"]
    turn: int
    text: str
    step: int = 0
    calls: tuple[str, ...] = ()
    below: bool = False  # the message still stands in the conversation, so it is not repeated here

    def written(self) -> str:
        if self.speaker == "person":
            return f"[T{self.turn}] Person: {'(the message stands below)' if self.below else self.text}"
        said = [f"You: {self.text}" if self.speaker == "model" else self.text] if self.text else []
        return "\n".join([*said, *(f"[S{self.step}] {call}" for call in self.calls)])


@dataclass(frozen=True)
class History(Panel):
    title: str
    entries: tuple[Entry, ...]
    form: Literal["full", "digest", "summary"] = "full"
    replaces: tuple[str, ...] = ()  # the histories that a summary stands for
    kind: str = field(default="history", init=False)
    rank = Rank.HISTORY
    syntax = "markdown"

    @classmethod
    def of(cls, entries: tuple[Entry, ...]) -> History:
        def span(noun: str, numbers: list[int]) -> str:
            low, high = min(numbers), max(numbers)
            return f"{noun} {low}" if low == high else f"{noun}s {low}-{high}"

        steps = [entry.step for entry in entries if entry.calls]
        title = span("turn", [entry.turn for entry in entries])
        return cls(f"{title}, {span('step', steps)}" if steps else title, entries)

    @property
    def start(self) -> tuple[int, int]:
        return self.entries[0].turn, next((entry.step for entry in self.entries if entry.calls), 0)

    def body(self) -> str:
        return "\n".join(entry.written() for entry in self.entries)

    def patience(self, used_this_turn: bool) -> None:
        return None

    def reopened(self, world: World) -> Panel:
        return replace(self, entries=tuple(replace(entry, below=False) for entry in self.entries))

    def page(self, number: int, world: World) -> Panel:
        return Output(self.title, self.content, world.allowance.output_chars).page(number, world)
