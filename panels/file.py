"""A text file, whole or in ranges. One file is one panel, and its ranges follow their lines through edits."""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from paneldeck.panels.base import ranges
from paneldeck.panels.base.diffs import Hunk, hunks
from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.output import Output
from paneldeck.panels.base.panel import IDLE_STEPS, Gone, Panel, Rank
from paneldeck.panels.base.ranges import Copy, Range, Use
from paneldeck.panels.base.text import plural
from paneldeck.panels.base.tokens import count, fits, lines_within
from paneldeck.panels.sources.documents.documents import Document
from paneldeck.panels.sources.files.disk import Missing, reappears
from paneldeck.panels.world import World

WORKING_STEPS = 30  # reading leaves no trace of use, so a file in hand gets longer
_MOST_EDITED_STEPS, _EDITED_CHAR_STEPS = 200, 200_000
MARGIN = 10  # the lines either side of an edit that stay with it
MAX_LINE, _NAMED_SPANS = 4_000, 40
_MISLEADING = re.compile(r" *[-+]?\d+[\t→]|…$|\[lines \d")
_WORTH_A_POINTER = 12  # a shorter run of known lines is sent again, which reads better than a gap


def _clipped(line: str) -> str:
    if len(line) <= MAX_LINE:
        return line
    return f"{line[:MAX_LINE]}[… {len(line) - MAX_LINE:,} more characters; search or a command shows them]"


def _listing(lines: Mapping[int, str], spans: Iterable[Range], every: int) -> str:
    """A line that could pass for a numbered one, or for a gap, always has its own number before it."""

    def block(start: int, end: int) -> str:
        shown = [lines[n] for n in range(start, end + 1)]
        odd = itertools.compress(itertools.count(start), map(_MISLEADING.match, shown))
        for n in {start, *odd, *range(start + -start % every, end + 1, every)}:
            shown[n - start] = f"{n}\t{lines[n]}"
        return "\n".join(shown)

    return "\n…\n".join(block(start, end) for start, end in ranges.merged(spans))


