"""Text of any size, shown as its head and tail. The rest can be paged and searched."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from paneldeck.panels.errors import Problem
from paneldeck.panels.panel import Panel
from paneldeck.panels.text import plural
from paneldeck.panels.tokens import count, fits
from paneldeck.panels.world import World

MAX_CHARS = 1_000_000


def excerpt(text: str, chars: int) -> str:
    """At most `chars` of head and tail, cut between lines where a line ends nearby."""
    if len(text) <= chars:
        return text
    half = max(0, chars - 90) // 2
    head, tail = text[:half], text[len(text) - half :]
    if (end := head.rfind("\n")) > half * 0.7:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < half * 0.3:
        tail = tail[start + 1 :]
    gap = f"[… {len(text) - len(head) - len(tail):,} characters left out; page_panel shows or searches them …]"
    return f"{head}\n{gap}\n{tail}".strip("\n")


def pages(text: str, chars: int) -> list[str]:
    found, start = [], 0
    while start < len(text):
        end = start + chars
        if end < len(text) and (newline := text.rfind("\n", start + chars // 2, end)) > 0:
            end = newline + 1
        found.append(text[start:end].removesuffix("\n"))
        start = end
    return found


@dataclass(frozen=True)
class Output(Panel):
    """A snapshot, and the base of every kind that holds a tool's result."""

    title: str
    text: str
    chars: int  # how much of the text is shown
    kind: str = field(default="output", init=False)

    def body(self) -> str:
        return excerpt(self.text, self.chars) or "(no output)"

    @property
    def detail(self) -> str:
        return "snapshot"

    def inline(self) -> str | None:
        return self.content if len(self.text) <= self.chars else None

    def whole_text(self) -> str:
        return self.text

    def reopened(self, world: World) -> Panel:
        return replace(self, chars=max(self.chars, world.allowance.output_chars))

    def shrunk(self, tokens: int) -> Panel:
        if fits(self.content, tokens):
            return self
        return replace(self, chars=len(self.content) * tokens // count(self.content))

    def page(self, number: int, world: World) -> Panel:
        parts = pages(self.text, world.allowance.output_chars) or [""]
        if not 1 <= number <= len(parts):
            raise Problem(f"There is no page {number}: it has {plural(len(parts), 'page')}.")
        return Output(f"page {number} of {len(parts)}: {self.title}", parts[number - 1], world.allowance.output_chars)


def matching_lines(panel: Panel, wanted: str, world: World) -> Output:
    """The lines of a panel's whole text that contain `wanted`, in any case, each with its neighbours."""
    lines, needle = panel.whole_text().split("\n"), wanted.lower()
    hits = {number: at for number, line in enumerate(lines) if (at := line.lower().find(needle)) >= 0}
    shown = sorted({near for hit in list(hits)[:200] for near in (hit - 1, hit, hit + 1) if 0 <= near < len(lines)})
    found = [f"{number + 1}: {lines[number][max(0, hits.get(number, 0) - 150) :][:400]}" for number in shown]
    text = "\n".join([f"{plural(len(hits), 'line')} with {wanted!r}", *found])
    return Output(f"{wanted!r} in {panel.title}", text, world.allowance.output_chars)
