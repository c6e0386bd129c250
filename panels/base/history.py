"""An earlier stretch of the conversation: the user's words, the model's prose, and a line for each call."""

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

# A call that read a file. The last one's brackets hold all that the panel showed.
_READ = re.compile(r"(?:open_file|[Rr]ead) \S+ → P\d+ (?=\([^()]*\)$)")
_SEVERAL_EDITS = re.compile(r"→ \d+ edits: ")  # such a call keeps a row of its own, which lists them all

_CallId = tuple[int, int]  # a step, and the call's index in it


@dataclass(frozen=True)
class Entry:
    """One item of a history: a message from the user, a note, or a step of the model's with its calls."""

    speaker: Literal["person", "model", "note"]
    turn: int
    text: str
    step: int = 0  # the user's words have one only if they answered a call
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
        """Format the entry as the model reads it."""
        if self.speaker == "person":
            text = "(the message stands below)" if self.below else self.text
            return f"[{self.reference}] User: {text}"
        lines = []
        if self.text:
            lines.append(f"You: {self.text}" if self.speaker == "model" else self.text)
        lines += [f"[S{self.step}] {call}" for call in self.calls]
        return "\n".join(lines)


def _last_reads(entries: tuple[Entry, ...]) -> dict[tuple[int, str], _CallId]:
    """Find each turn's last read of each file. A key is the turn and the start of the call's line."""
    last_reads = {}
    for entry in entries:
        for index, call in enumerate(entry.calls):
            if read := _READ.match(call):
                last_reads[entry.turn, read[0]] = (entry.step, index)
    return last_reads


def _single_edits(entries: tuple[Entry, ...]) -> dict[tuple[int, str], list[_CallId]]:
    """Group calls by their turn and the file that they edited, except those that made several edits."""
    edits: dict[tuple[int, str], list[_CallId]] = {}
    for entry in entries:
        for index, path in enumerate(entry.edited):
            if not _SEVERAL_EDITS.search(entry.calls[index]):
                edits.setdefault((entry.turn, path), []).append((entry.step, index))
    return edits


def _summarize_edits(path: str, edits: list[_CallId]) -> str:
    steps = ranges.format_ranges((step, step) for step, _ in edits)
    noun = "step" if steps.isdigit() else "steps"
    return f"{path} → edited {len(edits)} times, in {noun} {steps}"


def _merge_repeated_calls(entries: tuple[Entry, ...]) -> Iterator[Entry]:
    """Merge a turn's edits to one file into one row, where the last of them was. Do the same for its reads."""
    last_reads = _last_reads(entries)
    single_edits = _single_edits(entries)
    for entry in entries:
        calls = []
        for index, (call, path) in enumerate(zip_longest(entry.calls, entry.edited)):
            call_id = (entry.step, index)
            read = _READ.match(call)
            if read and last_reads[entry.turn, read[0]] != call_id:
                continue
            is_single_edit = path and not _SEVERAL_EDITS.search(call)
            edits = single_edits[entry.turn, path] if is_single_edit else []
            if len(edits) <= 1:
                calls.append(call)
            elif edits[-1] == call_id:
                calls.append(_summarize_edits(path, edits))
        if calls or entry.text or not entry.calls:
            yield replace(entry, calls=tuple(calls))


def _format_span(noun: str, numbers: list[int]) -> str:
    low = min(numbers)
    high = max(numbers)
    return f"{noun} {low}" if low == high else f"{noun}s {low}-{high}"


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
        """Build a history whose title names the turns and steps that it covers."""
        title = _format_span("turn", [entry.turn for entry in entries])
        if steps := [entry.step for entry in entries if entry.calls]:
            title += f", {_format_span('step', steps)}"
        return cls(title, entries)

    @property
    def has_persons_words(self) -> bool:
        return any(entry.speaker == "person" and not entry.below for entry in self.entries)

    @property
    def start(self) -> tuple[int, int]:
        """The first turn, and the first step that made a call or else 0."""
        return self.entries[0].turn, next((entry.step for entry in self.entries if entry.calls), 0)

    def body(self) -> str:
        return "\n".join(entry.written() for entry in _merge_repeated_calls(self.entries))

    def max_idle_steps(self, used_this_turn: bool) -> None:
        return None

    def reopened(self, world: World) -> Panel:
        return replace(self, entries=tuple(replace(entry, below=False) for entry in self.entries))

    def page(self, number: int, world: World) -> Panel:
        return Output(self.title, self.content, len(self.content)).page(number, world)
