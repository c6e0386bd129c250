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

MAX_CHARS = 1_000_000  # the most text that one panel stores
MAX_FOUND = 200  # the most matching lines that a search of a panel shows
GAP_CHARS = 110  # room for the line that says what was left out


def _middle(text: str, chars: int) -> slice:
    """Return the middle part that must go to leave `chars`. It is cut between lines where a line ends nearby."""
    half = max(0, chars - GAP_CHARS) // 2
    start = half
    stop = len(text) - half
    newline_before = text.rfind("\n", 0, start)
    if newline_before > half * 0.7:
        start = newline_before + 1
    newline_after = text.find("\n", stop)
    if 0 <= newline_after < stop + half * 0.3:
        stop = newline_after + 1
    return slice(start, stop)


def _cut_out(text: str, gap: slice, remedy: str) -> str:
    """Replace the gap with a line that says how much was left out."""
    head = text[: gap.start].removesuffix("\n")
    return f"{head}\n[… {gap.stop - gap.start:,} characters left out{remedy} …]\n{text[gap.stop :]}".strip("\n")


def excerpt(text: str, chars: int, remedy: str = "") -> str:
    """Shorten text to at most `chars` of its head and tail. `remedy` says how to get the rest."""
    if len(text) <= chars:
        return text
    return _cut_out(text, _middle(text, chars), f"; {remedy}" if remedy else "")


def page_of(text: str, part: slice, number: int, chars: int) -> tuple[slice, int]:
    """Split that part of the text into pages of `chars`. Return where page `number` lies, and how many there are."""
    pages: list[slice] = []
    start = part.start
    while start < part.stop or not pages:
        end = min(start + chars, part.stop)
        if end < part.stop:
            newline = text.rfind("\n", start + chars // 2, end)
            if newline > 0:
                end = newline + 1
        pages.append(slice(start, end))
        start = end
    if not 1 <= number <= len(pages):
        raise Problem(f"There is no page {number}: it has {plural(len(pages), 'page')}, counted from 1.")
    return pages[number - 1], len(pages)


@dataclass(frozen=True)
class Output(Panel):
    """A snapshot, and the base of every kind that holds a tool's result."""

    title: str
    text: str
    chars: int  # how much of the text is shown
    remedy: str = field(default="", kw_only=True)  # how to get what is left out, where there is no page_panel
    kind: str = field(default="output", init=False)

    @property
    def whole(self) -> bool:
        return len(self.text) <= self.chars

    def left_out(self) -> slice:
        """Return the part of the text that is not shown. It means nothing if the text is shown whole."""
        return _middle(self.text, self.chars)

    def body(self) -> str:
        if self.whole:
            return self.text or "(no output)"
        remedy = self.remedy or "page_panel shows them from page 1, or searches them"
        return _cut_out(self.text, self.left_out(), f"; {remedy}")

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
        """Tell whether the title of a plain result names the file. Each other kind decides for itself."""
        return self.kind == "output" and change.is_named_in(self.title)

    def reopened(self, world: World) -> Panel:
        return replace(self, chars=max(self.chars, world.size_limits.output_chars))

    def shrunk(self, tokens: int) -> Panel:
        if fits(self.content, tokens):
            return self
        return replace(self, chars=len(self.content) * tokens // count(self.content))

    def heading_at(self, offset: int) -> str:
        """Return the heading that a page which starts at that offset must repeat to be understood."""
        return ""

    def page(self, number: int, world: World) -> Panel:
        part = slice(0, len(self.text)) if self.whole else self.left_out()
        span, pages = page_of(self.text, part, number, world.size_limits.output_chars)
        text = self.heading_at(span.start) + self.text[span].removesuffix("\n")
        what = "" if self.whole else " left out"
        return Output(f"page {number} of {pages}{what}: {self.title}", text, len(text))


def matching_lines(title: str, lines: list[str], wanted: str, world: World) -> Output:
    """Return a panel of the lines that contain `wanted`, ignoring case, each with its neighbours."""
    needle = wanted.lower()
    columns = {}  # where the match starts, by the index of its line
    for index, line in enumerate(lines):
        column = line.lower().find(needle)
        if column >= 0:
            columns[index] = column
    hits = list(columns)[:MAX_FOUND]
    shown = sorted({index for hit in hits for index in (hit - 1, hit, hit + 1) if 0 <= index < len(lines)})
    rows = [f"{index + 1}\t{around(lines[index], columns.get(index, 0))}" for index in shown]
    heading = f"{plural(len(columns), 'line')} with {wanted!r}"
    if len(hits) < len(columns):
        heading += f"; these are the first {MAX_FOUND}, so find something rarer"
    elif not columns:
        heading += " (find takes plain text, not a regex)"
    return Output(f"{wanted!r} in {title}", "\n".join([heading, *rows]), world.size_limits.output_chars)


@dataclass(frozen=True)
class CurrentOutput(Output):
    """The base of a kind whose paged text is kept current by its `refresh`. However short it is, it is a panel."""

    @property
    def detail(self) -> str:
        return "kept current"

    def inline(self) -> None:
        return None

    def reopened(self, world: World) -> Panel:
        return Panel.reopened(self, world)  # with today's text
