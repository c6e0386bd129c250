"""Text of any size, shown as its head and tail. What is left out between them can be paged and searched."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.file_change import FileChange
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.base.text import around, plural
from paneldeck.panels.base.tokens import count, fits

if TYPE_CHECKING:
    from paneldeck.panels.world import World

MAX_CHARS, MAX_FOUND = 1_000_000, 200
GAP_CHARS = 110  # room for the line that says what was left out


def _middle(text: str, chars: int) -> slice:
    """What must go to leave `chars`, cut between lines where a line ends nearby."""
    half = max(0, chars - GAP_CHARS) // 2
    start, stop = half, len(text) - half
    if (newline := text.rfind("\n", 0, start)) > half * 0.7:
        start = newline + 1
    if 0 <= (newline := text.find("\n", stop)) < stop + half * 0.3:
        stop = newline + 1
    return slice(start, stop)


def _without(text: str, gap: slice, remedy: str) -> str:
    head = text[: gap.start].removesuffix("\n")
    return f"{head}\n[… {gap.stop - gap.start:,} characters left out{remedy} …]\n{text[gap.stop :]}".strip("\n")


def excerpt(text: str, chars: int, remedy: str = "") -> str:
    """At most `chars` of head and tail. `remedy` says how to get the rest."""
    return text if len(text) <= chars else _without(text, _middle(text, chars), remedy and f"; {remedy}")


def page_of(text: str, part: slice, number: int, chars: int) -> tuple[slice, int]:
    """Where a page of that part of the text lies, and how many pages the part has."""
    found, start = list[slice](), part.start
    while start < part.stop or not found:
        end = min(start + chars, part.stop)
        if end < part.stop and (newline := text.rfind("\n", start + chars // 2, end)) > 0:
            end = newline + 1
        found.append(slice(start, end))
        start = end
    if not 1 <= number <= len(found):
        raise Problem(f"There is no page {number}: it has {plural(len(found), 'page')}, counted from 1.")
    return found[number - 1], len(found)


@dataclass(frozen=True)
class Output(Panel):
    """A snapshot, and the base of every kind that holds a tool's result."""

    title: str
    text: str
    chars: int  # how much of the text is shown
    kind: str = field(default="output", init=False)

    @property
    def whole(self) -> bool:
        return len(self.text) <= self.chars

    def left_out(self) -> slice:
        """The part of the text that is not shown, unless it is whole."""
        return _middle(self.text, self.chars)

    def body(self) -> str:
        if self.whole:
            return self.text or "(no output)"
        return _without(self.text, self.left_out(), "; page_panel gives them from page 1, or searches them")

    @property
    def detail(self) -> str:
        return "snapshot"

    @property
    def extent(self) -> str:
        return "" if self.whole else f"{self.chars:,} of {len(self.text):,} characters"

    def inline(self) -> str | None:
        return self.content if self.whole else None

    def whole_text(self) -> str:
        return self.text

    def is_outdated_by(self, change: FileChange) -> bool:
        """Go by the title of a plain result, such as a page of a file. Each other kind decides for itself."""
        return self.kind == "output" and change.is_named_in(self.title)

    def reopened(self, world: World) -> Panel:
        return replace(self, chars=max(self.chars, world.size_limits.output_chars))

    def shrunk(self, tokens: int) -> Panel:
        if fits(self.content, tokens):
            return self
        return replace(self, chars=len(self.content) * tokens // count(self.content))

    def heading_at(self, offset: int) -> str:
        """What a page that starts there must repeat to be understood."""
        return ""

    def page(self, number: int, world: World) -> Panel:
        part = slice(0, len(self.text)) if self.whole else self.left_out()
        span, pages = page_of(self.text, part, number, world.size_limits.output_chars)
        text = self.heading_at(span.start) + self.text[span].removesuffix("\n")
        what = "" if self.whole else " left out"
        return Output(f"page {number} of {pages}{what}: {self.title}", text, len(text))


def matching_lines(title: str, lines: list[str], wanted: str, world: World) -> Output:
    """The lines that contain `wanted`, in any case, each with its neighbours."""
    needle = wanted.lower()
    hits = {number: at for number, line in enumerate(lines) if (at := line.lower().find(needle)) >= 0}
    first = list(hits)[:MAX_FOUND]
    shown = sorted({near for hit in first for near in (hit - 1, hit, hit + 1) if 0 <= near < len(lines)})
    found = [f"{number + 1}\t{around(lines[number], hits.get(number, 0))}" for number in shown]
    total = f"{plural(len(hits), 'line')} with {wanted!r}"
    if len(first) < len(hits):
        total += f"; these are the first {MAX_FOUND}, so find something rarer"
    elif not hits:
        total += " (find takes plain text, not a regex)"
    return Output(f"{wanted!r} in {title}", "\n".join([total, *found]), world.size_limits.output_chars)
