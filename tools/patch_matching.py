"""Finds where a patch's hunks go. As the format has it, each takes the first place that fits after the one before."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.ranges import Range
from paneldeck.panels.base.text import LOOK_ALIKES, one_line, unescape_frames
from paneldeck.tools import line_numbers, matching, mismatch
from paneldeck.tools.patch_format import PatchHunk


def _plain(line: str) -> str:
    return line.translate(LOOK_ALIKES).strip()


_READINGS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, _plain)  # the strictest first


@dataclass(frozen=True)
class LineChange:
    span: Range  # empty where lines are only added
    new: str


class _Text:
    """A file's lines under one reading, joined so that a run of them is found in linear time."""

    def __init__(self, lines: Sequence[str], reading: Callable[[str], str]) -> None:
        self._reading = reading
        read = list(map(reading, lines))
        self._joined = "\n".join(["", *read, ""])
        self._starts = list(itertools.accumulate((len(line) + 1 for line in read), initial=0))

    def find(self, sought: Sequence[str], start: int) -> int | None:
        """Return the index of the first run of those lines, from that index on."""
        at = self._joined.find("\n".join(["", *map(self._reading, sought), ""]), self._starts[start])
        return bisect.bisect_left(self._starts, at) if at >= 0 else None


class Matcher:
    """Matches the hunks of one section, in order."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.remarks: list[str] = []
        self._lines = lines
        self._text = functools.cache(functools.partial(_Text, lines))
        self._next = 0  # the index of the line after the last hunk

    def changes(self, hunks: Sequence[PatchHunk]) -> list[LineChange]:
        """Return what the hunks change, from the top down. Raise `Problem` if one does not fit."""
        changes = []
        for number, hunk in enumerate(hunks, 1):
            try:
                changes += self._changes_of(hunk, number)
            except Problem as problem:
                raise Problem(f"Hunk {number} {problem}") from None
        joined: list[LineChange] = []
        for change in sorted(changes, key=lambda change: change.span):
            first, last = change.span
            if joined and joined[-1].span[1] >= first:
                raise Problem(f"Two hunks change line {first}.")
            if joined and joined[-1].span[1] + 1 == first:
                above = joined.pop()
                change = LineChange((above.span[0], last), above.new + change.new)
            joined.append(change)
        return joined

    def _changes_of(self, hunk: PatchHunk, number: int) -> list[LineChange]:
        start = self._next
        for depth, anchor in enumerate(hunk.anchors):
            start = self._anchor(anchor, (start + 1,) if depth else (start, 0))  # one class may head several hunks
        old = hunk.side("-")
        if not old and hunk.line is not None and self._lines:
            raise Problem("has only line numbers to say where it goes. Give it a line of context.")
        if not old:
            at = len(self._lines)
            if hunk.anchors and not hunk.at_end:
                at = start + 1
                self._next = at
            return list(self._runs(hunk.rows, at))
        if hunk.at_end:
            start = max(0, len(self._lines) - len(old))
        at, rows = self._place(hunk, start, number)
        self._next = at + len(PatchHunk(rows=rows).side("-"))
        return list(self._runs(self._reindented(rows, at, number), at))

    def _anchor(self, anchor: str, starts: Sequence[int]) -> int:
        """Return the index of the line that is the anchor or, failing that, holds it as whole words."""
        words = re.compile(rf"(?<!\w){re.escape(_plain(anchor))}(?!(?<=\w)\w)")
        for since in starts:
            found = (self._text(reading).find([anchor], since) for reading in (str.rstrip, _plain))
            holding = (n for n in range(since, len(self._lines)) if words.search(_plain(self._lines[n])))
            for index in itertools.chain(found, holding):
                if index is not None:
                    return index
        raise Problem(f"comes after the line {one_line(anchor, 80)!r}, which is not there.")

    def _place(self, hunk: PatchHunk, start: int, number: int) -> tuple[int, list[str]]:
        """Return the index at which the hunk fits, and its rows as they were read to make it fit."""
        is_free = not (hunk.anchors or hunk.at_end)
        starts = (start, 0) if is_free else (start,)  # a hunk that is out of order must fit only once
        for since, rows, reading in itertools.product(starts, _forms(hunk.rows), _READINGS):
            old = PatchHunk(rows=rows).side("-")
            at = self._text(reading).find(old, since)
            if at is None:
                continue
            other = self._text(reading).find(old, at + 1)
            if other is None:
                return at, rows
            numbered = (hunk.line or 0) - 1
            if 0 <= numbered < len(self._lines) and self._text(reading).find(old, numbered) == numbered:
                return numbered, rows
            if reading is not str or since != start or hunk.line:
                raise Problem(f"could be meant for line {at + 1} or line {other + 1}. Copy more lines, exactly.")
            if not hunk.anchors:
                self.remarks.append(f"Hunk {number} went to line {at + 1}, the first that fits; so does {other + 1}.")
            return at, rows
        if self._text(str).find(hunk.side("-"), 0) is not None:
            raise Problem("is in the file, but not at its end." if hunk.at_end else "is only above its @@ line.")
        why = mismatch.explained(self._lines, "\n".join(hunk.side("-"))).replace("old_text", "the hunk")
        raise Problem(f"does not fit. {why}")

    def _reindented(self, rows: list[str], at: int, number: int) -> list[str]:
        """Return the rows with the added lines shifted as all the others were, if the hunk fits only that way."""
        sent = PatchHunk(rows=rows).side("-")
        pairs = zip(sent, self._lines[at : at + len(sent)], strict=True)
        shifts = {matching.shift_between(line, own) for line, own in pairs if line.strip()}
        if shifts <= {("", "")}:
            return rows
        shift = shifts.pop() if len(shifts) == 1 and any(row[0] == "-" for row in rows) else None
        if shift is None or any(row[0] == "+" and row[1:].strip() and not row[1:].startswith(shift[0]) for row in rows):
            self.remarks.append(f"Hunk {number} is indented otherwise in the file: check its new lines.")
            return rows
        remove, add = shift
        self.remarks.append(f"Hunk {number} was shifted to the file's indentation.")
        return [f"+{add}{row[1 + len(remove) :]}" if row[0] == "+" and row[1:].strip() else row for row in rows]

    def _runs(self, rows: Sequence[str], at: int) -> Iterator[LineChange]:
        """Yield a change for each run of removed and added lines. Lines of context stay as the file has them."""
        for is_context, group in itertools.groupby(rows, lambda row: row[0] == " "):
            run = PatchHunk(rows=list(group))
            after = at + len(run.side("-"))
            if not is_context:
                yield LineChange((at + 1, after), "".join(f"{line}\n" for line in run.side("+")))
            at = after


def _forms(rows: list[str]) -> list[list[str]]:
    """Return the rows as they came, and then without what a model may have copied from a panel or added at the end."""
    cleaned = [row[0] + unescape_frames(row[1:]) if row[0] != "+" else row for row in rows]
    if any(line_numbers.number_of(line) is not None for line in PatchHunk(rows=rows).side("-")):
        cleaned = [row[0] + line_numbers.stripped(row[1:]) for row in cleaned]
    forms = [rows, cleaned]
    if rows[-1] == " " and any(row[0] != "+" for row in rows[:-1]):
        forms.append(rows[:-1])
    return [form for number, form in enumerate(forms) if form not in forms[:number]]
