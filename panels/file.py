"""A text file, whole or in ranges. One file is one panel, and its ranges follow their lines through edits."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from paneldeck.panels import line_uses
from paneldeck.panels.base import ranges
from paneldeck.panels.base.diffs import Hunk, hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import IDLE_STEPS, Gone, Panel, Rank
from paneldeck.panels.base.ranges import Copy, Range, Use
from paneldeck.panels.base.text import plural
from paneldeck.panels.base.tokens import count, fits, lines_within
from paneldeck.panels.numbered_lines import format_lines, pointers_for
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files.disk import Missing, reappears
from paneldeck.panels.world import World

_WORKING_STEPS = 30  # reading leaves no trace of use, so a file of this turn may stay unused for longer
_EDITED_CHAR_STEPS = 200_000  # an edited file may stay unused for this many steps, divided by its characters
_MAX_EDITED_STEPS = 200  # but for no more than this
MAX_LINE = 4_000  # a line with more characters is clipped
_MAX_NAMED_SPANS = 40  # how many ranges the frame lists
_MARK_BYTES = 4  # the size of one line's checksum


def _clipped(line: str) -> str:
    """Return the line, cut with a note if it is longer than `MAX_LINE`."""
    if len(line) <= MAX_LINE:
        return line
    return f"{line[:MAX_LINE]}[… {len(line) - MAX_LINE:,} more characters; search or a command shows them]"


def _page_end(document: Document, start: int, end: int, tokens: int) -> int:
    """Return the last line, up to `end`, of a page of `tokens` from `start`. A first line is taken at any size."""
    end = min(end, start + tokens // 2)  # no numbered line is under two tokens
    lines = [f"{number}\t{_clipped(line)}" for number, line in enumerate(document.lines[start - 1 : end], start)]
    if fits("\n".join(lines), tokens):
        return end
    return start - 1 + max(1, lines_within(lines, tokens))


def _from_start(line: int | None, total: int) -> int | None:
    """Convert a negative line number, where -1 is the last line, to one that counts from the start."""
    return line + total + 1 if line and line < 0 else line


def _follow_all(spans: Iterable[Range], changes: Sequence[Hunk]) -> list[Range]:
    return [ranges.follow(span, changes) for span in spans]


@dataclass(frozen=True)
class File(Panel):
    """The lines of one file that are shown, and a record of which of them the model has been sent."""

    title: str  # the path
    spans: tuple[Range, ...]  # as asked for, the newest last
    lines: tuple[str, ...]  # the text of the merged spans
    marks: bytes  # a checksum for each line of the whole file, to follow changes without keeping it
    digest: str
    exact: tuple[Range, ...]  # lines that stand on the wire with their present text and number
    edited: bool = False
    known: bool = True  # whether the model has opened the file, or been told of each change since it did
    encoding: str = "utf-8"
    every: int = 1  # lines whose number is a multiple of this are shown with it
    copies: tuple[Copy, ...] = ()  # lines that stand on the wire with their present text, under whatever number
    uses: tuple[Use, ...] = ()  # the recent edits, and the latest step's reads, the newest last
    idle: tuple[Range, ...] = ()  # lines that policy took because nobody used them, and that the next use brings back
    dropped: tuple[Range, ...] = ()  # lines that have left the wire, which a context that keeps everything would hold
    doubtful: tuple[Range, ...] = ()  # numbers by which the model may mean another line than the one that has them
    kind: str = field(default="file", init=False)
    verbatim = ("title", "lines", "digest", "uses")
    rank = Rank.FILE
    syntax = "source"

    @classmethod
    def open(cls, world: World, path: str, start: int | None = None, end: int | None = None) -> File:
        return cls.page_of(world, world.read(path), path, start, end)

    @classmethod
    def page_of(cls, world: World, document: Document, path: str, start: int | None, end: int | None) -> File:
        """Open one page of the file, from `start` to at most `end`. Negative lines count from the end."""
        total = len(document.lines)
        first = max(1, _from_start(start, total) or 1)
        end = _from_start(end, total)
        if first > max(total, 1):
            raise Problem(f"{path} has {plural(total, 'line')}, so there is no line {first}.")
        if end is not None and end < first:
            raise Problem(f"The range {first}-{end} of {path} ends before it starts. end_line is a line, not a count.")
        last = _page_end(document, first, min(end or total, total), world.size_limits.page_tokens)
        return cls.of(world.name(document.path), document, [(first, last)], world.numbered_every).as_shown()

    @classmethod
    def of(cls, path: str, document: Document, spans: Iterable[Range], every: int) -> File:
        """Build a panel of those spans, as far as the file goes. None of its lines counts as sent yet."""
        total = len(document.lines)
        kept = tuple((start, min(end, total)) for start, end in spans if start <= min(end, total))
        lines = tuple(_clipped(line) for start, end in ranges.merged(kept) for line in document.lines[start - 1 : end])
        encoding = document.decoded.encoding
        return cls(path, kept, lines, document.marks, document.digest, exact=(), encoding=encoding, every=every)

    def as_shown(self) -> File:
        """Record that all of the panel's lines are on the wire, under their present numbers."""
        exact = tuple(ranges.merged(self.spans))
        return replace(self, exact=exact, copies=tuple((start, end, start) for start, end in exact))

    @cached_property
    def numbered(self) -> dict[int, str]:
        """The panel's lines, by line number."""
        return dict(zip(ranges.numbers(self.spans), self.lines, strict=True))

    @property
    def total(self) -> int:
        """The number of lines in the whole file."""
        return len(self.marks) // _MARK_BYTES

    @property
    def _is_whole(self) -> bool:
        return len(self.lines) == self.total

    @property
    def key(self) -> str:
        return f"file:{self.title}"

    @property
    def source(self) -> str:
        return self.title

    @property
    def detail(self) -> str:
        guess = "" if self.encoding == "utf-8" else f", read as {self.encoding}"
        if self._is_whole:
            return f"whole file, {plural(self.total, 'line')}{guess}"
        return f"lines {ranges.format_ranges(self.spans, _MAX_NAMED_SPANS) or 'none'} of {self.total}{guess}"

    @property
    def extent(self) -> str:
        if self._is_whole:
            return ""
        return f"lines {ranges.format_ranges(self.spans, 3) or 'none'} of {self.total}"

    @property
    def reference(self) -> tuple[str, ...]:
        spans = [] if self._is_whole else ranges.merged(self.spans)
        return "file", self.title, *(f"{start}-{end}" for start, end in spans)

    def body(self) -> str:
        if text := format_lines(self.numbered, self.spans, self.every):
            return text
        return "(no lines shown)" if self.total else "(empty file)"

    def max_idle_steps(self, used_this_turn: bool) -> int:
        """Return how many unused steps it stays for. An edited file stays longer, the smaller it is.

        An edited file is often edited again. Reopening costs a step whatever its size, while keeping it costs by size.
        """
        usual = _WORKING_STEPS if used_this_turn else IDLE_STEPS
        if not self.edited:
            return usual
        return max(usual, min(_EDITED_CHAR_STEPS // len(self.content), _MAX_EDITED_STEPS))

    def asked_for(self, step: int, turn: int) -> File:
        edits = (use for use in self.uses if use.wrote)
        return replace(self, uses=(*edits, *(Use(span, step, turn) for span in self.spans)))

    def lines_used(self, wanted: Callable[[Use], bool]) -> list[Range]:
        return ranges.within([line_uses.with_margin(use) for use in self.uses if wanted(use)], self.spans)

    def shows_edits_of(self, step: int) -> bool:
        written = [use.span for use in self.uses if use.wrote and use.step == step]
        return bool(written) and not ranges.without(written, self.spans)

    def take_over_from(self, earlier: Self, still_open: bool) -> tuple[Self, int]:
        was_sent = earlier.known or earlier.edited  # a sub-agent's panel is neither
        left = (*earlier.dropped, *earlier.spans) if was_sent and not still_open else earlier.dropped
        if not left:
            return self, 0
        dropped = _follow_all(left, earlier._changes_to(self.marks))
        repeated = format_lines(self.numbered, ranges.within(dropped, self.spans), self.every)
        return replace(self, dropped=tuple(ranges.without(dropped, self.spans))), count(repeated)

    def searched(self, world: World) -> list[str]:
        return world.read(self.title).lines

    def watched(self, world: World) -> Path:
        return world.root / self.title

    def _changes_to(self, marks: bytes) -> list[Hunk]:
        """Return the hunks that turn this state of the file into the one with those checksums."""
        return hunks(array("I", self.marks), array("I", marks))

    @property
    def known_lines(self) -> list[Range]:
        """The lines whose present text the model has been sent, or has written."""
        return ranges.merged(self.spans if self.known else self.exact)

    def doubts(self, number: int) -> bool:
        """Tell whether the model may mean another line by that number than the one that has it now."""
        return any(start <= number <= end for start, end in self.doubtful)

    def doubting(self, numbers: Iterable[Range]) -> File:
        """Return the panel with those numbers added to the doubtful ones."""
        return replace(self, doubtful=tuple(ranges.merged([*self.doubtful, *numbers])))

    def moved(self, span: Range, document: Document) -> Range:
        """Return where those lines are in a later state of the file."""
        return ranges.follow(span, self._changes_to(document.marks))

    def followed(self, document: Document, also: Iterable[Range] = (), changes: Sequence[Hunk] | None = None) -> File:
        """Return a panel of the same lines, and of `also`, in a later state of the file.

        Give the `changes` if they are known, since a diff could mistake a line for its twin.
        """
        if changes is None:
            changes = self._changes_to(document.marks)
        after_the_last = (self.total + 1, self.total + 1)  # by which the model appends
        renumbered = ranges.within([*self.spans, after_the_last], ranges.displaced(changes))
        spans = _follow_all(self.spans, changes) if self.total else [(1, len(document.lines))]
        spans += ranges.uncovered(also, spans)
        return replace(
            File.of(self.title, document, spans, self.every),
            exact=tuple(ranges.in_place(self.exact, changes)),
            copies=tuple(ranges.carried(self.copies, changes)),
            edited=self.edited,
            known=self.known,
            uses=tuple(replace(use, span=ranges.follow(use.span, changes)) for use in self.uses),
            idle=tuple(ranges.without(_follow_all(self.idle, changes), spans)),
            dropped=tuple(ranges.without(_follow_all(self.dropped, changes), spans)),
            doubtful=tuple(ranges.merged([*self.doubtful, *renumbered])),
        )

    def refresh(self, world: World) -> File | Gone:
        try:
            document = world.read_if_changed(self.title, self.digest)
        except Missing:
            return self.refresh(world) if reappears(self.watched(world)) else Gone("file deleted")
        except Problem as problem:
            return Gone(str(problem).rstrip("."))
        if document is None:
            return self
        later = self.followed(document)
        grown = sum(map(len, later.lines)) - sum(map(len, self.lines))
        return later.shrunk(world.size_limits.page_tokens) if grown > world.size_limits.page_tokens else later

    def reopened(self, world: World) -> Panel:
        fresh = self.refresh(world)
        if isinstance(fresh, Gone):
            return Output(f"{self.title} as last seen ({fresh.reason})", self.content, len(self.content))
        if fresh.idle:
            whole = File.of(self.title, world.read(self.title), (*fresh.idle, *fresh.spans), self.every)
            fresh = replace(whole, edited=fresh.edited, uses=fresh.uses)
        return fresh.mark_sent(True) if fresh.lines or not fresh.total else File.open(world, self.title)

    def correction(self, old: Self) -> str:
        rows: list[str] = []
        for hunk in old._changes_to(self.marks):
            rows += old._diff_rows("-", hunk.old_start, hunk.old_end)
            rows += self._diff_rows("+", hunk.new_start, hunk.new_end)
        summary = f"The panel now stands for {self.detail}."
        if not rows:
            return f"The lines shown have the same text. {summary}"
        return "\n".join([*rows, summary])

    def _diff_rows(self, sign: str, start: int, end: int) -> list[str]:
        """Format the lines on one side of a hunk, as far as the panel shows them."""
        shown = (number for number in range(start + 1, end + 1) if number in self.numbered)
        return [f"{sign}{number}\t{self.numbered[number]}" for number in shown]

    def joined(self, old: Self) -> tuple[Panel, str]:
        if old.digest != self.digest:  # it changed again in the instant since its refresh
            return self, self.content
        lines = old.numbered | self.numbered
        spans = (*ranges.uncovered(old.spans, self.spans), *self.spans)
        both = replace(
            self,
            spans=spans,
            lines=tuple(lines[n] for n in ranges.numbers(spans)),
            exact=tuple(ranges.merged([*old.exact, *self.spans])),
            edited=old.edited,
            uses=line_uses.joined(old.uses, self.uses),
            doubtful=tuple(ranges.without(old.doubtful, [*self.spans, *self._after_the_last])),
        )
        unsent = ranges.without(self.spans, old.exact)
        if not unsent:
            return replace(both, copies=old.copies), ""
        pointers, pointed_to = pointers_for(self.spans, unsent, old.copies)
        to_send = ranges.without(self.spans, pointed_to)
        old_copies = ranges.copies_within(old.copies, ranges.without([(1, self.total)], to_send))
        new_copies = [(start, end, start) for start, end in to_send]
        both = replace(both, copies=tuple(sorted(old_copies + new_copies)))
        return both, "\n".join([*pointers, format_lines(lines, to_send, self.every)])

    @property
    def _after_the_last(self) -> list[Range]:
        """The number that appends, if the panel shows the file's end."""
        return [(self.total + 1, self.total + 1)] if self.total in self.numbered else []

    def mark_sent(self, on_wire: bool) -> Panel:
        if on_wire:
            fresh = replace(self.as_shown(), known=True, doubtful=())
        else:
            fresh = replace(self, exact=(), copies=(), known=False)
        return self if fresh == self else fresh

    def with_edit(self, edit: Sequence[Use], still_recent: Callable[[Use], bool]) -> File:
        """Record the places that an edit wrote, and forget the earlier uses that are no longer recent."""
        return replace(self, edited=True, idle=(), uses=line_uses.joined(list(filter(still_recent, self.uses)), edit))

    def shrunk(self, tokens: int) -> File:
        return self.cut_down(tokens, ())

    def cut_down(self, tokens: int, keep: Sequence[Range]) -> File:
        if fits(self.content, tokens):
            return self
        if not tokens:
            return self._with_only(ranges.within(keep, self.spans))
        needed = ranges.numbers(ranges.within(keep, self.spans))
        order = list(dict.fromkeys([*needed, *line_uses.most_wanted_first(self.spans, self.uses)]))
        room = lines_within((f"{n}\t{self.numbered[n]}" for n in order), tokens)
        return self._with_only(ranges.merged((n, n) for n in order[: max(room, len(needed))]))

    def set_aside(self, keep: Sequence[Range]) -> File:
        rest = ranges.without(self.spans, keep)
        if not rest:
            return self
        cut = self._with_only(ranges.within(keep, self.spans))
        return replace(cut, idle=tuple(ranges.merged([*self.idle, *rest])))

    def _with_only(self, spans: list[Range]) -> File:
        """Return the panel with only those spans, and record the rest as dropped."""
        rest = ranges.without(self.spans, spans)
        if not rest:
            return self
        return replace(
            self,
            spans=tuple(spans),
            lines=tuple(self.numbered[n] for n in ranges.numbers(spans)),
            exact=tuple(ranges.within(spans, self.exact)),
            copies=tuple(ranges.copies_within(self.copies, spans)),
            idle=(),
            dropped=tuple(ranges.merged([*self.dropped, *rest])),
        )

    def page(self, number: int, world: World) -> Panel:
        """Open that page of the file. If the page before is only partly shown, start at its first line that is not."""
        if number < 1:
            raise Problem(f"There is no page {number}: pages are counted from 1.")
        document = world.read(self.title)
        total = len(document.lines)
        start = 1
        previous_start = 1
        for pages_passed in range(number - 1):
            if start > total:
                raise Problem(f"There is no page {number}: {self.title} has {plural(pages_passed, 'page')}.")
            previous_start = start
            start = _page_end(document, start, total, world.size_limits.page_tokens) + 1
        if unshown := ranges.without([(previous_start, start - 1)], self.spans):
            first_unshown, _ = unshown[0]
            if first_unshown > previous_start:
                start = first_unshown
        if start > max(total, 1):
            raise Problem(f"There is no page {number}: {self.title} has {plural(number - 1, 'page')}.")
        return File.open(world, self.title, start)
