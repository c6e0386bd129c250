"""An earlier stretch of the conversation: the person's words, the model's prose, and a line for each call."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal

from paneldeck.panels.base import ranges
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import Panel, Rank
from paneldeck.panels.base.tokens import count

if TYPE_CHECKING:
    from paneldeck.panels.world import World

_READ = re.compile(r"open_file \S+ → P\d+ (?=\([^()]*\)$)")  # the last one's brackets hold all that the panel showed
_SEVERAL_EDITS = re.compile(r"→ \d+ edits: ")  # such a call keeps a row of its own, which tells them all


@dataclass(frozen=True)
class Entry:
    speaker: Literal["person", "model", "note"]
    turn: int
    text: str
    step: int = 0  # the person's words have one only if they answered a call
    calls: tuple[str, ...] = ()
    below: bool = False  # the message still stands in the conversation, so it is not repeated here
    edited: tuple[str, ...] = ()  # for each call, the file that it edited, if any

    @cached_property
    def tokens(self) -> int:
        return count(self.written() + "\n")

    @property
    def reference(self) -> str:
        """The id that reopens it."""
        return f"S{self.step}" if self.step else f"T{self.turn}"

    @property
    def is_message(self) -> bool:
        return self.speaker == "person" and not self.step

    def written(self) -> str:
        if self.speaker == "person":
            return f"[{self.reference}] Person: {'(the message stands below)' if self.below else self.text}"
        said = [f"You: {self.text}" if self.speaker == "model" else self.text] if self.text else []
        return "\n".join([*said, *(f"[S{self.step}] {call}" for call in self.calls)])


def _joined(entries: tuple[Entry, ...]) -> Iterator[Entry]:
    """A turn's edits to one file stand as one row, where the last of them was. So do its reads of one."""
    made: dict[tuple[int, str], list[tuple[int, int]]] = {}
    last_read: dict[tuple[int, str], tuple[int, int]] = {}
    for entry in entries:
        for place, call in enumerate(entry.calls):
            if read := _READ.match(call):
                last_read[entry.turn, read[0]] = entry.step, place
        for place, path in enumerate(entry.edited):
            if not _SEVERAL_EDITS.search(entry.calls[place]):
                made.setdefault((entry.turn, path), []).append((entry.step, place))
    for entry in entries:
        calls = []
        for place, (call, path) in enumerate(zip_longest(entry.calls, entry.edited)):
            if (read := _READ.match(call)) and last_read[entry.turn, read[0]] != (entry.step, place):
                continue
            if not path or _SEVERAL_EDITS.search(call) or len(edits := made[entry.turn, path]) == 1:
                calls.append(call)
            elif edits[-1] == (entry.step, place):
                steps = ranges.spelt((step, step) for step, _ in edits)
                calls.append(f"{path} → edited {len(edits)} times, in step{'s' * (not steps.isdigit())} {steps}")
        if calls or entry.text or not entry.calls:
            yield replace(entry, calls=tuple(calls))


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
    def has_persons_words(self) -> bool:
        return any(entry.speaker == "person" and not entry.below for entry in self.entries)

    @property
    def start(self) -> tuple[int, int]:
        return self.entries[0].turn, next((entry.step for entry in self.entries if entry.calls), 0)

    def body(self) -> str:
        return "\n".join(entry.written() for entry in _joined(self.entries))

    def patience(self, used_this_turn: bool) -> None:
        return None

    def reopened(self, world: World) -> Panel:
        return replace(self, entries=tuple(replace(entry, below=False) for entry in self.entries))

    def page(self, number: int, world: World) -> Panel:
        return Output(self.title, self.content, len(self.content)).page(number, world)