def _page_end(document: Document, start: int, end: int, tokens: int) -> int:
    end = min(end, start + tokens // 2)  # no numbered line is under two tokens
    lines = enumerate(document.lines[start - 1 : end], start)
    listed = [f"{n}\t{line if len(line) <= MAX_LINE else _clipped(line)}" for n, line in lines]
    return end if fits("\n".join(listed), tokens) else start - 1 + max(1, lines_within(listed, tokens))


def _with_margin(use: Use) -> Range:
    start, end = use.span
    return (start - MARGIN, end + MARGIN) if use.wrote else use.span


def _joined_uses(old: Sequence[Use], new: Sequence[Use]) -> tuple[Use, ...]:
    """Keep every edit, and only the latest step's reads."""
    if not new:
        return tuple(old)
    latest = new[-1].step
    return tuple(use for use in dict.fromkeys((*old, *new)) if use.wrote or use.step == latest)


@dataclass(frozen=True)
class File(Panel):
    title: str  # the path
    spans: tuple[Range, ...]  # as asked for, the newest last
    lines: tuple[str, ...]  # the text of the merged spans
    marks: bytes  # a checksum for each line of the whole file, to follow changes without keeping it
    digest: str
    exact: tuple[Range, ...]  # lines that stand on the wire with their present text and number
    edited: bool = False
    known: bool = True  # whether the model has opened the file, or been told of each change since it did
    encoding: str = "utf-8"
    every: int = 1  # each so many lines carry a number
    copies: tuple[Copy, ...] = ()  # lines that stand on the wire with their present text, under whatever number
    uses: tuple[Use, ...] = ()  # the recent edits, and the latest step's reads, the newest last
    idle: tuple[Range, ...] = ()  # lines that policy took because nobody used them, and that the next use brings back
    dropped: tuple[Range, ...] = ()  # lines that have left the wire, which a context that keeps everything would hold
    kind: str = field(default="file", init=False)
    verbatim = ("title", "lines", "digest", "uses")
    rank = Rank.FILE
    syntax = "source"

    @classmethod
    def open(cls, world: World, path: str, start: int | None = None, end: int | None = None) -> File:
        return cls.page_of(world, world.read(path), path, start, end)

    @classmethod
    def page_of(cls, world: World, document: Document, path: str, start: int | None, end: int | None) -> File:
        """One page of the file, from `start` to at most `end`. Below 0 they count from the end, where -1 is."""
        total = len(document.lines)
        start, end = (line + total + 1 if line and line < 0 else line for line in (start, end))
        first = max(1, start or 1)
        if first > max(total, 1):
            raise Problem(f"{path} has {plural(total, 'line')}, so there is no line {first}.")
        if end is not None and end < first:
            raise Problem(f"The range {first}-{end} of {path} ends before it starts. end_line is a line, not a count.")
        last = _page_end(document, first, min(end or total, total), world.size_limits.page_tokens)
        return cls.of(world.name(document.path), document, [(first, last)], world.numbered_every).as_shown()

    @classmethod
    def of(cls, path: str, document: Document, spans: Iterable[Range], every: int) -> File:
        total = len(document.lines)
        kept = tuple(span for start, end in spans if (span := (start, min(end, total)))[0] <= span[1])
        whole = (line for start, end in ranges.merged(kept) for line in document.lines[start - 1 : end])
        lines = tuple([line if len(line) <= MAX_LINE else _clipped(line) for line in whole])
        return cls(
            path, kept, lines, document.marks, document.digest, (), encoding=document.decoded.encoding, every=every
        )

    def as_shown(self) -> File:
        exact = tuple(ranges.merged(self.spans))
        return replace(self, exact=exact, copies=tuple((start, end, start) for start, end in exact))

    @cached_property
    def numbered(self) -> dict[int, str]:
        return dict(zip(ranges.numbers(self.spans), self.lines, strict=True))

    @property
    def total(self) -> int:
        return len(self.marks) // 4

    @property
    def key(self) -> str:
        return f"file:{self.title}"

    @property
    def source(self) -> str:
        return self.title

    @property
    def detail(self) -> str:
        guess = "" if self.encoding == "utf-8" else f", read as {self.encoding}"
        if len(self.lines) == self.total:
            return f"whole file, {plural(self.total, 'line')}{guess}"
        return f"lines {ranges.spelt(self.spans, _NAMED_SPANS) or 'none'} of {self.total}{guess}"

    @property
    def extent(self) -> str:
        return "" if len(self.lines) == self.total else f"lines {ranges.spelt(self.spans, 3) or 'none'} of {self.total}"

    @property
    def reference(self) -> tuple[str, ...]:
        spans = [] if len(self.lines) == self.total else ranges.merged(self.spans)
        return "file", self.title, *(f"{start}-{end}" for start, end in spans)

    def body(self) -> str:
        return _listing(self.numbered, self.spans, self.every) or ("(no lines shown)" if self.total else "(empty file)")

    def patience(self, used_this_turn: bool) -> int:
        """An edited file is often edited again. Reopening costs a step whatever its size, and keeping it does not."""
        usual = WORKING_STEPS if used_this_turn else IDLE_STEPS
        if not self.edited:
            return usual
        return max(usual, min(_EDITED_CHAR_STEPS // len(self.content), _MOST_EDITED_STEPS))

    def asked_for(self, step: int, turn: int) -> File:
        edits = (use for use in self.uses if use.wrote)
        return replace(self, uses=(*edits, *(Use(span, step, turn) for span in self.spans)))

    def lines_used(self, wanted: Callable[[Use], bool]) -> list[Range]:
        return ranges.within([_with_margin(use) for use in self.uses if wanted(use)], self.spans)

    def shows_edits_of(self, step: int) -> bool:
        written = [use.span for use in self.uses if use.wrote and use.step == step]
        return bool(written) and not ranges.without(written, self.spans)

    def succeeding(self, earlier: Self, still_open: bool) -> tuple[Self, int]:
        was_sent = earlier.known or earlier.edited  # a sub-agent's panel is neither
        left = (*earlier.dropped, *earlier.spans) if was_sent and not still_open else earlier.dropped
        if not left:
            return self, 0
        changes = earlier._hunks(self.marks)
        dropped = [ranges.follow(span, changes) for span in left]
        again = _listing(self.numbered, ranges.within(dropped, self.spans), self.every)
        return replace(self, dropped=tuple(ranges.without(dropped, self.spans))), count(again)

    def searched(self, world: World) -> list[str]:
        return world.read(self.title).lines

    def watched(self, world: World) -> Path:
        return world.root / self.title

    def _hunks(self, marks: bytes) -> list[Hunk]:
        return hunks(array("I", self.marks), array("I", marks))

    def shows(self, span: Range) -> bool:
        return not ranges.without([span], self.exact)

    def moved(self, span: Range, document: Document) -> Range:
        """Where those lines are in a later state of the file."""
        return ranges.follow(span, self._hunks(document.marks))

    def followed(self, document: Document, also: Iterable[Range] = ()) -> File:
        """The same lines, and `also`, in a later state of the file."""
        changes = self._hunks(document.marks)
        spans = [ranges.follow(span, changes) for span in self.spans] if self.total else [(1, len(document.lines))]
        spans += ranges.uncovered(also, spans)
        exact, copies = tuple(ranges.in_place(self.exact, changes)), tuple(ranges.carried(self.copies, changes))
        later = File.of(self.title, document, spans, self.every)
        return replace(
            later,
            exact=exact,
            copies=copies,
            edited=self.edited,
            known=self.known,
            uses=tuple(replace(use, span=ranges.follow(use.span, changes)) for use in self.uses),
            idle=tuple(ranges.without((ranges.follow(span, changes) for span in self.idle), spans)),
            dropped=tuple(ranges.without((ranges.follow(span, changes) for span in self.dropped), spans)),
        )

    def refresh(self, world: World) -> File | Gone:
        try:
            if world.digest_of(self.title) == self.digest:
                return self
            document = world.documents.read(world.revisit(self.title), self.title)
        except Missing:
            return self.refresh(world) if reappears(self.watched(world)) else Gone("file deleted")
        except Problem as problem:
            return Gone(str(problem).rstrip("."))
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
        return fresh.printed(True) if fresh.lines or not fresh.total else File.open(world, self.title)

    def correction(self, old: Self) -> str:
        told: list[str] = []
        for hunk in old._hunks(self.marks):
            gone = [
                f"-{n}\t{old.numbered[n]}" for n in range(hunk.old_start + 1, hunk.old_end + 1) if n in old.numbered
            ]
            new = [
                f"+{n}\t{self.numbered[n]}" for n in range(hunk.new_start + 1, hunk.new_end + 1) if n in self.numbered
            ]
            told += gone + new
        summary = f"The panel now stands for {self.detail}."
        return "\n".join([*told, summary] if told else [f"The lines shown have the same text. {summary}"])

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
            uses=_joined_uses(old.uses, self.uses),
        )
        unsent = ranges.without(self.spans, old.exact)
        if not unsent:
            return replace(both, copies=old.copies), ""
        known = [span for span in ranges.without(self.spans, unsent) if span[1] - span[0] >= _WORTH_A_POINTER]
        pointers = [f"[lines {ranges.spelt(known)} are shown above, unchanged]"] if known else []
        for start, end, was in ranges.copies_within(old.copies, unsent):
            if end - start > _WORTH_A_POINTER:  # its first line is sent, as a landmark
                known.append((start + 1, end))
                pointers.append(
                    f"[lines {start}-{end} have only moved: they are shown above as {was}-{was + end - start}]"
                )
        sent = ranges.without(self.spans, known)
        above = ranges.copies_within(old.copies, ranges.without([(1, self.total)], sent))
        both = replace(both, copies=tuple(sorted([*above, *((start, end, start) for start, end in sent)])))
        return both, "\n".join([*pointers, _listing(lines, sent, self.every)])

    def printed(self, on_wire: bool) -> Panel:
        fresh = replace(self.as_shown(), known=True) if on_wire else replace(self, exact=(), copies=(), known=False)
        return self if (fresh.exact, fresh.copies, fresh.known) == (self.exact, self.copies, self.known) else fresh

    def with_edit(self, edit: Sequence[Use], still_recent: Callable[[Use], bool]) -> File:
        """Record the places that an edit wrote, and forget the earlier uses that are no longer recent."""
        return replace(self, edited=True, idle=(), uses=_joined_uses(list(filter(still_recent, self.uses)), edit))

    def shrunk(self, tokens: int) -> File:
        return self.cut_down(tokens, ())

    def cut_down(self, tokens: int, keep: Sequence[Range]) -> File:
        if fits(self.content, tokens):
            return self
        if not tokens:
            return self._with_only(ranges.within(keep, self.spans))
        needed = ranges.numbers(ranges.within(keep, self.spans))
        order = list(dict.fromkeys([*needed, *self._most_wanted_first()]))
        room = lines_within((f"{n}\t{self.numbered[n]}" for n in order), tokens)
        return self._with_only(ranges.merged((n, n) for n in order[: max(room, len(needed))]))

    def set_aside(self, keep: Sequence[Range]) -> File:
        if not (rest := ranges.without(self.spans, keep)):
            return self
        cut = self._with_only(ranges.within(keep, self.spans))
        return replace(cut, idle=tuple(ranges.merged([*self.idle, *rest])))

    def _most_wanted_first(self) -> list[int]:
        """Order the lines: those round the edits and those just read, in turn, and then the newest ranges."""
        edits = [use for use in reversed(self.uses) if use.wrote]
        near_edits = [
            n
            for use in edits
            for n in ranges.nearest_first(ranges.numbers(ranges.within([_with_margin(use)], self.spans)), [use.span])
        ]
        near_edits += ranges.nearest_first(self.numbered, (use.span for use in edits)) if edits else []
        just_read = [n for use in reversed(self.uses) if not use.wrote for n in ranges.numbers([use.span])]
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(dict.fromkeys(near_edits), just_read))
        newest = (n for span in reversed(self.spans) for n in ranges.numbers([span]))
        return [n for n in itertools.chain(in_turn, newest) if n is not None and n in self.numbered]

    def _with_only(self, spans: list[Range]) -> File:
        if not (rest := ranges.without(self.spans, spans)):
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
        """Where the page before it is only partly shown, it starts with the first line that is not."""
        if number < 1:
            raise Problem(f"There is no page {number}: pages are counted from 1.")
        document, start, previous = world.read(self.title), 1, 1
        total = len(document.lines)
        for passed in range(1, number):
            if start > total:
                raise Problem(f"There is no page {number}: {self.title} has {plural(passed - 1, 'page')}.")
            previous, start = start, _page_end(document, start, total, world.size_limits.page_tokens) + 1
        unshown = [low for low, _ in ranges.without([(previous, start - 1)], self.spans)][:1]
        start = unshown[0] if unshown and unshown[0] > previous else start
        if start > max(total, 1):
            raise Problem(f"There is no page {number}: {self.title} has {plural(number - 1, 'page')}.")
        return File.open(world, self.title, start)
